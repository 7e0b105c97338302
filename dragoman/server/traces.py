"""OpenTelemetry export, from the `otel` extra.

An invocation already holds a span's ids and times. Spans are therefore made when invocations are
sealed, which happens once for each, and tracing adds no work to a call.
"""

import atexit
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.conf import settings
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from accounts.models import Account
from accounts.scope import scope
from audit.models import Invocation
from audit.records import FAILURES
from audit.trace import span_of

EPOCH = datetime.fromtimestamp(0, UTC)
MAX_QUEUED_SPANS = 20_000  # Invocations are sealed in bursts.
SCOPE = InstrumentationScope("dragoman")
RESOURCE = Resource.create({"service.name": settings.OTEL_SERVICE_NAME})
# Names and ids only: previews and errors may quote a payload.
ATTRIBUTES = ("kind", "agent", "skill", "caller", "step", "status", "run_id", "task_id")
COLUMNS = ("id", "direction", "trace_id", "parent_span", "started_at", "ended_at", *ATTRIBUTES)


@cache
def _processor() -> BatchSpanProcessor:
    """The processor sends on its own thread, so an unavailable collector delays nothing."""
    processor = BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=MAX_QUEUED_SPANS)
    atexit.register(processor.shutdown)
    return processor


def export(account_id: int, ids: list[UUID], **_: Any) -> None:
    slug = Account.objects.values_list("slug", flat=True).get(pk=account_id)
    with scope(account_id):
        calls = Invocation.objects.by_keys(pk__in=ids).exclude(trace_id="")
        for call in calls.only(*COLUMNS):
            _processor().on_end(_span(call, slug))


def _span(call: Invocation, account: str) -> ReadableSpan:
    def context(span_id: str) -> SpanContext:
        return SpanContext(
            trace_id=int(call.trace_id, 16),
            span_id=int(span_id, 16),
            is_remote=False,
            trace_flags=TraceFlags(TraceFlags.SAMPLED),
        )

    attributes = {"dragoman.account": account, "dragoman.invocation_id": str(call.id)}
    for name in ATTRIBUTES:
        value = getattr(call, name)
        if value:
            attributes[f"dragoman.{name}"] = str(value)
    is_inbound = call.direction == Invocation.Direction.INBOUND
    return ReadableSpan(
        name=f"{call.direction} {call.agent}",
        context=context(span_of(call.id)),
        parent=context(call.parent_span) if call.parent_span else None,
        kind=SpanKind.SERVER if is_inbound else SpanKind.CLIENT,
        attributes=attributes,
        status=Status(StatusCode.ERROR if call.status in FAILURES else StatusCode.UNSET),
        start_time=_nanoseconds(call.started_at),
        end_time=_nanoseconds(call.ended_at or call.started_at),
        resource=RESOURCE,
        instrumentation_scope=SCOPE,
    )


def _nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000
