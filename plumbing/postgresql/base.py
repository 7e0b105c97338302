"""The module in which Django looks for a backend's DatabaseWrapper."""

from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, TypeVar

import psycopg
from django.db.backends.postgresql import base

from plumbing.postgresql.connections import Connection, fail_fast_if_unresponsive

T = TypeVar("T")
LARGEST_KEPT_PARAMS = 64 * 1024  # characters. An idle cursor holds the parameters that it last sent.
# This frees the rows that a frozen process has locked.
IDLE_TIMEOUT = "idle_in_transaction_session_timeout = '10s'"
# A prepared plan is kept as its table grows, so it must use the indexes even while the table is small.
# PostgreSQL's default compression takes longer for a large payload than all the rest of the call.
TUNE_SESSION = f"""
    SET {IDLE_TIMEOUT};
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SELECT set_config(name, 'lz4', false)
    FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    """The statement as the server takes it, with `$1` for the first parameter."""
    count = sql.replace("%%", "").count("%s")
    return sql % tuple(f"${number}" for number in range(1, count + 1))


class DatabaseWrapper(base.DatabaseWrapper):
    Database: Any = SimpleNamespace(**vars(psycopg) | {"connect": Connection.connect})
    is_dedicated = False  # see `plumbing.database.use_dedicated_connection`

    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        super().__init__(settings_dict, *args, **kwargs)
        if "pool" in settings_dict["OPTIONS"]:
            settings_dict["OPTIONS"]["pool"]["connection_class"] = Connection

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        fail_fast_if_unresponsive()
        return super().get_new_connection(conn_params)

    def init_connection_state(self) -> None:
        """Behind a pooler, settings and prepared statements would stay in a session that other clients get next."""
        super().init_connection_state()
        self._idle_cursors: dict[str, Any] = {}  # by statement
        if self.is_dedicated and not self.connection.is_behind_pooler:
            with self.wrap_database_errors:
                self.connection.execute(TUNE_SESSION)
            self.connection.prepare_threshold = 0

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)  # type: ignore[misc]
        if not autocommit and self.is_dedicated and self.connection.is_behind_pooler:
            with self.wrap_database_errors:
                self.connection.execute(f"SET LOCAL {IDLE_TIMEOUT}")

    def run_with_kept_cursor(self, sql: str, params: list[Any], read: Callable[[Any], T]) -> T:
        """Run a statement, and return what `read` takes from its cursor.

        Converting its placeholders and preparing a cursor cost more than a small statement, so each is done once.
        Each statement keeps its cursor as long as the connection lasts, so their number must be bounded.
        """
        self.ensure_connection()
        cursor = self._idle_cursors.pop(sql, None) or self._raw_cursor()
        cursor.execute(_numbered(sql), params)
        result = read(cursor)
        cursor.pgresult.clear()  # or the idle cursor would hold the rows
        if sum(len(param) for param in params if isinstance(param, str | bytes)) <= LARGEST_KEPT_PARAMS:
            self._idle_cursors[sql] = cursor
        return result

    def _raw_cursor(self) -> Any:
        cursor: Any = psycopg.RawCursor(self.connection)
        return self.make_cursor(cursor)

    def chunked_cursor(self) -> Any:
        """Behind a pooler, a server-side cursor can be used only within one transaction."""
        if self.get_autocommit() and self.connection.is_behind_pooler:
            return self.cursor()
        return super().chunked_cursor()
