"""Setting up and releasing database connections, and telling an outage from other errors."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from django.db import DataError, InterfaceError, OperationalError, connection, connections
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from plumbing import cpu

T = TypeVar("T")
DB_UNAVAILABLE = (OperationalError, InterfaceError)

POSTGRES = connection.vendor == "postgresql"

_LIMIT_EXCEEDED_SQLSTATE_CLASS = "54"


class _Thread(threading.local):
    may_hold_connection = False  # Each step asks, and Django's own look-up of the connection is slow.


_thread = _Thread()
_threads = ThreadPoolExecutor(8, "database")
_bulk_threads = ThreadPoolExecutor(4, "bulk")
_shared_calls: dict[Hashable, asyncio.Task[Any]] = {}


def release_connection() -> None:
    """Give this thread's connection back to the pool, before a wait."""
    if not _thread.may_hold_connection:
        return
    wrapper = connections["default"]
    if wrapper.pool and not wrapper.in_atomic_block:  # type: ignore[attr-defined]
        _thread.may_hold_connection = False
        wrapper.close()


@contextmanager
def releasing_connection() -> Iterator[None]:
    """Release the thread's connection afterwards. Use it around ORM work in a long-lived thread."""
    try:
        yield
    finally:
        release_connection()


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Run ORM work from async code. The thread and its connection are released as soon as the work ends."""
    return await _run_on(_threads, function, *args)


async def in_shared_thread(function: Callable[..., T], *args: Hashable) -> T:
    """Like `in_thread`, but those who ask for the same call while it is under way share its result."""
    key = (asyncio.get_running_loop(), function, *args)
    if key not in _shared_calls:
        _shared_calls[key] = asyncio.create_task(in_thread(function, *args))
        _shared_calls[key].add_done_callback(lambda _: _shared_calls.pop(key))
    return await asyncio.shield(_shared_calls[key])


async def in_bulk_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `in_thread`, for work on large payloads, which other work must not queue behind."""
    return await _run_on(_bulk_threads, function, *args)


async def _run_on(threads: ThreadPoolExecutor, function: Callable[..., T], *args: Any) -> T:
    def work() -> T:
        cpu.begin_work()
        with releasing_connection():
            return function(*args)

    return await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, work)


def empty_write_ahead_log() -> None:
    """On SQLite, drop the old copies of pages that its log holds. A long reader makes this give up, not wait."""
    if POSTGRES or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        [usual_timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 2000")  # Writers wait for as long as this does.
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_timeout}")


def use_dedicated_connection() -> None:
    """Give this thread a connection of its own, outside the pool, tuned for the hot statements."""
    if not POSTGRES:
        return
    pooled_settings = connection.settings_dict
    options = {name: value for name, value in pooled_settings["OPTIONS"].items() if name != "pool"}
    wrapper_class = type(connections["default"])
    dedicated: Any = wrapper_class(pooled_settings | {"OPTIONS": options, "CONN_HEALTH_CHECKS": False})
    dedicated.is_dedicated = True
    connections["default"] = dedicated


def _raise_limits_as_data_errors(execute: Callable[..., Any], *statement: Any) -> Any:
    """Raise DataError for a value that exceeds one of PostgreSQL's limits.

    As an OperationalError it would be taken for an outage, and retried without end.
    """
    try:
        return execute(*statement)
    except OperationalError as error:
        sqlstate = getattr(error.__cause__, "sqlstate", None) or ""
        if sqlstate.startswith(_LIMIT_EXCEEDED_SQLSTATE_CLASS):
            raise DataError(*error.args) from error
        raise


@receiver(connection_created)
def _note_pooled_connection(connection: Any, **_: Any) -> None:
    if POSTGRES and connection.pool:
        _thread.may_hold_connection = True


@receiver(connection_created)
def _install_error_wrapper(connection: Any, **_: Any) -> None:
    if POSTGRES and _raise_limits_as_data_errors not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _raise_limits_as_data_errors)
