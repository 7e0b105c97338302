"""Log formatters. A line has the ids of its request or run, and never a secret or a payload."""

import logging
import traceback
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS, merge_record_extra
from pythonjsonlogger.msgspec import MsgspecFormatter

from audit.previews import masked
from plumbing import log_ids
from plumbing.database import DB_UNAVAILABLE

# Django attaches the request, with its query string. Celery and uvicorn attach the message again.
OMITTED_ATTRIBUTES = {*RESERVED_ATTRS, "request", "data", "color_message"}


def _traceback_without_messages(exc_info: Any) -> str:
    """Each cause's type and stack, without its message, which may quote a payload."""
    chain: list[str] = []
    summary: traceback.TracebackException | None = traceback.TracebackException(*exc_info)
    error = exc_info[1]
    while summary:
        chain.append("".join(summary.stack.format()) + type(error).__qualname__)
        summary = summary.__cause__ or summary.__context__
        if error is not None:
            error = error.__cause__ or error.__context__
    return "\n\nwhich led to:\n".join(reversed(chain))


class JsonFormatter(MsgspecFormatter):
    def __init__(self) -> None:
        renamed = {"levelname": "level", "name": "logger", "exc_info": "exception"}
        fields = ["levelname", "name", "message"]
        super().__init__(
            fields,
            rename_fields=renamed,
            reserved_attrs=list(OMITTED_ATTRIBUTES),
            timestamp="time",
        )

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        return log_data | {"message": masked(log_data["message"]), **log_ids.current()}

    def formatException(self, ei: Any) -> str:
        return _traceback_without_messages(ei)


class TextFormatter(logging.Formatter):
    def __init__(self, *, shows_exception_messages: bool) -> None:
        super().__init__()
        self.shows_exception_messages = shows_exception_messages

    def formatException(self, ei: Any) -> str:
        if self.shows_exception_messages:
            return super().formatException(ei)
        return f"Traceback (most recent call last):\n{_traceback_without_messages(ei)}"

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = merge_record_extra(record, {}, OMITTED_ATTRIBUTES) | dict(log_ids.current())
        message = masked(record.message)
        head = f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"
        return " ".join([head, *(f"{name}={value}" for name, value in fields.items())])


class NoOutageTraceback(logging.Filter):
    """Drops Django's traceback for a database outage, which `server_error` logs in one line."""

    def filter(self, record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], DB_UNAVAILABLE))
