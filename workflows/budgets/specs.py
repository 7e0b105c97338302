"""A budget as bundles and the API write it, and as a line of text for forms and commands."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from plumbing import money, validation
from plumbing.errors import Invalid
from protocol.ceilings import COST, TOKENS, Amounts, write_amount

Period = Literal["day", "month", "run"]
_LINE = re.compile(r"(?P<amount>[0-9]{1,15}(?P<fraction>\.[0-9]{1,9})?) *(?P<tokens>tokens)? */ *(?P<per>[a-z]+)")


class BudgetSpec(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """The most that may be spent in a day or a month of UTC, or by one run."""

    cost: Annotated[float, Meta(ge=0, le=1_000_000_000)] | None = None
    tokens: Annotated[int, Meta(ge=0, le=100_000_000_000_000)] | None = None  # input and output together
    per: Period

    def __post_init__(self) -> None:
        if self.cost is None and self.tokens is None:
            raise ValueError("A budget needs 'cost' or 'tokens'.")

    @property
    def amounts(self) -> Amounts:
        amounts = {}
        if self.cost is not None:
            amounts[COST] = money.to_nanos(money.as_written(self.cost))
        if self.tokens is not None:
            amounts[TOKENS] = self.tokens
        return amounts


Budget = BudgetSpec | Annotated[list[BudgetSpec], Meta(max_length=6)] | None


def read_budget(given: Any) -> list[BudgetSpec]:
    """Read the value of a `budget` key, which is one budget or a list of them."""
    budget = validation.read(given, Budget)
    return [budget] if isinstance(budget, BudgetSpec) else budget or []


def describe_amount(unit: str, amount: int) -> str:
    text = write_amount(unit, amount)
    return f"{text} tokens" if unit == TOKENS else text


def to_lines(given: Any) -> list[str]:
    """The value of a `budget` key as lines such as `500/month` and `100000 tokens/day`."""
    return [
        f"{describe_amount(unit, amount)}/{spec.per}"
        for spec in read_budget(given)
        for unit, amount in spec.amounts.items()
    ]


def from_lines(lines: Iterable[str]) -> list[dict[str, Any]]:
    return [_from_line(line.strip()) for line in lines if line.strip()]


def _from_line(line: str) -> dict[str, Any]:
    match = _LINE.fullmatch(line.lower())
    if match is None:
        raise Invalid(f"Expected a budget such as 500/month, 100000 tokens/day or 2/run, not {validation.quote(line)}.")
    amount = float(match["amount"]) if match["fraction"] else int(match["amount"])
    budget = {TOKENS if match["tokens"] else COST: amount, "per": match["per"]}
    validation.read(budget, BudgetSpec)
    return budget
