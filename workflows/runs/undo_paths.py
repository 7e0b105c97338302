"""The names that the engine adds to step paths for `undo` and `on_failure`."""

from collections.abc import Iterator

# Beneath a step that has `undo`
UNDO_PLAN = "_undo_plan"
UNDO = "_undo"
UNDONE = "_undone"  # in a resumed run. Its attempt counts the times that the step has been undone
# Beneath UNDO: the approvals that ask a person whether the step took effect, and whether to try again (with a number)
DOUBT_APPROVAL = "_doubt"
RETRY_APPROVAL = "_retry-"
# Beneath the call of a workflow that has `on_failure`, or at the top for the run's own workflow
FAILURE_PLAN = "_failure_plan"
ON_FAILURE = "_on_failure"
# At the top
FAILURE = "_failure"  # has the error that began the undoing

BOOKKEEPING = (UNDO_PLAN, UNDONE, FAILURE_PLAN, FAILURE)


def beneath(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def owner_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def path_and_owners(path: str) -> Iterator[str]:
    """The path, and then the paths around it, from the inside out."""
    while path:
        yield path
        path = owner_of(path)


def is_compensation(path: str) -> bool:
    """Whether the step is one of an `undo` or an `on_failure`."""
    return not {UNDO, ON_FAILURE}.isdisjoint(path.split("/"))
