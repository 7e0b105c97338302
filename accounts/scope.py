"""The account scope. A tenant's table can be queried only in `scope(id)` or `all_accounts()`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.core.exceptions import FullResultSet
from django.db import models

M = TypeVar("M", bound=models.Model)
_ALL_ACCOUNTS = -1
_current: ContextVar[int | None] = ContextVar("account", default=None)


class NoScope(RuntimeError):
    """A tenant's table was queried outside any scope."""


@contextmanager
def scope(account_id: int) -> Iterator[None]:
    token = _current.set(account_id)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def all_accounts() -> Iterator[None]:
    """Let queries see the rows of every account."""
    with scope(_ALL_ACCOUNTS):
        yield


class _InScope(models.Lookup):
    """Filters by the scope when the query runs, so querysets built at import time are safe too."""

    prepare_rhs = False
    template = "{} = %s"

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        account_id = _current.get()
        if account_id is None:
            raise NoScope(f"{compiler.query.model.__name__} was queried outside an account's scope.")
        if account_id == _ALL_ACCOUNTS:
            raise FullResultSet
        column, params = self.process_lhs(compiler, connection)
        return self.template.format(column), (*params, account_id)


class _InScopeWithoutIndex(_InScope):
    template = "{} + 0 = %s"


class TenantManager(models.Manager[M]):
    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().filter(_InScope(models.F("account_id"), True))

    def by_keys(self, **lookups: Any) -> models.QuerySet[M]:
        """Like `filter`, for lookups that have an index of their own, such as `pk__in`.

        With a plain filter, SQLite prefers an index on the account, and so reads all of the account's rows.
        """
        return super().get_queryset().filter(_InScopeWithoutIndex(models.F("account_id"), True), **lookups)
