"""Threads that are reused while there is work and end when there is none.

Unlike an executor's, they are daemons: a recipe that never returns must not keep its process from exiting.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from plumbing import affinity, cpu, log_ids
from plumbing.database import release_connection

T = TypeVar("T")
Job = tuple[Callable[[], Any], Mapping[str, object], Future[Any]]
IDLE_SECONDS = 30

_idle: dict[SimpleQueue[Job], None] = {}  # the last to finish is the first to get more


def spawn(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    try:
        inbox, _ = _idle.popitem()
    except KeyError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="run", daemon=True).start()
    inbox.put((work, log_ids.current(), future))
    return future


def _serve(inbox: SimpleQueue[Job]) -> None:
    while True:
        try:
            _do(*inbox.get(timeout=IDLE_SECONDS))
            _idle[inbox] = None
        except Empty:
            if _idle.pop(inbox, "taken") is None:
                return


def _do(work: Callable[[], Any], ids: Mapping[str, object], future: Future[Any]) -> None:
    log_ids.begin(**ids)
    cpu.begin_work()
    affinity.share_core()
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
    finally:
        release_connection()
