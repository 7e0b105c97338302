"""The forms of credentials, agents, MCP servers and models."""

import re
from typing import Any

from django import forms

from accounts.roles import Actor, Right
from audit.references import PLACES
from dragoman.admin.forms import (
    EntryForm,
    guardrails_field,
    names_in_section,
    offer_guardrails,
    secret_field,
    set_choices,
    text_field,
    with_form_values,
)
from dragoman.admin.registry import price_fields
from dragoman.admin.registry.fields import HeadersField, LinesField, MappingField, TextBlock
from dragoman.bundles.format import SECTIONS, entry_of
from plumbing.errors import Invalid
from registry.credential_types import CREDENTIAL_FIELDS, CREDENTIAL_TYPES
from registry.credential_types.base import FieldInfo
from registry.models import Credential, Trust
from registry.specs import Env, recorded_address

NEW_CREDENTIAL = "+"  # the choice that creates a credential. It is not a valid name
TARGET_KEYS = ("fallback", "max_concurrent", "guardrails")
LAST_FIELDS = (
    "headers",
    "fallback",
    "max_concurrent",
    "guardrails",
    "credential",
    "secret_again",
)  # they follow a subclass's own
ENV_REFERENCE = re.compile(r"\{\s*env:\s*(\S+?)\s*\}")


def _secret_help() -> str:
    *nouns, last = dict.fromkeys(cls.secret_noun for cls in CREDENTIAL_TYPES.values() if cls.secret_noun)
    return f"The {', '.join(nouns)} or {last}. It is never shown."


def _form_field(info: FieldInfo) -> forms.Field:
    if info.choices:
        return forms.ChoiceField(label=info.label, help_text=info.help_text, choices=info.choices, required=False)
    return text_field(info.label, info.help_text)


class RegistryForm(EntryForm):
    """Shows a value from the environment as `{env: NAME}`, and lists and mappings as text."""

    def initial_from(self, definition: dict[str, Any]) -> dict[str, Any]:
        initial = dict(definition)
        for key, value in definition.items():
            field = self.fields.get(key)
            if isinstance(field, TextBlock):
                initial[key] = field.as_text(value)
            elif key == "price":
                initial |= price_fields.initial_values(value)
            elif isinstance(value, dict):
                initial[key] = recorded_address(Env(value["env"]))
        return initial

    def entry(self) -> dict[str, Any]:
        entry = super().entry()
        stored = self.obj.definition if self.obj else {}
        for key in self.keys:
            if (key,) not in PLACES or key not in entry:
                continue
            typed = entry[key]
            before = stored.get(key)
            reference = ENV_REFERENCE.fullmatch(typed) if isinstance(typed, str) else None
            if isinstance(before, dict) and typed == before["value"]:
                entry[key] = before  # Storing the variable's value as text would show it to everyone.
            elif reference:
                entry[key] = {"env": reference[1]}
        return entry


class CredentialForm(RegistryForm):
    section = "credentials"
    keys = ("type", *CREDENTIAL_FIELDS)

    type = forms.ChoiceField(choices={name: cls.label for name, cls in CREDENTIAL_TYPES.items()})
    secret = secret_field("Secret", _secret_help())

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for key, info in CREDENTIAL_FIELDS.items():
            # The page's script shows a field only while one of these types is chosen.
            types = [name for name, cls in CREDENTIAL_TYPES.items() if key in cls.fields()]
            self.fields[key] = _form_field(info)
            self.fields[key].widget.attrs["data-when"] = " ".join([self.add_prefix("type"), *types])
        with_secret = [name for name, cls in CREDENTIAL_TYPES.items() if cls.secret_noun]
        self.fields["secret"].widget.attrs["data-when"] = " ".join([self.add_prefix("type"), *with_secret])
        required = [key for key, info in CREDENTIAL_FIELDS.items() if info.required]
        self.order_fields(["name", "type", *required, "auth_method", "secret"])

        if self.obj:
            self.stored_state = (self.stored_state, self.obj.secret_set_at)
            self.fields["secret"].widget.attrs["placeholder"] = "Leave empty to keep the stored one"
        if self.data.get(self.add_prefix("secret")):  # A form that is shown again has lost the secret.
            self.fields["secret"].widget.attrs["placeholder"] = "Type it again: it has not been saved"

    def initial_from(self, definition: dict[str, Any]) -> dict[str, Any]:
        lists = {key: " ".join(value) for key, value in definition.items() if isinstance(value, list)}
        initial = super().initial_from(definition) | lists
        if "ca" in initial:  # A browser drops line breaks from an input, and the field would then count as changed.
            initial["ca"] = " ".join(initial["ca"].split())
        return initial

    def entry(self) -> dict[str, Any]:
        chosen = CREDENTIAL_TYPES[self.cleaned_data["type"]]
        wanted = {"type", *chosen.fields()}
        if chosen.secret_noun:
            wanted.add("secret")
        entry = {key: value for key, value in super().entry().items() if key in wanted}
        if self.cleaned_data["secret"] and chosen.secret_noun:
            entry["secret"] = self.cleaned_data["secret"]
        return entry


class TargetForm(RegistryForm):
    """The form of an agent, an MCP server or a model. It can also create a credential, or bind one to a new address."""

    prices = price_fields.CALL_PRICE

    headers = HeadersField(
        "Headers",
        "Optional: sent with each call, one Name: value a line. Keep secrets out of them.",
    )
    fallback = forms.ChoiceField(
        required=False, help_text="Optional: called in its place when it is certain that nothing ran here."
    )
    max_concurrent = forms.IntegerField(
        label="Calls at once", required=False, min_value=1, help_text="Optional: further calls wait in a queue."
    )
    guardrails = guardrails_field()
    credential = forms.ChoiceField(required=False)
    secret_again = secret_field(
        "Its secret, again",
        "Needed only to send the credential to an address that it has not been given for.",
    )

    def __init__(self, actor: Actor, obj: Any = None, data: Any = None, **options: Any) -> None:
        super().__init__(actor, obj, data, **options)
        names = [credential.name for credential in Credential.objects.all() if not credential.is_address]
        set_choices(self.fields["credential"], names, ("", "None"), (NEW_CREDENTIAL, "A new credential…"))
        others = [name for name in names_in_section(self.section) if not obj or name != obj.name]
        set_choices(self.fields["fallback"], others, ("", "None"))
        offer_guardrails(self)
        self.fields["secret_again"].widget.attrs["data-when"] = f"credential not {NEW_CREDENTIAL}"
        for name, (label, help_text) in self.prices.items():
            self.fields[name] = price_fields.price_field(label, help_text)
        if self.advanced_fields:
            self.advanced_fields += tuple(self.prices)
        for name in LAST_FIELDS:
            self.fields[name] = self.fields.pop(name)

        creates_credential = data and data.get("credential") == NEW_CREDENTIAL
        credential_data = data if creates_credential else None
        self.credential_form = CredentialForm(actor, None, credential_data, prefix="new")
        credential_fields = self.credential_form.fields
        credential_fields["name"].label = "The credential's name"
        credential_fields["name"].help_text = ""
        types = [(name, cls.label) for name, cls in CREDENTIAL_TYPES.items() if not cls.secret_is_address]
        set_choices(credential_fields["type"], [], *types)

    def entry(self) -> dict[str, Any]:
        entry = super().entry()
        if self.prices.keys().isdisjoint(self.changed_data):
            return entry
        return price_fields.with_price(entry, {name: self.cleaned_data[name] for name in self.prices})

    def is_valid(self) -> bool:
        return super().is_valid() and (not self.credential_form.is_bound or self.credential_form.is_valid())

    def bundle(self) -> dict[str, Any]:
        entry = self.entry()
        credentials = {}
        if self.credential_form.is_bound:
            entry["credential"] = self.credential_form.entry_name
            credentials = self.credential_form.bundle()["credentials"]
        elif entry.get("credential") and self.cleaned_data["secret_again"]:
            stored = Credential.objects.get(name=entry["credential"])
            credentials[stored.name] = entry_of(stored) | {"secret": self.cleaned_data["secret_again"]}
        return {"credentials": credentials, self.section: {self.entry_name: entry}}

    def show_errors(self, error: Invalid) -> None:
        for problem in error.problems:
            if self.credential_form.is_bound and problem.path[:1] == ("credentials",):
                self.credential_form.show_errors(Invalid(problem))
            else:
                super().show_errors(Invalid(problem))


class PeerForm(TargetForm):
    """The form of an agent or an MCP server. Once it is registered, its trust is set on its page."""

    description = text_field("Note", "Optional, for your team.")
    self_hosted = forms.BooleanField(required=False)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.order_fields([name for name in self.fields if name not in ("description", "self_hosted", *LAST_FIELDS)])
        self.fields["self_hosted"].label = f"We host this {SECTIONS[self.section]} ourselves"
        if self.obj or not self.actor.can(Right.GOVERN):
            del self.fields["self_hosted"]

    def entry(self) -> dict[str, Any]:
        entry = super().entry()
        if self.cleaned_data.get("self_hosted"):
            entry["trust"] = Trust.SELF_HOSTED.value
        return entry


class AgentForm(PeerForm):
    section = "agents"
    keys = ("card", "endpoint", "description", "extensions", "headers", "credential", *TARGET_KEYS)
    advanced_fields = ("endpoint", "description", "extensions", "headers", *TARGET_KEYS)

    card = text_field(
        "Address",
        "The agent's base address, or the URL of its card.",
        required=True,
        inputmode="url",
    )
    endpoint = text_field(
        "Endpoint",
        "Optional: where messages go, in place of the address on the card.",
        inputmode="url",
    )
    extensions = LinesField("Extensions", "Optional: the URI of each A2A extension to switch on, one a line.")
    idempotent = forms.NullBooleanField(
        label="Safe to send twice",
        help_text="Whether a message whose fate is unknown may be sent again with the same id.",
        widget=forms.Select(choices=[("", "As its card says"), (True, "Yes"), (False, "No")]),
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not self.obj:
            del self.fields["idempotent"]

    def entry(self) -> dict[str, Any]:
        entry = super().entry() | {"idempotent": self.cleaned_data.get("idempotent")}
        return {key: value for key, value in entry.items() if value is not None}


class McpServerForm(PeerForm):
    section = "mcp_servers"
    keys = ("url", "description", "headers", "credential", *TARGET_KEYS)
    advanced_fields = ("description", "headers", *TARGET_KEYS)

    url = text_field("Address", "Where the server takes Streamable HTTP.", required=True, inputmode="url")
    idempotent = forms.MultipleChoiceField(
        label="Safe to call twice",
        help_text="A call to these tools whose fate is unknown may be sent again.",
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not self.obj:
            del self.fields["idempotent"]
            return
        tools = list(self.obj.listing.tools)
        set_choices(self.fields["idempotent"], tools)
        self.initial["idempotent"] = [tool for tool in tools if self.obj.is_idempotent(tool)]

    def entry(self) -> dict[str, Any]:
        if "idempotent" not in self.changed_data:
            return super().entry()
        return with_form_values(super().entry(), {"idempotent": self.cleaned_data["idempotent"]})


class LanguageModelForm(TargetForm):
    section = "models"
    keys = ("base_url", "model", "extra_body", "headers", "credential", *TARGET_KEYS)
    advanced_fields = ("extra_body", "headers", *TARGET_KEYS)
    prices = price_fields.TOKEN_PRICES

    base_url = text_field(
        "Base URL",
        "Of an OpenAI-compatible API, usually ending in /v1.",
        required=True,
        inputmode="url",
    )
    model = text_field("Model", "As that API names it.", required=True)
    extra_body = MappingField("Extra body", "Optional: YAML or JSON to add to each request, such as top_k: 20.")
