"""Asking, several times a second, whether any account has work waiting.

Building a query costs more than running it, so each function's query is built only once. The function must be a lasting
one, not a new lambda. It may use the database's `Now()`, but not `timezone.now()`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.db.models import QuerySet

from accounts.scope import all_accounts
from plumbing.sql import execute, sql_timestamp

Query = Callable[[], QuerySet[Any]]


def has_rows(query: Query) -> bool:
    rows, params = _compiled(query, "pk")
    return bool(execute(f"SELECT 1 FROM ({rows}) AS waiting LIMIT 1", *params))


def has_due_rows(query: Query, time_field: str) -> bool:
    """Whether the time in this field has come for any of the rows."""
    rows, params = _compiled(query, time_field)
    statement = f"SELECT 1 FROM ({rows}) AS waiting WHERE {time_field} <= %s LIMIT 1"
    return bool(execute(statement, *params, sql_timestamp()))


@cache
def _compiled(query: Query, field: str) -> tuple[str, tuple[Any, ...]]:
    with all_accounts():
        return query().order_by().values(field).query.sql_with_params()
