"""What an erasure is about, and the report on it."""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

from plumbing.errors import Invalid, Problem
from plumbing.text import storable

SHORTEST_TEXT = 4  # bytes
LONGEST_VALUE = 500
NAMES = ("run", "context", "caller", "person", "containing")
# How the change log names each kind of erasure. It never holds the value, which may be what is being erased.
LOGGED_NAMES = {"run": "run", "context": "conversation", "caller": "caller", "person": "person", "containing": "text"}


class Subject(Struct, forbid_unknown_fields=True, kw_only=True):
    """Give one of these. Only `context`, `caller` and `person` can be combined, and they then narrow each other."""

    run: str | None = None
    context: str | None = None
    caller: str | None = None
    person: str | None = None
    containing: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in NAMES if getattr(self, name) is not None}

    @property
    def logged_name(self) -> str:
        return LOGGED_NAMES[next(iter(self.given))]

    def check(self) -> None:
        given = self.given
        if not given:
            raise Invalid("Name what to erase: a run, a context, a caller, a person or a text.")
        if len(given) > 1 and given.keys() & {"run", "containing"}:
            raise Invalid("Only a context, a caller and a person can be combined. Erase the others one at a time.")
        for name, value in given.items():
            if not value.strip():
                raise Invalid(Problem("It is empty.", (name,)))
            if len(value) > LONGEST_VALUE:
                raise Invalid(Problem(f"It is longer than {LONGEST_VALUE} characters.", (name,)))
            if storable(value) != value:
                raise Invalid(Problem("It holds a NUL, or is not valid Unicode.", (name,)))
        if self.containing and len(self.containing.strip().encode()) < SHORTEST_TEXT:
            message = f"It is too short to single anything out. Give at least {SHORTEST_TEXT} letters."
            raise Invalid(Problem(message, ("containing",)))


class FoundRun(Struct):
    id: UUID
    name: str
    agent: str
    state: str
    created_at: datetime


class ErasureReport(Struct, kw_only=True):
    """`counts` has the number of things of each kind, and `runs` the newest runs among them.

    `stays` says where a text is kept regardless. `pending` says what workers have yet to erase. `change` is the id of
    the erasure in the change log, and is null for a dry run or if nothing was found.
    """

    dry_run: bool
    change: int | None = None
    counts: dict[str, int]
    unfinished_runs: int
    runs: list[FoundRun]
    stays: list[str]
    pending: list[str] = []


def label_of(name: str) -> str:
    """A key of a report's `counts`, for a person to read."""
    return name.replace("_", " ")
