"""The `for_each` step: run steps for each item of a list."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from typing import Annotated, Any
from zlib import crc32

from django.conf import settings
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from plumbing.errors import Problem
from plumbing.json_text import dumps
from plumbing.validation import Identifier
from workflows.checks.scopes import ROOT_NAMES, Known, Scope
from workflows.editor_forms import Editor, Field
from workflows.engine.attempts import Attempt
from workflows.engine.branches import run_in_parallel
from workflows.engine.flow import run_steps
from workflows.engine.frames import Frame
from workflows.expressions.syntax import RESERVED
from workflows.runs.outcomes import Outcome, StepError, checked_size, within_limits
from workflows.runs.step_state import is_inherited
from workflows.runs.undo_paths import UNDONE, name_of
from workflows.schemas import Shape
from workflows.specs import Branch, Step, Steps


class Loop(Struct, forbid_unknown_fields=True):
    items: Any
    steps: Steps
    name: Identifier = field(default="item", name="as")
    concurrency: Annotated[int, Meta(ge=1, le=1000)] = 1


class ForEachStep(Step, kw_only=True):
    key = "for_each"
    editor = Editor(
        label="For each",
        icon="repeat",
        group="Flow",
        help="Repeat steps for each item of a list",
        initial={"items": "", "steps": []},
        summary=(("for_each", "items"),),
        color="blue",
        id_prefix="each",
        nesting="loop",
        empty_messages={("for_each", "items"): "Pick the list to go through."},
        fields=(
            Field(("for_each", "items"), "Items", "value", placeholder="Pick a list"),
            Field(("for_each", "as"), "Name of each item", "code", placeholder="item"),
            Field(("for_each", "concurrency"), "How many at once", "number", placeholder="1"),
        ),
    )
    is_loop = True

    for_each: Loop

    def templates(self) -> dict[str, Any]:
        return {"for_each": {"items": self.for_each.items}}

    def problems(self) -> Iterator[Problem]:
        name = self.for_each.name
        if name in {*RESERVED, *ROOT_NAMES, "index"}:
            yield Problem(f"'{name}' already means something in expressions.", ("for_each", "as"))

    def type_problems(self, scope: Scope, known: Known) -> Iterable[Problem]:
        return scope.mismatches(self.for_each.items, scope.validator({"type": "array"}), ("for_each", "items"))

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        return scope.shape({"type": "array"})

    def branches(self) -> list[Branch]:
        return [Branch(("for_each", "steps"), "", self.for_each.steps)]

    def inner_scope(self, scope: Scope) -> Scope:
        item = scope.shape_of(self.for_each.items).item()
        return scope.adding(**{self.for_each.name: item, "index": scope.shape({"type": "integer"})})

    def width(self, branch_widths: list[int]) -> int:
        return branch_widths[0] * self.for_each.concurrency

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        loop = self.for_each
        if attempt.record.shortcut is None:
            attempt.record.shortcut = _Progress(self._items(attempt, frame))
        progress: _Progress = attempt.record.shortcut
        items = progress.items
        indexes = iter([index for index in range(len(items)) if index not in progress.outputs])

        def run_items() -> None:
            for index in indexes:
                steps = ChainMap({}, frame.steps)
                names = frame.names | {loop.name: items[index], "index": index, "steps": steps}
                inner = replace(frame, names=names, answering=False, steps=steps)
                progress.add(index, run_steps(attempt, loop.steps, inner, f"{index}/").output)

        run_in_parallel(attempt, [run_items] * min(loop.concurrency, len(items) - len(progress.outputs)))
        return Outcome([progress.outputs[index] for index in range(len(items))])

    def _items(self, attempt: Attempt, frame: Frame) -> list[Any]:
        items = frame.value("for_each.items", self.for_each.items)
        if not isinstance(items, list):
            raise StepError("invalid_input", f"for_each.items must give a list, not {type(items).__name__}.")
        if len(items) > settings.LIMIT_LOOP_ITEMS:
            raise StepError("too_many_items", f"{len(items)} items pass the limit of {settings.LIMIT_LOOP_ITEMS}.")
        if attempt.state.item_count is None:
            _check_items_are_unchanged(attempt, items)
            attempt.state.item_count = len(items)
            attempt.save()
        return items


class _Progress(Struct):
    """The iterations that have finished. A replay in the same worker passes over them."""

    items: list[Any]
    outputs: dict[int, Any] = {}
    size: int = 0

    def add(self, index: int, output: Any) -> None:
        self.size += checked_size([output], self.size)
        self.outputs[index] = output


def _check_items_are_unchanged(attempt: Attempt, items: list[Any]) -> None:
    """Fail if an item has changed since the failed run, because a resumed run inherits iterations by position."""
    within_limits(Outcome(items))
    checksums = [crc32(dumps(item).encode()) for item in items]
    before = attempt.retry_state.item_checksums
    if before is not None and before != checksums:
        for index in _inherited_positions(attempt):
            if checksums[index : index + 1] != before[index : index + 1]:
                problem = f"Item {index} is not the one that the failed run worked on."
                raise StepError("items_changed", f"{problem} Keep each item in its place, and leave one out with 'if'.")
    attempt.retry_state.item_checksums = checksums


def _inherited_positions(attempt: Attempt) -> Iterator[int]:
    prefix = attempt.path_of("")
    for path, step in list(attempt.execution.records.items()):
        position = path.removeprefix(prefix).partition("/")[0]
        is_inside = path.startswith(prefix) and position.isdecimal()
        if is_inside and name_of(path) != UNDONE and is_inherited(step.status, step.state):
            yield int(position)
