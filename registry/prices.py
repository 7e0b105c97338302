"""What a call to a target costs. An account writes all its prices and budgets in one currency of its choice."""

from typing import Annotated

from msgspec import Meta, Struct

from plumbing import money

TOKENS_PER_PRICE = 1_000_000


def _as_text(price: float) -> str:
    return f"{money.as_written(price).normalize():f}"


class CallPrice(Struct, forbid_unknown_fields=True):
    call: Annotated[float, Meta(ge=0, le=1_000_000)]

    @property
    def is_free(self) -> bool:
        return not self.call

    @property
    def description(self) -> str:
        return f"{_as_text(self.call)} a call"

    @property
    def nanos(self) -> int:
        return money.to_nanos(money.as_written(self.call))


PricePerMillion = Annotated[float, Meta(ge=0, le=100_000_000)]


class TokenPrice(Struct, forbid_unknown_fields=True):
    """The prices of a million tokens."""

    input: PricePerMillion
    output: PricePerMillion
    cached_input: PricePerMillion | None = None  # for input that the provider had cached. By default, as `input`

    @property
    def is_free(self) -> bool:
        return not (self.input or self.output)

    @property
    def description(self) -> str:
        cached = "" if self.cached_input is None else f" ({_as_text(self.cached_input)} if cached)"
        return f"{_as_text(self.input)} in{cached} and {_as_text(self.output)} out, for a million tokens"

    def nanos_for(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> int:
        """`cached_tokens` are among the `input_tokens`."""
        cached_price = self.input if self.cached_input is None else self.cached_input
        total = (
            (input_tokens - cached_tokens) * money.as_written(self.input)
            + cached_tokens * money.as_written(cached_price)
            + output_tokens * money.as_written(self.output)
        )
        return min(money.to_nanos(total / TOKENS_PER_PRICE), money.LARGEST_CHARGE)
