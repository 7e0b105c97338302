"""The fields of a target's price. Each is named `price_KEY`, for a key under the entry's `price`."""

from typing import Any

from django import forms

from dragoman.admin.forms import with_form_values

PREFIX = "price_"
CALL_PRICE = {"price_call": ("Price of a call", "Optional: for usage and budgets.")}
TOKEN_PRICES = {
    "price_input": ("Price of a million input tokens", "Optional: for usage and budgets."),
    "price_output": ("Price of a million output tokens", ""),
    "price_cached_input": ("Price of a million cached input tokens", "Optional: by default, that of other input."),
}


def price_field(label: str, help_text: str) -> forms.FloatField:
    return forms.FloatField(label=label, help_text=help_text, required=False, min_value=0)


def initial_values(price: dict[str, Any] | None) -> dict[str, Any]:
    return {PREFIX + key: value for key, value in (price or {}).items()}


def with_price(entry: dict[str, Any], values: dict[str, float | None]) -> dict[str, Any]:
    """A copy of the entry with the price that these fields have."""
    price = {
        name.removeprefix(PREFIX): int(value) if value.is_integer() else value
        for name, value in values.items()
        if value is not None
    }
    return with_form_values(entry, {"price": price})
