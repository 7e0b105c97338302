"""The person on whose behalf the current thread makes calls.

The engine sets this around each step. It is unset anywhere else, so a call that needs a person fails there.
"""

from collections.abc import Callable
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
