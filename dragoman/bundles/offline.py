"""Checking a bundle and running its tests, with no request, no secret and no write to the database."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.db import connection

from accounts.models import Account
from accounts.roles import Actor
from accounts.scope import scope
from audit.references import references_by_place
from dragoman.bundles import sections
from dragoman.bundles.format import Bundle
from dragoman.bundles.plan import Plan
from dragoman.bundles.proposal import Proposal
from plumbing import validation
from plumbing.errors import Path
from plumbing.yaml_io import checked_copy
from workflows.expectations import Result
from workflows.recipe_tests import run_tests
from workflows.recipes.python import PythonRecipe

UNKNOWN_ADDRESS = "https://unknown.invalid"
# What stands in for the value of an `{env: NAME}` that is not an address, by its key. A secret needs nothing.
UNKNOWN_VALUES = {"secret": None, "username": "unknown", "client_id": "unknown", "model": "unknown"}
UNSTORED_ACCOUNT_ID = 0  # No row has it, so every query in its scope finds nothing.
ACCOUNT_SLUG = "test"  # `config.offline` gives this account all that the operator can allow


class BundleTest(NamedTuple):
    path: Path  # of the test, in its bundle
    subject: str  # the recipe or workflow
    result: Result


def propose(actor: Actor, bundle: Any) -> Proposal:
    """What the account would be after a bundle, as far as that is known offline. A bad bundle raises `Invalid`."""
    bundle = checked_copy(bundle)
    validation.read(bundle, Bundle)
    for key, reference in _references_without_value(bundle):
        reference["value"] = UNKNOWN_VALUES.get(key, UNKNOWN_ADDRESS)
    return Plan(actor, bundle, (), prune=False, is_offline=True).proposal


def _references_without_value(bundle: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each `{env: NAME}` for which neither the bundle nor the account has a value, with its key."""
    for section in sections.ALL:
        for name, entry in (bundle.get(section.name) or {}).items():
            for place, reference in references_by_place(entry).items():
                stored_entry = section.stored().filter(name=name).values_list("definition", flat=True).first()
                stored = references_by_place(stored_entry).get(place, {})
                if not reference.get("value") and stored.get("env") != reference["env"]:
                    yield place[-1], reference


def create_tables() -> None:
    """Make the tables of an empty database. Running the migrations would take several times as long."""
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            if not model._meta.proxy:
                editor.create_model(model)


def run_bundle_tests(bundle: Any, *, runs_python: bool) -> list[BundleTest]:
    """Check a bundle as if for an empty account, and run its tests. A bad bundle raises `Invalid`."""
    actor = Actor(Account(pk=UNSTORED_ACCOUNT_ID, slug=ACCOUNT_SLUG), "test", operator=True)
    tests = []
    with scope(UNSTORED_ACCOUNT_ID):
        catalog = propose(actor, bundle).after
        for name in catalog.versions:
            subject = catalog.runnable(name)
            may_call = runs_python and isinstance(subject.spec, PythonRecipe)
            results = run_tests(catalog, subject, actor.name, may_call=may_call)
            for index, result in enumerate(results):
                tests.append(BundleTest((f"{subject.kind}s", name, "tests", index), name, result))
    return tests
