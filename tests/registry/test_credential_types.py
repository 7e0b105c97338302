"""Every row of the table of credential types is complete."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pytest

from audit.references import PLACES
from dragoman.admin.registry.forms import CredentialForm
from plumbing import validation
from registry.credential_types import CREDENTIAL_FIELDS, CREDENTIAL_TYPES, CredentialSpec, from_spec
from registry.credential_types.base import CredentialType, field, fields_of
from registry.credential_types.static import Basic, Bearer
from registry.specs import Env

MANUAL = Path(__file__).parents[2] / "docs"
each_type = pytest.mark.parametrize("credential_type", CREDENTIAL_TYPES.values(), ids=list(CREDENTIAL_TYPES))


def missing_parts(credential_type):
    missing = [name for name in ("name", "label", "secret_noun") if name not in vars(credential_type)]
    missing += sorted(credential_type.__abstractmethods__)
    if "__dataclass_fields__" not in vars(credential_type):
        missing.append("@dataclass")
    return missing


def subclasses_of(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from subclasses_of(subclass)


@each_type
def test_a_type_declares_every_part(credential_type):
    assert missing_parts(credential_type) == []


def test_an_incomplete_type_is_noticed():
    class Incomplete(CredentialType):
        name = "incomplete"

    assert missing_parts(Incomplete) == ["label", "secret_noun", "authorize", "check_secret", "@dataclass"]


def test_every_type_is_in_the_table_under_a_name_of_its_own():
    shipped = {cls for cls in subclasses_of(CredentialType) if cls.__module__.startswith("registry.")}
    named = {cls for cls in shipped if hasattr(cls, "name") or not inspect.isabstract(cls)}
    assert named == set(CREDENTIAL_TYPES.values())


@each_type
def test_the_manual_lists_a_type_with_its_fields(credential_type):
    lines = [line for page in MANUAL.rglob("*.md") for line in page.read_text().splitlines()]
    rows = [line for line in lines if line.startswith(f"| `{credential_type.name}` |")]
    assert any(all(f"`{name}`" in row for name in credential_type.fields()) for row in rows)


@each_type
def test_the_form_shows_a_types_fields_when_it_is_chosen(credential_type):
    form = CredentialForm(actor=None)
    conditions = {name: form.fields[name].widget.attrs["data-when"].split() for name in CREDENTIAL_FIELDS}
    shown = {name for name, types in conditions.items() if credential_type.name in types}
    assert shown == set(credential_type.fields())
    assert (credential_type.name, credential_type.label) in form.fields["type"].choices


@pytest.mark.parametrize("info", CREDENTIAL_FIELDS.values(), ids=list(CREDENTIAL_FIELDS))
def test_a_field_cannot_leak_a_secret_or_an_address(info):
    # Records and exports hide a value from the environment only at the listed places.
    assert (Env in get_args(info.annotation)) == ((info.name,) in PLACES)
    assert info.needs_secret_to_change or not info.is_address


def test_two_types_cannot_declare_one_field_differently():
    @dataclass(frozen=True)
    class Other(Bearer):
        name = "other"
        username: str = field("Login")

    with pytest.raises(TypeError, match="other declares username differently"):
        fields_of({"basic": Basic, "other": Other})


def test_a_spec_may_hold_the_empty_fields_of_other_types():
    spec = validation.read({"type": "basic", "username": "me", "header": "", "scopes": []}, CredentialSpec)
    assert from_spec(spec) == Basic(username="me")
