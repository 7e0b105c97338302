"""Money as a whole number of nanos, which are billionths of the currency's unit. Both databases add those exactly."""

import math
from decimal import Decimal

PLACES = 9
# The most that one call can cost, and the most that a stored sum reaches. Two such sums fit a 64-bit column together.
LARGEST_CHARGE = 10**6 * 10**PLACES
LARGEST_SUM = 4 * 10**18


def as_written(number: float) -> Decimal:
    """The decimal number that a document had, and not the binary fraction that its parser made of it."""
    return Decimal(repr(number))


def to_nanos(amount: Decimal) -> int:
    """Rounds up, so that nothing that costs is free."""
    return math.ceil(amount.scaleb(PLACES))


def as_text(nanos: int) -> str:
    """The exact amount, with no exponent and no trailing zeros."""
    units, fraction = divmod(nanos, 10**PLACES)
    return f"{units}.{fraction:0{PLACES}}".rstrip("0").removesuffix(".")
