"""Form fields for the lists and mappings of an entry, which are written as text."""

from typing import Any

from django import forms

from plumbing import yaml_io
from plumbing.errors import Invalid
from workflows.budgets import specs as budgets


class TextBlock(forms.CharField):
    """A text area for a structured value.

    Its initial value must be text too, from `as_text`, so that an untouched field counts as unchanged.
    """

    def __init__(self, label: str, help_text: str) -> None:
        widget = forms.Textarea({"rows": 3, "class": "code", "spellcheck": "false"})
        super().__init__(label=label, help_text=help_text, required=False, widget=widget)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")

    def clean(self, value: Any) -> Any:
        return self.from_text(super().clean(value))

    def as_text(self, value: Any) -> str:
        raise NotImplementedError

    def from_text(self, text: str) -> Any:
        raise NotImplementedError


class LinesField(TextBlock):
    def as_text(self, value: Any) -> str:
        return "\n".join(value)

    def from_text(self, text: str) -> Any:
        return [line.strip() for line in text.splitlines() if line.strip()]


class HeadersField(LinesField):
    def as_text(self, value: Any) -> str:
        return "\n".join(f"{name}: {text}" for name, text in value.items()).strip()

    def from_text(self, text: str) -> Any:
        headers: dict[str, str] = {}
        for line in super().from_text(text):
            name, colon, value = line.partition(":")
            if not colon:
                raise forms.ValidationError("Write each header on a line of its own, as Name: value.")
            if name.strip().lower() in map(str.lower, headers):
                raise forms.ValidationError(f"{name.strip()} is given twice.")
            headers[name.strip()] = value.strip()
        return headers


class BudgetField(TextBlock):
    def __init__(self, label: str = "Budget") -> None:
        super().__init__(label, "Optional: one on each line, such as 500/month, 100000 tokens/day or 2/run.")

    def as_text(self, value: Any) -> str:
        return "\n".join(budgets.to_lines(value))

    def from_text(self, text: str) -> Any:
        try:
            return budgets.from_lines(text.splitlines())
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None


class MappingField(TextBlock):
    def as_text(self, value: Any) -> str:
        return yaml_io.dump(value).strip() if value else ""

    def from_text(self, text: str) -> Any:
        try:
            mapping = yaml_io.load(text).data if text else {}
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(mapping, dict):
            raise forms.ValidationError("Expected keys and values, in YAML or JSON.")
        return mapping
