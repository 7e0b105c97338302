"""`now()` and `uuid()`. Both are functions of what is recorded, so a replay gets the same values."""

import hashlib
from contextvars import ContextVar
from typing import Protocol
from uuid import UUID

from plumbing.json_text import dumps
from workflows.expressions import times
from workflows.expressions.values import ExpressionError, charge_fuel, current_evaluation

UUID_FUEL = 25


class Source(Protocol):
    """Where the expressions that are being rendered get the time, and the seed of their ids."""

    def now(self) -> float:
        """Seconds since 1970. Every call gives the same."""

    def seed(self) -> str:
        """Text that no other source has."""


current_source: ContextVar[Source | None] = ContextVar("current_source", default=None)


def _source(function: str) -> Source:
    source = current_source.get()
    if source is None:
        raise ExpressionError(f"'{function}()' cannot be used here.")
    return source


def now(_: None, zone_name: str | None) -> str:
    return times.in_zone(_source("now").now(), zone_name)


def uuid(_: None) -> str:
    """The id depends on the template's place, so adding a call to one field does not change the ids in others."""
    charge_fuel(UUID_FUEL)
    evaluation = current_evaluation.get()
    evaluation.uuids += 1
    name = dumps([_source("uuid").seed(), evaluation.place, evaluation.uuids])
    return str(UUID(bytes=hashlib.sha256(name.encode()).digest()[:16], version=4))
