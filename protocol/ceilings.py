"""How the rest of a run's ceiling travels to another Dragoman, and how that one reports what it spent.

The ceiling is a request header, such as `Dragoman-Ceiling: tokens=5000, cost=0.25`. The report is in the metadata of
the task that has ended, and has the same units.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from plumbing import money

EXTENSION = "urn:dragoman:ceiling:v1"  # on the card, and as the key of the report
HEADER = "Dragoman-Ceiling"
TOKENS = "tokens"
COST = "cost"

Amounts = dict[str, int]  # by unit: tokens, and cost in nanos

_PATTERNS = {TOKENS: re.compile(r"[0-9]{1,15}"), COST: re.compile(r"[0-9]{1,10}(\.[0-9]{1,9})?")}
_LARGEST_REPORTED = {TOKENS: 2**31 - 1, COST: money.LARGEST_CHARGE}


def write_amount(unit: str, amount: int) -> str:
    return money.as_text(amount) if unit == COST else str(amount)


def _read_amount(unit: str, text: Any) -> int | None:
    if unit not in _PATTERNS or not isinstance(text, str) or not _PATTERNS[unit].fullmatch(text):
        return None
    return money.to_nanos(Decimal(text)) if unit == COST else int(text)


def write_header(ceiling: Amounts) -> str:
    return ", ".join(f"{unit}={write_amount(unit, amount)}" for unit, amount in ceiling.items())


def read_header(value: str) -> Amounts:
    """Raises ValueError. A ceiling that was ignored would let a run spend without limit."""
    ceiling: Amounts = {}
    for item in value.split(","):
        unit, _, text = item.strip().partition("=")
        amount = _read_amount(unit, text)
        if amount is None or unit in ceiling:
            raise ValueError(f"Write the header {HEADER} as in: tokens=5000, cost=0.25")
        ceiling[unit] = amount
    return ceiling


def with_report(metadata: dict[str, Any], spent: Amounts | None) -> dict[str, Any]:
    """Amounts are written as text, since many readers turn every JSON number into a float."""
    if spent is None:
        return metadata
    return metadata | {EXTENSION: {unit: write_amount(unit, amount) for unit, amount in spent.items()}}


def read_report(metadata: Mapping[str, Any]) -> Amounts:
    """The amounts of the report that can be read."""
    report = metadata.get(EXTENSION)
    if not isinstance(report, dict):
        return {}
    amounts = {unit: _read_amount(unit, report.get(unit)) for unit in _PATTERNS}
    return {unit: min(amount, _LARGEST_REPORTED[unit]) for unit, amount in amounts.items() if amount is not None}
