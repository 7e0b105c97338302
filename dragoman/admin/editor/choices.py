"""What the editor offers to pick: the names in the account, and the values for an expression."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models.functions import Length
from django.http import Http404
from msgspec import UNSET

from accounts.roles import Actor, Right
from dragoman.admin.editor.review import PLACEHOLDER_PREFIX, parse_with_placeholders
from plumbing.errors import Path
from protocol.a2a.card import Card, Skill
from protocol.mcp.client.tools import ToolList
from protocol.types import data_of
from workflows import checks, definitions
from workflows.catalog import Catalog, Runnable
from workflows.checks.scopes import Scope, lenient, record
from workflows.functions import functions_of
from workflows.models import Definition, Run, Step
from workflows.runs import actions
from workflows.runs.outcomes import Outcome
from workflows.runs.payloads import references_in, unpacked
from workflows.schemas import Schema, Shape
from workflows.specs import AnyStep

MAX_FIELDS = 100  # for one value, since a schema may contain itself
MAX_OUTLINE_FIELDS = 300
MAX_DEPTH = 4
SAMPLED_RUNS = 3
MAX_SAMPLE_SIZE = 200_000
MINOR_NAMES = ("message", "run")  # seldom wanted, so the picker lists them last
JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}

StepShapes = Mapping[str, tuple[Shape, Shape]]  # by id, the shapes of `steps.ID` and of its output


def targets(catalog: Catalog) -> dict[str, Any]:
    """Everything that a definition can name, by kind."""
    released = [catalog.runnable(name) for name in catalog.versions]
    return {
        "agent": [_describe_agent(name, agent.card) for name, agent in catalog.agents.items()],
        "mcp": [_describe_server(name, server.listing) for name, server in catalog.mcp_servers.items()],
        "recipe": _describe_definitions(released, "recipe"),
        "workflow": _describe_definitions(released, "workflow"),
        "model": [{"name": name} for name in catalog.models],
        "channel": [{"name": name} for name in catalog.channels],
        "guardrail": [{"name": name} for name in catalog.guardrails],
        "credential": [
            {"name": name, "is_address": credential.is_address} for name, credential in catalog.credentials.items()
        ],
        "function": [
            {
                "name": name,
                "description": function.description,
                "input_schema": function.input_schema,
            }
            for name, function in functions_of(catalog.account.slug).items()
        ],
    }


def _describe_agent(name: str, card: Card) -> dict[str, Any]:
    skills = [_describe_skill(skill) for skill in card.skills]
    return {"name": name, "description": card.description, "skills": skills}


def _describe_server(name: str, listing: ToolList) -> dict[str, Any]:
    tools = [
        {"name": tool.name, "description": tool.description[:500], "expects": schema_outline(tool.input_schema)}
        for tool in listing.in_order
    ]
    return {"name": name, "tools": tools}


def _describe_definitions(released: list[Runnable], kind: str) -> list[dict[str, Any]]:
    return [_describe_skill(runnable.skill) for runnable in released if runnable.kind == kind]


def _describe_skill(skill: Skill) -> dict[str, Any]:
    return {
        "name": skill.id,
        "description": skill.description,
        "expects": schema_outline(skill.input_schema),
    }


def schema_outline(schema: Any) -> dict[str, Any]:
    return shape_outline(lenient(schema if isinstance(schema, dict) else None).shape)


def shape_outline(root_shape: Shape) -> dict[str, Any]:
    """The types and fields that a schema expects, as a tree that a form can follow.

    The walk is breadth-first, so a schema with too many fields loses its deepest ones.
    """
    outline: dict[str, Any] = {}
    queue = deque([(outline, root_shape, 0)])
    fields_left = MAX_OUTLINE_FIELDS
    while queue:
        node, shape, depth = queue.popleft()
        node |= _type_and_description(shape)
        node["placeholder"] = str(shape)
        node["options"] = [value for value in shape.keywords.get("enum", []) if isinstance(value, str)]
        node["fields"] = []
        if depth == MAX_DEPTH:
            continue
        names = shape.names + [name for name in shape.required if name not in shape.names]
        for name in names[:fields_left]:
            field = {"name": name, "required": name in shape.required}
            node["fields"].append(field)
            queue.append((field, shape.field(name), depth + 1))
            fields_left -= 1
        if shape.item():
            node["item"] = {}
            queue.append((node["item"], shape.item(), depth + 1))
    return outline


def sources(catalog: Catalog, obj: Definition, draft: dict[str, Any], place: Path) -> list[dict[str, Any]]:
    """The values that an expression at `place` can see: the nearest first, and minor ones last."""
    spec, _ = parse_with_placeholders(obj.kind, draft)
    if spec is None:
        return []
    scopes = checks.scopes_of(spec, definitions.known_to(catalog))
    enclosing = [place[:length] for length in range(len(place), -1, -1)]
    scope = next(scopes[path] for path in enclosing if path in scopes)
    previous_round = _previous_round(scopes, enclosing)

    found: list[dict[str, Any]] = []
    for name, shape in reversed(list(scope.names.items())):
        is_listed_apart = name in ("steps", *MINOR_NAMES) or (name == "previous" and previous_round is not None)
        if not is_listed_apart:
            found += _sources_in(name, name, shape)

    samples = recent_outputs(obj.name)
    found += _step_sources("steps", "step", scope.steps, samples)
    found += _step_sources("previous", "the previous round's", previous_round or {}, samples)
    for name in MINOR_NAMES:
        found += _sources_in(name, name, scope.names[name], minor=True)
    return sorted(found, key=itemgetter("minor"))


def _previous_round(scopes: dict[Path, Scope], enclosing: list[Path]) -> StepShapes | None:
    """The steps of the innermost `repeat` among these paths, with the shapes that its `until` sees."""
    for path in enclosing:
        closing = scopes.get((*path, "until"))
        if closing:
            return {step_id: closing.steps[step_id] for step_id in closing.names["previous"].names}
    return None


def _step_sources(root: str, title: str, steps: StepShapes, samples: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The values of each step under the name `root`, the last step first."""
    for step_id, (step_shape, output_shape) in reversed(list(steps.items())):
        if step_id.startswith(PLACEHOLDER_PREFIX):
            continue
        group = f"{title} {step_id}"
        yield from _sources_in(group, f"{root}.{step_id}.output", shape_or_sample(output_shape, samples, step_id))
        for name in step_shape.names:
            if name != "output":
                expression = f"{root}.{step_id}.{name}"
                yield from _sources_in(f"more of {group}", expression, step_shape.field(name), minor=True)


def _type_and_description(shape: Shape) -> dict[str, str]:
    return {
        "type": next((name for name in shape.types if name != "null"), ""),
        "description": str(shape.keywords.get("description", ""))[:300],
    }


def _sources_in(group: str, root: str, root_shape: Shape, minor: bool = False) -> Iterator[dict[str, Any]]:
    """The expression `root`, and an expression for each field within it."""

    def walk(expression: str, name: str, shape: Shape, depth: int) -> Iterator[dict[str, Any]]:
        source = {"group": group, "expression": expression, "name": name, "minor": minor}
        yield source | _type_and_description(shape)
        if depth < MAX_DEPTH:
            for field in shape.names:
                yield from walk(expression + _accessor(field), field, shape.field(field), depth + 1)

    return islice(walk(root, root, root_shape, 0), MAX_FIELDS)


def _accessor(field: str) -> str:
    if field.isidentifier() and field.isascii():
        return f".{field}"
    return f"[{json.dumps(field, ensure_ascii=False)}]"


def shape_or_sample(declared: Shape, samples: dict[str, Any], step_id: str) -> Shape:
    """The shape of a step's output. If it declares no fields, they are taken from the step's recent output."""
    if declared.names or step_id not in samples:
        return declared
    return lenient(_infer_schema(samples[step_id])).shape


def recent_outputs(name: str) -> dict[str, Any]:
    """The latest output of each call, by step id. It stands in for the schema that most agents lack."""
    runs = Run.objects.filter(name=name).order_by("-created_at")
    run_ids = list(runs.values_list("pk", flat=True)[:SAMPLED_RUNS])
    call_kinds = [key for key, kind in AnyStep.kinds().items() if kind.is_call]
    calls = (
        Step.objects.filter(run__in=run_ids, status=Step.Status.COMPLETED, kind__in=call_kinds)
        .alias(size=Length("outcome"))
        .filter(size__lte=MAX_SAMPLE_SIZE)
        .order_by("-started_at")
    )
    outputs: dict[str, Any] = {}
    for step in calls.only("account", "run", "path", "outcome")[:MAX_FIELDS]:
        step_id = step.path.rpartition("/")[2]
        payload_size = sum(reference.size for reference in references_in(step.outcome))
        if step_id not in outputs and payload_size <= MAX_SAMPLE_SIZE:
            outputs[step_id] = Outcome.load(unpacked(step, step.outcome) or {}).output
    return outputs


def sample_input(actor: Actor, run_id: str) -> dict[str, Any]:
    """The editor's `sample`, which fills its test run: the input of a run, such as one that a delivery started."""
    if not run_id:
        return {}
    actor.require(Right.READ_PAYLOADS)
    try:
        run = Run.objects.get(pk=run_id)
    except (Run.DoesNotExist, ValidationError):
        raise Http404("There is no such run in this account. It may have been deleted.") from None
    data = data_of(actions.first_message(run).parts)
    return {} if data is UNSET else {"sample": data}


def _infer_schema(value: Any, depth: int = 0) -> Schema:
    if isinstance(value, dict) and depth < MAX_DEPTH:
        fields = islice(value.items(), MAX_FIELDS)
        return record({key: _infer_schema(item, depth + 1) for key, item in fields})
    json_type = JSON_TYPES.get(type(value))
    return {"type": json_type} if json_type else {}
