"""The SQL statements that insert and update invocations in batches, and their row types."""

from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import UUID

from msgspec import Struct, field
from msgspec.structs import asdict
from uuid_utils.compat import uuid4

from accounts.encryption import encrypt
from accounts.models import Account
from audit import tags
from audit.models import Invocation
from plumbing.sql import insert_into, rows_of
from protocol.types import State

FAILURES = (State.FAILED, State.REJECTED)


class NewInvocation(Struct, kw_only=True):
    id: UUID = field(default_factory=uuid4)
    account_id: int
    direction: str
    kind: str = "agent"
    agent: str
    skill: str = ""
    caller: str = ""
    person: str = ""
    guardrails: str = ""
    address: str = ""
    source_ip: str = ""
    user_agent: str = ""
    dialect: str = ""
    run_id: UUID | None = None
    step: str = ""
    task_id: str = ""
    message_id: str = ""
    trace_id: str = ""
    parent_span: str = ""
    status: str = "submitted"
    error: str = ""
    started_at: datetime = field(default_factory=partial(datetime.now, UTC))
    input_preview: str = ""
    output_preview: str = ""
    request: str = ""
    response: str = ""
    hosted: str = ""
    workflow: str = ""
    cost_nanos: int | None = None
    tag: str = ""

    def __post_init__(self) -> None:
        self.tag = tags.record_tag(self.account_id, self.id)


class OutboundUpdate(Struct, kw_only=True, omit_defaults=True):
    """The progress of an outbound call. None leaves a column unchanged."""

    id: str  # in hex, as a step's state has it
    run_id: UUID | None = None
    status: str
    task_id: str | None = None
    dialect: str | None = None
    ended_at: datetime | None = None
    error: str | None = None
    output_preview: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_nanos: int | None = None
    estimated: bool | None = None
    remote_tokens: int | None = None
    remote_cost_nanos: int | None = None
    guardrails: str | None = None  # to add to those that fired on the request
    request: str | None = None
    response: str | None = None


class InboundUpdate(Struct, kw_only=True):
    """The state of a run, for the inbound call that waits on it. None leaves a column unchanged."""

    run_id: UUID
    status: str
    skill: str | None
    ended_at: datetime | None = None
    error: str = ""
    output_preview: str = ""
    guardrails: str | None = None  # to add to those that fired on the request
    request: str | None = None  # "" drops the copy that was kept in case the call failed


def keeps_exchange(account: Account, status: str) -> bool:
    """Whether the account keeps the exchange of a call that ended with this status."""
    if account.keep_exchanges == Account.Keep.FAILED:
        return status in FAILURES
    return account.keep_exchanges == Account.Keep.ALWAYS


def exchange_copy(account: Account, body: bytes) -> str:
    """Encrypt a request or response for its record, unless the account never keeps exchanges."""
    if not body or account.keep_exchanges == Account.Keep.NEVER:
        return ""
    return encrypt(body, account.pk)


def columns_of(row_type: type[Struct]) -> str:
    return ", ".join(row_type.__struct_fields__)


def ended_row(invocation: NewInvocation, count: int = 1) -> dict[str, Any]:
    """The row for INSERT_ENDED of a call that is over as soon as it is recorded."""
    return asdict(invocation) | {"ended_at": datetime.now(UTC), "count": count}


INSERT_INVOCATIONS = insert_into(Invocation, columns_of(NewInvocation))
INSERT_ENDED = insert_into(Invocation, f"{columns_of(NewInvocation)}, ended_at, count") + " ON CONFLICT DO NOTHING"

_ALL_GUARDRAILS = "COALESCE(TRIM(invocation.guardrails || ' ' || t.guardrails), invocation.guardrails)"

UPDATE_OUTBOUND = f"""
    UPDATE audit_invocation AS invocation
    SET status = COALESCE(t.status, invocation.status),
        task_id = COALESCE(t.task_id, invocation.task_id),
        dialect = COALESCE(t.dialect, invocation.dialect),
        ended_at = t.ended_at,
        error = COALESCE(t.error, invocation.error),
        output_preview = COALESCE(t.output_preview, invocation.output_preview),
        input_tokens = COALESCE(t.input_tokens, invocation.input_tokens),
        output_tokens = COALESCE(t.output_tokens, invocation.output_tokens),
        cost_nanos = COALESCE(t.cost_nanos, invocation.cost_nanos),
        estimated = COALESCE(t.estimated, invocation.estimated),
        remote_tokens = COALESCE(t.remote_tokens, invocation.remote_tokens),
        remote_cost_nanos = COALESCE(t.remote_cost_nanos, invocation.remote_cost_nanos),
        request = COALESCE(t.request, invocation.request),
        response = COALESCE(t.response, invocation.response),
        guardrails = {_ALL_GUARDRAILS}
    FROM {rows_of(Invocation, columns_of(OutboundUpdate))}
    WHERE invocation.id = t.id
      AND invocation.ended_at IS NULL
"""

# With `direction = 'inbound'`, a plan made while the table is small would use the index by
# direction, and go on using it as the table grows.
UPDATE_INBOUND = f"""
    UPDATE audit_invocation AS invocation
    SET status = COALESCE(t.status, invocation.status),
        skill = COALESCE(t.skill, invocation.skill),
        ended_at = t.ended_at,
        error = COALESCE(t.error, invocation.error),
        output_preview = COALESCE(t.output_preview, invocation.output_preview),
        request = COALESCE(t.request, invocation.request),
        guardrails = {_ALL_GUARDRAILS}
    FROM {rows_of(Invocation, columns_of(InboundUpdate))}
    WHERE invocation.run_id = t.run_id
      AND invocation.ended_at IS NULL
      AND invocation.direction <> 'outbound'
"""
