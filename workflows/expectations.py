"""Comparing what a test expects with what happened."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from plumbing.json_text import dumps
from protocol.types import Message, Part
from workflows import specs
from workflows.catalog import Runnable
from workflows.runs.outcomes import Failure, Outcome


class Result(NamedTuple):
    name: str
    fault: str  # empty if it passed
    output: Any = None
    reached: frozenset[str] = frozenset()  # the ids of a workflow's own steps that began
    is_skipped: bool = False  # it would have made a call, which was not allowed
    seen: Mapping[str, list[dict[str, Any]]] = {}  # by a step's key, what a test could expect of each of its runs
    missing_mock: str = ""  # the key of the step that stopped the test, if it has no mock


def message_for(test: specs.Test, subject: Runnable) -> Message | Failure:
    """The message that starts the test, or the refusal that a caller would get for it."""
    parts = []
    if test.input is not UNSET:
        problems = subject.input.problems(subject.input.normalise(test.input))
        if problems:
            return Failure("invalid_input", "; ".join(map(str, problems)))
        parts.append(Part(data=test.input))
    if test.text is not None:
        parts.append(Part(text=test.text))
    metadata = test.metadata if isinstance(test, specs.WorkflowTest) else {}
    return Message("user", parts or [Part(data={})], metadata=metadata)


def fault_of(test: specs.Test, result: Outcome | Failure) -> str:
    """How the result departs from the test's `expect` or `error`. Empty if it does not."""
    if isinstance(result, Failure):
        place = f" at {result.step}" if isinstance(test, specs.WorkflowTest) and result.step else ""
        return "" if result.code == test.error else f"It failed{place} with {result.code}: {result.message}"
    if test.error:
        return f"It should fail with {test.error}, but succeeded."
    return "" if test.expect is UNSET else difference(test.expect, result.output, "output")


def difference(expected: Any, actual: Any, place: str) -> str:
    """Describe the first place where `expected` is not a subset of `actual`. Return "" if there is none."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                return f"{place}.{key} is missing."
            found = difference(value, actual[key], f"{place}.{key}")
            if found:
                return found
        return ""
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        differences = (difference(value, actual[index], f"{place}[{index}]") for index, value in enumerate(expected))
        return next(filter(None, differences), "")
    if expected == actual and isinstance(expected, bool) == isinstance(actual, bool):
        return ""
    return f"{place} is {dumps(actual)[:200]}, not {dumps(expected)[:200]}."
