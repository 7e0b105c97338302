"""The forms of a trigger and of an event."""

from typing import Any

from django import forms

from dragoman.admin.forms import EntryForm, names_in_section, secret_field, set_choices, text_field, with_form_values
from plumbing import yaml_io
from plumbing.errors import Invalid
from protocol.webhooks.schemes import SCHEMES
from registry.credential_types.signing import SigningSecret
from registry.models import Credential

NEW_CREDENTIAL = "+"  # no name can be this
SEND_EVENT = "+"
SOURCES = {"schedule": "On a cron schedule", "every": "At an interval", "webhook": "When a webhook is called"}
# The fields that are shown only while another field has certain values.
CONDITIONS = {
    "schedule": "source schedule",
    "every": "source every",
    "timezone": "source schedule every",
    "overlap": "source schedule every",
    "signature": "source webhook",
    "credential": "source webhook",
    "secret": f"credential {NEW_CREDENTIAL}",
    "delivery_id": "source webhook",
    "rate_limit": "source webhook",
    "event_name": f"run {SEND_EVENT}",
    "event_key": f"run {SEND_EVENT}",
}
# The fields for keys below the top of an entry.
NESTED_FIELDS = {
    ("webhook", "signature"): "signature",
    ("webhook", "credential"): "credential",
    ("webhook", "id"): "delivery_id",
    ("event", "name"): "event_name",
    ("event", "key"): "event_key",
}


class ValueField(forms.CharField):
    """YAML or JSON. Text that starts with `{{` is one template, which YAML would need quotes for."""

    def __init__(self, label: str, help_text: str) -> None:
        widget = forms.Textarea({"rows": 4, "spellcheck": "false"})
        super().__init__(label=label, help_text=help_text, required=False, widget=widget)

    @staticmethod
    def text_of(value: Any) -> str:
        if isinstance(value, str) and value.startswith("{{"):
            return value
        return yaml_io.dump(value).removesuffix("...\n").strip()  # YAML ends a lone scalar with that mark

    @staticmethod
    def value_of(text: str) -> Any:
        return text if text.startswith("{{") else yaml_io.load(text).data

    def validate(self, value: str) -> None:
        try:
            self.value_of(value)
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None


class TriggerForm(EntryForm):
    section = "triggers"
    keys = ("description", "schedule", "every", "timezone", "overlap", "rate_limit", "run", "if")
    advanced_fields = ("description", "overlap", "delivery_id", "rate_limit")

    name = text_field("Name", "The last part of a webhook's address. It cannot be changed later.", required=True)
    source = forms.ChoiceField(label="Fires", choices=SOURCES)
    schedule = text_field("Schedule", "The minute, hour, day, month and day of the week.", placeholder="0 2 * * *")
    every = text_field("Every", placeholder="15m")
    timezone = text_field("Time zone", placeholder="UTC")
    signature = forms.ChoiceField(
        label="Signed as", required=False, choices={name: scheme.label for name, scheme in SCHEMES.items()}
    )
    credential = forms.ChoiceField(label="Signing secret", required=False)
    secret = secret_field("The new secret", "The sender has the same one. It is stored as a credential.")
    run = forms.ChoiceField(label="Runs")
    event_name = text_field("The event's name", placeholder="paid")
    event_key = text_field("The event's key", placeholder="{{ request.body.order }}")
    input = ValueField(
        "Input",
        "Optional: YAML or JSON, with expressions that read trigger.time or request.body. "
        "A webhook passes on its body by default.",
    )
    enabled = forms.BooleanField(label="Switched on", required=False, initial=True)
    description = text_field("Description")
    overlap = forms.BooleanField(label="Start a run even if the run before has not ended", required=False)
    delivery_id = text_field(
        "A delivery's id",
        "Optional: what a redelivery has in common with the first.",
        placeholder="{{ request.body.id }}",
    )
    rate_limit = text_field("Rate limit", "Optional: such as 10/s, 600/m or 5000/d.")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Python allows no attribute named `if`.
        self.fields["if"] = text_field("Only if", "Optional: a condition, such as request.body.action == 'opened'.")
        names = list(self.fields)[:-1]
        names.insert(names.index("input"), "if")
        self.order_fields(names)
        runnable_names = [*names_in_section("workflows"), *names_in_section("recipes")]
        set_choices(self.fields["run"], runnable_names, ("", "Choose"), (SEND_EVENT, "Nothing: it sends an event"))
        secrets = [each.name for each in Credential.objects.all() if isinstance(each.type, SigningSecret)]
        set_choices(self.fields["credential"], secrets, ("", "Choose"), (NEW_CREDENTIAL, "A new secret…"))
        for name, condition in CONDITIONS.items():
            self.fields[name].widget.attrs["data-when"] = condition

    def initial_from(self, definition: dict[str, Any]) -> dict[str, Any]:
        initial = {"enabled": True} | definition
        initial["source"] = next(source for source in SOURCES if definition.get(source) is not None)
        initial["run"] = definition.get("run") or SEND_EVENT
        for (outer, key), name in NESTED_FIELDS.items():
            initial[name] = (definition.get(outer) or {}).get(key)
        if "input" in definition:
            initial["input"] = ValueField.text_of(definition["input"])
        if definition.get("every") is not None:
            initial["every"] = str(definition["every"])
        if isinstance(definition.get("if"), bool):
            initial["if"] = str(definition["if"]).lower()
        return initial

    @property
    def new_credential_name(self) -> str:
        """Empty unless the form creates a credential."""
        is_wanted = self.cleaned_data["source"] == "webhook" and self.cleaned_data["credential"] == NEW_CREDENTIAL
        return f"{self.entry_name[:57]}-secret" if is_wanted else ""

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        source = self.cleaned_data["source"]
        needed = "credential" if source == "webhook" else source
        if not self.cleaned_data[needed]:
            self.add_error(needed, "This field is required.")
        elif self.new_credential_name and Credential.objects.filter(name=self.new_credential_name).exists():
            self.add_error("credential", f"The credential {self.new_credential_name} exists. Choose it, or edit it.")

    def entry(self) -> dict[str, Any]:
        data = self.cleaned_data
        entry = super().entry()
        hidden = [key for key in self.keys if key in CONDITIONS and data["source"] not in CONDITIONS[key].split()]
        values: dict[str, Any] = dict.fromkeys([*hidden, "webhook", "event"])
        if data["source"] == "webhook":
            credential = self.new_credential_name or data["credential"]
            webhook = {"signature": data["signature"], "credential": credential, "id": data["delivery_id"]}
            values["webhook"] = with_form_values({}, webhook)
        if data["run"] == SEND_EVENT:
            values["run"] = None
            values["event"] = {"name": data["event_name"], "key": data["event_key"]}
        entry = with_form_values(entry, values)
        if not data["input"]:
            entry.pop("input", None)
        elif "input" in self.changed_data:
            entry["input"] = ValueField.value_of(data["input"])
        if not data["enabled"]:
            entry["enabled"] = False
        elif "enabled" in self.changed_data:
            entry.pop("enabled", None)
        return entry

    def bundle(self) -> dict[str, Any]:
        bundle = super().bundle()
        if self.new_credential_name:
            credential = {"type": SigningSecret.name, "secret": self.cleaned_data["secret"]}
            bundle["credentials"] = {self.new_credential_name: credential}
        return bundle

    def show_errors(self, error: Invalid) -> None:
        problems = []
        for problem in error.problems:
            problem = problem.seen_from(self.section, self.entry_name)
            problem = problem.seen_from("credentials", self.new_credential_name)
            if problem.path in NESTED_FIELDS:
                problem = problem._replace(path=(NESTED_FIELDS[problem.path],))
            problems.append(problem)
        super().show_errors(Invalid(*problems))


class EventForm(forms.Form):
    name = text_field("Name", required=True)
    key = text_field("Key", required=True)
    value = ValueField("Data", "Optional: YAML or JSON. It becomes the output of the step that waits.")
