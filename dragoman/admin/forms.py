"""Forms that write one entry of a bundle, and fields that several forms use.

The bundle's checks do the validation. A form only shows their problems at its fields.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, ClassVar

from django import forms

from accounts.models import Member
from accounts.roles import Actor
from dragoman.admin.base import show_problems
from dragoman.bundles.apply import apply
from dragoman.bundles.format import SECTIONS, entry_of, stored_objects
from hosted.models import Caller, Trigger
from plumbing import validation
from plumbing.errors import Conflict, Invalid

DAY = 24 * 3600
MOST_TRIGGERS_OFFERED = 200


def text_field(label: str, help_text: str = "", *, required: bool = False, **attributes: Any) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false"} | attributes)
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


def secret_field(label: str, help_text: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def expiry_field() -> forms.TypedChoiceField:
    """A choice of lifetimes, in seconds."""
    lifetimes = [(days * DAY, f"In {days} days") for days in (7, 30, 90, 365)]
    return forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), *lifetimes],
        coerce=int,
        empty_value=None,
        required=False,
    )


def set_choices(field: Any, names: Iterable[str], *leading: tuple[str, str]) -> None:
    """Offer the leading choices, and then each name as its own label."""
    field.choices = [*leading, *((name, name) for name in names)]


def names_in_section(section: str) -> list[str]:
    return list(stored_objects(section).exclude(definition=None).values_list("name", flat=True))


def guardrails_field() -> forms.MultipleChoiceField:
    """Follow with `offer_guardrails`."""
    return forms.MultipleChoiceField(
        required=False, widget=forms.CheckboxSelectMultiple, help_text="They redact or block what goes to it and back."
    )


def offer_guardrails(form: forms.Form) -> None:
    names = names_in_section("guardrails")
    set_choices(form.fields["guardrails"], names)
    if not names:
        form.fields["guardrails"].widget = forms.MultipleHiddenInput()


def caller_names() -> list[str]:
    """The names of all who can start a run: the callers of hosted agents, triggers and members."""
    members = [str(member) for member in Member.objects.select_related("user")]
    triggers = [trigger.caller for trigger in Trigger.objects.only("name")[:MOST_TRIGGERS_OFFERED]]
    return [*Caller.objects.values_list("name", flat=True), *triggers, *members]


def validate_name(name: str) -> str:
    try:
        return validation.read(name, validation.Name)
    except Invalid as error:
        raise forms.ValidationError(str(error)) from None


def with_form_values(entry: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """A copy of the entry with these values set. An empty value removes its key."""
    result = dict(entry)
    for key, value in values.items():
        if value:
            result[key] = value
        else:
            result.pop(key, None)
    return result


class ConcurrentEditForm(forms.Form):
    """A form that two people may have open at once.

    The page carries a fingerprint of what was stored when it was opened. If that has changed, the
    form shows the stored values in place of saving, and the user may then save again.
    """

    stored_state: Any = None  # None if the form creates something

    @property
    def fingerprint(self) -> str:
        if self.stored_state is None:
            return ""
        return sha256(ascii(self.stored_state).encode()).hexdigest()

    def clean(self) -> None:
        posted_fingerprint = self.data.get("mark", self.fingerprint)
        if self.stored_state is None or posted_fingerprint == self.fingerprint:
            return
        self.add_error(
            None,
            "Someone else has changed this since you opened it. Save again to overwrite their change.",
        )
        for name in self.changed_data:
            if not isinstance(self.fields[name].widget, forms.PasswordInput):
                self.add_error(name, f"Stored now: {_describe_value(self[name].initial)}")


def _describe_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not value:
        return "nothing"
    return ", ".join(value) if isinstance(value, list) else str(value)


class EntryForm(ConcurrentEditForm):
    """A form for one entry. A key whose field the user did not change keeps its stored value."""

    section: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # the keys of the entry that a field of the same name sets
    advanced_fields: tuple[str, ...] = ()  # collapsed in a new entry, unless one of them is in use

    name = text_field("Name", "How this account refers to it. It cannot be changed later.", required=True)

    def __init__(self, actor: Actor, obj: Any = None, data: Any = None, **options: Any) -> None:
        self.actor = actor
        self.obj = obj
        super().__init__(data, **options)
        if obj:
            del self.fields["name"]
            self.initial = self.initial_from(obj.definition)
            self.stored_state = obj.definition
            self.advanced_fields = ()

    def initial_from(self, definition: dict[str, Any]) -> dict[str, Any]:
        """The fields' initial values. A reference to the environment is shown as its value."""
        initial = dict(definition)
        for key, value in definition.items():
            if isinstance(value, dict):
                initial[key] = value.get("value")
        return initial

    def uses_advanced_fields(self) -> bool:
        return any(field.value() or field.errors for field in self if field.name in self.advanced_fields)

    def clean_name(self) -> str:
        name = validate_name(self.cleaned_data["name"])
        if stored_objects(self.section).filter(name=name).exists():
            raise forms.ValidationError(f"Another {SECTIONS[self.section]} has this name.")
        return name

    @property
    def entry_name(self) -> str:
        return self.obj.name if self.obj else self.cleaned_data["name"]

    def entry(self) -> dict[str, Any]:
        stored = entry_of(self.obj) if self.obj else {}
        keys = [key for key in self.keys if not self.obj or key in self.changed_data]
        return with_form_values(stored, {key: self.cleaned_data[key] for key in keys})

    def bundle(self) -> dict[str, Any]:
        return {self.section: {self.entry_name: self.entry()}}

    def current_bundle(self) -> dict[str, Any]:
        """The bundle, unless someone else saved the entry in the seconds that checks can take."""
        current = stored_objects(self.section).filter(name=self.entry_name).first()
        if (current and current.definition) != (self.obj and self.obj.definition):
            raise Conflict("Someone else changed this while it was being saved. Save again to see how.")
        return self.bundle()

    def save(self) -> Any:
        """Return the stored object, or None if the form has errors."""
        if not self.is_valid():
            return None
        try:
            apply(self.actor, self.current_bundle)
        except Invalid as error:
            self.show_errors(error)
            return None
        return stored_objects(self.section).get(name=self.entry_name)

    def show_errors(self, error: Invalid) -> None:
        """Show a bundle's problems at this form's fields."""
        problems = [problem.seen_from(self.section, self.entry_name) for problem in error.problems]
        show_problems(self, Invalid(*problems))
