"""The form of a guardrail, and the box in which to try one."""

from typing import Any

from django import forms

from accounts.roles import Right
from dragoman.admin.forms import EntryForm, names_in_section, set_choices, text_field, with_form_values
from dragoman.admin.registry.fields import LinesField
from plumbing.errors import Invalid

KINDS = {
    "card_number": "Card numbers",
    "iban": "IBANs",
    "email": "Email addresses",
    "phone": "Phone numbers",
    "secret": "API keys, tokens and private keys",
}


class GuardrailForm(EntryForm):
    section = "guardrails"
    keys = ("description", "recipe", "action", "direction", "everywhere")
    advanced_fields = ("description", "regions", "direction")

    find = forms.MultipleChoiceField(choices=KINDS, required=False, widget=forms.CheckboxSelectMultiple)
    patterns = LinesField("Patterns", "Optional: regular expressions of your own, one a line, such as EMP-[0-9]{6}.")
    recipe = forms.ChoiceField(
        label="Or a judge",
        required=False,
        help_text="A recipe whose output has allow and reason. It can only block, and it blocks if it fails.",
    )
    action = forms.ChoiceField(
        label="What it finds is",
        required=False,
        choices=[("", "Redacted"), ("block", "Blocked")],
        widget=forms.Select({"data-when": "recipe "}),
    )
    everywhere = forms.BooleanField(
        label="It holds for the whole account",
        required=False,
        help_text="Otherwise, choose it on each hosted agent, agent, MCP server, model or HTTP recipe.",
    )
    direction = forms.ChoiceField(
        label="It checks",
        required=False,
        choices=[("", "Requests and replies"), ("request", "Only requests"), ("reply", "Only replies")],
    )
    regions = text_field("Countries", "Optional: also finds their phone numbers without a country code, as in GB FR.")
    description = text_field("Note", "Optional, for your team.")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        set_choices(self.fields["recipe"], names_in_section("recipes"), ("", "None"))
        self.fields["everywhere"].disabled = not self.actor.can(Right.GOVERN)

    def initial_from(self, definition: dict[str, Any]) -> dict[str, Any]:
        wanted = definition.get("find", [])
        return definition | {
            "find": [kind for kind in wanted if isinstance(kind, str)],
            "patterns": "\n".join(each["pattern"] for each in wanted if isinstance(each, dict)),
            "regions": " ".join(definition.get("regions", [])),
            "action": "block" if definition.get("action") == "block" else "",
            "direction": definition.get("direction", "").replace("both", ""),
        }

    def entry(self) -> dict[str, Any]:
        entry = super().entry()
        values = {"regions": self.cleaned_data["regions"].upper().replace(",", " ").split()}
        if not self.obj or {"find", "patterns"} & set(self.changed_data):
            # A pattern keeps the name that a bundle has given it.
            stored = {each["pattern"]: each for each in entry.get("find", []) if isinstance(each, dict)}
            patterns = [stored.get(line, {"pattern": line}) for line in self.cleaned_data["patterns"]]
            values["find"] = [*self.cleaned_data["find"], *patterns]
        if self.cleaned_data["recipe"] and entry.get("action") == "redact":
            values["action"] = ""
        return with_form_values(entry, values)

    def show_errors(self, error: Invalid) -> None:
        """An entry's `find` is made from two fields."""
        problems = [
            problem._replace(path=("patterns",)) if problem.path[-1:] == ("pattern",) else problem
            for problem in error.problems
        ]
        super().show_errors(Invalid(*problems))


class TrialForm(forms.Form):
    text = forms.CharField(
        label="A text to try",
        widget=forms.Textarea({"rows": 4, "spellcheck": "false", "autocomplete": "off"}),
        max_length=100_000,
    )
