"""The form that asks for an example's addresses and secrets, and adds the example to the account."""

from collections.abc import Iterator
from typing import Any

from django import forms

from accounts.roles import Actor
from audit.references import references_by_place
from dragoman.admin.examples.offered import Example
from dragoman.admin.forms import secret_field, text_field
from dragoman.bundles.apply import apply
from dragoman.bundles.examples import example_bundle
from dragoman.bundles.format import SECTIONS, stored_objects
from plumbing.errors import Conflict, Invalid, Problem
from workflows.models import Definition

# An example uses the account's entry of the same name in these sections. In any other, it is refused.
SHARED_SECTIONS = ("credentials", "agents", "models", "channels")
KEYED_SECTIONS = ("agents", "models")  # whose entries may need a key that the example does not name


def _field_name(*path: object) -> str:
    return ".".join(map(str, path))


def _entries(bundle: Any) -> Iterator[tuple[str, str, Any]]:
    for section in SECTIONS:
        for name, entry in bundle.get(section, {}).items():
            yield section, name, entry


def _exists(section: str, name: str) -> bool:
    if section in ("recipes", "workflows"):  # A recipe would replace a workflow of its name, and the reverse.
        return Definition.objects.filter(name=name).exists()
    return stored_objects(section).filter(name=name).exists()


class ExampleForm(forms.Form):
    """Each field is named after the place in the bundle that it fills."""

    def __init__(self, example: Example, data: Any = None) -> None:
        super().__init__(data)
        self.example = example
        self.added: list[str] = []
        self.shared: list[str] = []
        self.clashes: list[str] = []
        self.new_entries: list[tuple[str, str]] = []
        for section, name, entry in _entries(example_bundle(example.name)):
            subject = f"the {SECTIONS[section]} {name}"
            if not _exists(section, name):
                self.added.append(subject)
                self.new_entries.append((section, name))
                self._add_fields(section, name, entry, subject)
            elif section in SHARED_SECTIONS:
                self.shared.append(subject)
            else:
                self.clashes.append(subject)

    def _add_fields(self, section: str, name: str, entry: Any, subject: str) -> None:
        hint = self.example.hints.get(name, "")
        for place in references_by_place(entry):
            if place == ("secret",):
                field = secret_field(f"Secret of {subject}", hint)
                field.required = True
            else:
                field = text_field(f"Address of {subject}", hint, required=True, inputmode="url")
            self.fields[_field_name(section, name, *place)] = field
        if section == "models":
            field = text_field(f"Name of {subject} in that API", required=True, placeholder=entry["model"])
            self.fields[_field_name(section, name, "model")] = field
        if section in KEYED_SECTIONS and "credential" not in entry:
            field = secret_field(f"API key of {subject}", "Optional.")
            self.fields[_field_name("credentials", f"{name}-key", "secret")] = field

    def has_secrets(self) -> bool:
        return any(isinstance(field.widget, forms.PasswordInput) for field in self.fields.values())

    def bundle(self) -> dict[str, Any]:
        """The example's new entries, with what was typed. `apply` calls this again if the account changes."""
        if self.clashes:
            raise Conflict(f"This account already has {self.clashes[0]}.")
        source = example_bundle(self.example.name)
        bundle: dict[str, Any] = {section: {} for section in SECTIONS}
        for section, name in self.new_entries:
            entry = source[section][name]
            entry.pop("trust", None)  # The example's author cannot vouch for an address that is typed here.
            bundle[section][name] = entry
            key_name = f"{name}-key"
            is_keyless = section in KEYED_SECTIONS and "credential" not in entry
            if is_keyless and self.cleaned_data[_field_name("credentials", key_name, "secret")]:
                entry["credential"] = key_name
                bundle["credentials"][key_name] = {"type": "api_key"}
        for field_name, value in self.cleaned_data.items():
            if value:
                _put(bundle, field_name.split("."), value)
        for section, name, _ in _entries(bundle):
            if _exists(section, name):
                raise Conflict(f"This account already has the {SECTIONS[section]} {name}.")
        return bundle

    def save(self, actor: Actor) -> bool:
        if not self.is_valid():
            return False
        try:
            apply(actor, self.bundle)
        except Invalid as error:
            for problem in error.problems:
                self._show(problem)
            return False
        return True

    def _show(self, problem: Problem) -> None:
        field_name = _field_name(*problem.path)
        if field_name in self.fields:
            self.add_error(field_name, problem.message)
        else:
            self.add_error(None, str(problem))


def _put(mapping: dict[str, Any], path: list[str], value: str) -> None:
    *parents, key = path
    for parent in parents:
        mapping = mapping[parent]
    mapping[key] = value
