"""Bad input from a user, with the place of each fault. Admin, API and commands all show these."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

Path = tuple[str | int, ...]


class Problem(NamedTuple):
    message: str
    path: Path = ()
    line: int | None = None

    @property
    def place(self) -> str:
        """The path as a message shows it, such as `steps[0].agent`."""
        return "".join(map(_format_key, self.path)).removeprefix(".")

    def seen_from(self, *top: str) -> "Problem":
        """Return the problem with its path relative to `top`. A problem outside `top` is unchanged."""
        if self.path[: len(top)] != top:
            return self
        return self._replace(path=self.path[len(top) :])

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        return ": ".join(part for part in (line, self.place, self.message) if part)


def _format_key(key: str | int) -> str:
    """Keys are text from a user, so a long key is cut and an unprintable key is escaped."""
    if isinstance(key, str):
        key = key[:80]
        if key.isprintable():
            return f".{key}"
    return f"[{key!r}]"


class Invalid(Exception):
    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(problem) if isinstance(problem, str) else problem for problem in problems]
        super().__init__("\n".join(map(str, self.problems)))


class Conflict(Invalid):
    """Someone else changed or decided the object before this request reached it."""


class NotFound(Invalid):
    """The account has no object of the name that was given."""


@contextmanager
def errors_at(*path: str | int) -> Iterator[None]:
    """Put `path` in front of the path of each problem that the block raises."""
    try:
        yield
    except Invalid as error:
        problems = [problem._replace(path=path + problem.path) for problem in error.problems]
        raise type(error)(*problems) from None
