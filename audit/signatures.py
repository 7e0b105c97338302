"""The statements that the installation signs, as compact JWS."""

from contextlib import suppress
from datetime import datetime
from typing import TypeVar

import msgspec
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

ALGORITHM = "ES256"


class CheckpointStatement(msgspec.Struct, tag="checkpoint"):
    """States that the records numbered `first` to `size` lead from the head `previous` to `head`."""

    account_id: int
    log: str
    number: int
    first: int
    size: int
    previous: str
    head: str
    sealed_at: datetime
    purged_before: datetime | None


class ClosingStatement(msgspec.Struct, tag="export"):
    """Goes on the last line of an export, so that the export cannot be cut short unnoticed."""

    account_id: int
    account: str
    exported_at: datetime
    size: int
    purged_before: datetime | None
    digest: str  # of all the export's lines
    cut: bool  # whether the chain had lost its end


S = TypeVar("S", CheckpointStatement, ClosingStatement)


def sign(statement: CheckpointStatement | ClosingStatement, key: ECKey) -> str:
    header = {"alg": ALGORITHM, "kid": key.kid}
    return jws.serialize_compact(header, msgspec.json.encode(statement), key)


def read_signed(statement_type: type[S], signed: str, *keys: ECKey) -> S | None:
    """Return the statement, or None unless it has this type and one of these keys signed it."""
    for key in keys:
        with suppress(JoseError, ValueError, TypeError, msgspec.DecodeError):
            payload = jws.deserialize_compact(signed, key, [ALGORITHM]).payload
            return msgspec.json.decode(payload, type=statement_type)
    return None
