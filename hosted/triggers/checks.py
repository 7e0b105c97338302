"""The checks of a trigger's entry."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from hosted.trigger_specs import TriggerSpec
from plumbing.errors import Path, Problem
from plumbing.validation import suggest
from registry.credential_types.signing import SigningSecret
from workflows.catalog import Catalog
from workflows.checks.scopes import Scope, record
from workflows.expressions import ExpressionError, condition_template, templates

_TEXT = {"type": "string"}
_TRIGGER = record({"name": _TEXT, "time": _TEXT})
_REQUEST = record({"body": {}, "headers": {"type": "object"}, "query": {"type": "object"}})
_ONLY_FOR_SCHEDULES = ("timezone", "overlap")
_ONLY_FOR_WEBHOOKS = ("event", "rate_limit")


def entry_problems(spec: TriggerSpec) -> list[Problem]:
    """The problems that can be found without looking at the account."""
    problems = [*_exactly_one(spec, "schedule", "every", "webhook"), *_exactly_one(spec, "run", "event")]
    if problems:
        return problems
    problems += _misplaced_keys(spec)
    problems += _expression_problems(spec)
    if spec.event:
        problems += spec.event.problems()
    return problems


def _exactly_one(spec: TriggerSpec, *keys: str) -> Iterator[Problem]:
    given = [key for key in keys if getattr(spec, key) is not None]
    if not given:
        yield Problem(f"A trigger needs one of {', '.join(keys)}.")
    elif len(given) > 1:
        yield Problem(f"A trigger has one of {', '.join(keys)}, but this has {' and '.join(given)}.", (given[1],))


def _misplaced_keys(spec: TriggerSpec) -> Iterator[Problem]:
    defaults = TriggerSpec()
    keys = _ONLY_FOR_SCHEDULES if spec.webhook else _ONLY_FOR_WEBHOOKS
    owner = "a schedule" if spec.webhook else "a webhook"
    for key in keys:
        if getattr(spec, key) != getattr(defaults, key):
            yield Problem(f"'{key}' goes with {owner}.", (key,))


def _scope(spec: TriggerSpec) -> Scope:
    empty = Scope({})
    scope = empty.adding(trigger=empty.shape(_TRIGGER))
    return scope.adding(request=empty.shape(_REQUEST)) if spec.webhook else scope


def _expression_problems(spec: TriggerSpec) -> Iterator[Problem]:
    scope = _scope(spec)
    values: dict[str, Any] = {
        "input": spec.input,
        "event": spec.event and spec.event.templates(),
        "webhook": spec.webhook and {"id": spec.webhook.id},
    }
    for path, source in templates(values):
        yield from _template_problems(scope, source, path)
    if spec.webhook and spec.webhook.id is not None and not any(templates(spec.webhook.id)):
        message = "With a fixed id, every delivery after the first would be ignored. Write it as {{ request.body.id }}."
        yield Problem(message, ("webhook", "id"))
    if isinstance(spec.condition, str):
        try:
            yield from _template_problems(scope, condition_template(spec.condition), ("if",))
        except ExpressionError as error:
            yield Problem(error.message, ("if",))


def _template_problems(scope: Scope, source: str, path: Path) -> Iterator[Problem]:
    try:
        yield from scope.name_problems(source, path)
    except ExpressionError as error:
        yield Problem(error.message, path)


def missing_references(spec: TriggerSpec, catalog: Catalog) -> Iterator[Problem]:
    if spec.run and spec.run not in catalog.versions:
        hint = suggest(spec.run, catalog.versions)
        yield Problem(f"There is no recipe or workflow named {spec.run}.{hint}", ("run",))
    if spec.webhook:
        name = spec.webhook.credential
        path = ("webhook", "credential")
        if name not in catalog.credentials:
            yield Problem(f"There is no credential named {name}.{suggest(name, catalog.credentials)}", path)
        elif not isinstance(catalog.credentials[name].type, SigningSecret):
            yield Problem(f"The credential {name} must have the type {SigningSecret.name}.", path)


def input_problems(spec: TriggerSpec, catalog: Catalog) -> Iterator[Problem]:
    """The ways in which the input is certain to break the schema of what the trigger runs."""
    if spec.run not in catalog.versions or (spec.webhook and spec.input is UNSET):
        return
    runnable = catalog.runnable(spec.run)
    yield from _scope(spec).mismatches({} if spec.input is UNSET else spec.input, runnable.input, ("input",))
