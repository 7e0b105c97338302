"""The person on whose behalf the current thread makes calls.

The engine sets this around each step. It is unset anywhere else, so a call that needs a person fails there.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

# The error codes of a call that could not be made as its person. Nothing else may be tried in its place.
NO_PERSON = "no_person"
TOKEN_EXPIRED = "token_expired"
EXCHANGE_REFUSED = "exchange_refused"
PERSONAL_ERRORS = (NO_PERSON, TOKEN_EXPIRED, EXCHANGE_REFUSED)


@dataclass(frozen=True)
class PersonToken:
    """The token with which a person called a hosted agent."""

    text: str = field(repr=False)
    expires_at: float  # in seconds since 1970


# Gives the current run's token, or None if the run has none.
TokenSource = Callable[[], PersonToken | None]

current_source: ContextVar[TokenSource] = ContextVar("person_token_source", default=lambda: None)
is_discovering: ContextVar[bool] = ContextVar("is_discovering", default=False)


@contextmanager
def acting_for(source: TokenSource) -> Iterator[None]:
    """Transports that are made within this block call as the person whose token `source` gives."""
    outer = current_source.set(source)
    try:
        yield
    finally:
        current_source.reset(outer)


@contextmanager
def discovering() -> Iterator[None]:
    """Transports that are made within this block read a card or a list of tools for the registry.

    There is no person to do that as, so a credential that acts for one uses its client's own identity.
    """
    outer = is_discovering.set(True)
    try:
        yield
    finally:
        is_discovering.reset(outer)
