"""What a step's expressions can see."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from protocol.types import Message, all_data, text_of
from workflows import expressions
from workflows.engine.leases import Lease, StepRecord
from workflows.expressions import ExpressionError
from workflows.runs.outcomes import File, Outcome, views_of_artifacts
from workflows.specs import Policy, Step

T = TypeVar("T")
CALL_TIMEOUT = 300


class Sent(Struct, frozen=True):
    """The words and files that came with a definition's input. A prompt gives them to its model."""

    text: str = ""
    files: list[File] = field(default_factory=list)


class Frame(Struct):
    name: str  # of the recipe or workflow
    names: dict[str, Any]
    hops: int
    answering: bool  # whether what is computed here is the run's answer, and so may be streamed to the caller
    steps: MutableMapping[str, Any] = field(default_factory=dict)
    defaults: Policy = field(default_factory=Policy)
    sent: Sent = field(default_factory=Sent)

    def value(self, key: str, template: Any) -> Any:
        return self._at(key, expressions.render, template)

    def text(self, key: str, template: str, escape: Callable[[str], str] | None = None) -> str:
        return self._at(key, partial(expressions.render_text, escape=escape), template)

    def holds(self, key: str, condition: str | bool) -> bool:
        if condition is True:
            return True
        return self._at(key, expressions.render_condition, condition)

    def _at(self, key: str, render: Callable[..., T], template: Any) -> T:
        try:
            return render(template, self.names, place=(self.name, key))
        except ExpressionError as error:
            error.path = (key, *error.path)
            raise


def views_of_steps(records: Mapping[str, StepRecord], prefix: str, steps: Iterable[Step]) -> dict[str, Any]:
    """What later steps see of these steps and of those in their branches, by id. `prefix` begins their paths."""
    views = {}
    for step in steps:
        record = records.get(prefix + step.id)
        views[step.id] = view_of(record)
        for branch in step.visible_branches(record):
            views |= views_of_steps(records, f"{prefix}{step.id}/{branch.name}/", branch.steps)
    return views


def run_names(lease: Lease, message: Message, files: list[File], metadata: dict[str, Any]) -> dict[str, Any]:
    """`run` and `message`"""
    return {
        "run": {
            "id": str(lease.run_id),
            "caller": lease.caller,
            "person": msgspec.to_builtins(lease.options.person),
            "context": lease.context_id,
            "started_at": lease.options.started_at,
        },
        "message": {
            "text": text_of(message.parts),
            "data": all_data(message.parts),
            "files": files,
            "metadata": metadata,
        },
    }


def view_of(record: StepRecord | None) -> dict[str, Any]:
    """`steps.ID`"""
    outcome = (record and record.outcome) or Outcome()
    error = record and record.error
    return {
        "status": "skipped" if record is None else "failed" if error else record.status,
        "output": outcome.output,
        "text": outcome.text or (outcome.output if isinstance(outcome.output, str) else ""),
        "files": outcome.files,
        "data": _data_in(outcome),
        "artifacts": views_of_artifacts(outcome),
        "context": outcome.context,
        "error": {"code": error.code, "message": error.message} if error else None,
    }


def _data_in(outcome: Outcome) -> list[Any]:
    if outcome.artifacts:
        return all_data(outcome.parts())
    return [] if outcome.output is None or isinstance(outcome.output, str) else [outcome.output]
