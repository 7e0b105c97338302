"""Batching of database work. The items that arrive while one batch runs form the next batch."""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from django.db import connection

from plumbing import affinity
from plumbing.database import DB_UNAVAILABLE, use_dedicated_connection

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[list[Item]], Sequence[Result] | None]
LARGEST_BATCH = 256


class _Handover(Generic[Result]):
    """A result on its way to the one thread that waits for it. It is lighter than a Future, and each step takes one."""

    def __init__(self) -> None:
        self._outcome: Any = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def give(self, outcome: Result | Exception) -> None:
        self._outcome = outcome
        self._pending.release()

    def result(self) -> Result:
        self._pending.acquire()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


AnyFuture = Future[Any] | asyncio.Future[Any]
Waiter = AnyFuture | _Handover[Any]


class BatchExecutor:
    """Runs work in batches, on one thread that has its own database connection.

    A work function takes a list of items, and returns either one result for each item or None. It must be safe to
    repeat, because it runs again if the connection turns out to be dead. Canceling a future does not withdraw its
    item. Whatever the function does, every item gets a result or an exception, and the thread keeps running.
    """

    def __init__(self, name: str) -> None:
        self._queue: SimpleQueue[tuple[Work[Any, Any], Any, Waiter]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._start_once = threading.Lock()

    def submit(self, work: Work[Item, Result], item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        self._enqueue(work, item, future)
        return future

    def call(self, work: Work[Item, Result], item: Item) -> Result:
        """Submit an item, and wait for its result."""
        handover: _Handover[Result] = _Handover()
        affinity.return_to_core()
        self._enqueue(work, item, handover)
        return handover.result()

    def ask(self, work: Work[Item, Result], item: Item) -> asyncio.Future[Result]:
        """Like `submit`, for async code. The items from one turn of the event loop are queued together."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        loop.call_soon(self._enqueue, work, item, future)
        return future

    def flush(self, seconds: float) -> None:
        """Wait for what has been submitted, but no longer than this."""
        if self._thread.is_alive():
            wait([self.submit(lambda _: None, None)], seconds)

    def _enqueue(self, work: Work[Any, Any], item: Any, waiter: Waiter) -> None:
        self._queue.put((work, item, waiter))
        if self._start_once.acquire(blocking=False):
            self._thread.start()

    def _serve(self) -> None:
        use_dedicated_connection()
        while True:
            self._serve_batch()

    def _serve_batch(self) -> None:
        affinity.share_core()
        entries = [self._queue.get()]
        while len(entries) < LARGEST_BATCH and not self._queue.empty():
            entries.append(self._queue.get())
        batches = defaultdict(list)
        for work, item, waiter in entries:
            batches[work].append((item, waiter))
        for work, batch in batches.items():
            items = [item for item, _ in batch]
            waiters = [waiter for _, waiter in batch]
            _deliver(zip(waiters, _run_batch(work, items), strict=True))


def _run_batch(work: Work[Any, Any], items: list[Any], may_retry: bool = True) -> Sequence[Any]:
    """Return a result or an exception for each item."""
    try:
        results = work(items)
    except DB_UNAVAILABLE as error:
        connection.close()
        if may_retry:
            return _run_batch(work, items, may_retry=False)
        return [error] * len(items)
    except StopIteration as error:  # An asyncio future cannot hold this exception.
        return _fail_all(work, items, f"raised {error!r}")
    except Exception as error:
        if len(items) == 1:
            return [error]
        # Run each item alone, so that one bad item does not fail the others.
        return [_run_batch(work, [item])[0] for item in items]
    except BaseException as error:  # SystemExit, for example, would end the thread.
        return _fail_all(work, items, f"raised {error!r}")
    if results is None:
        return [None] * len(items)
    if not isinstance(results, Sequence) or len(results) != len(items):
        return _fail_all(work, items, f"did not give one result for each of its {len(items)} items")
    return results


def _fail_all(work: Work[Any, Any], items: list[Any], fault: str) -> list[RuntimeError]:
    """Fail every item of a faulty work function. The fault is logged, since some callers ignore their future."""
    message = f"The batch function {work!r} {fault}."
    logger.error(message)
    return [RuntimeError(message)] * len(items)


def _deliver(outcomes: Iterable[tuple[Waiter, Any]]) -> None:
    """Resolve the futures, waking each event loop only once."""
    by_loop = defaultdict(list)
    for waiter, outcome in outcomes:
        if isinstance(waiter, _Handover):
            waiter.give(outcome)
        elif isinstance(waiter, asyncio.Future):
            by_loop[waiter.get_loop()].append((waiter, outcome))
        else:
            _resolve_futures([(waiter, outcome)])
    for loop, loop_outcomes in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_resolve_futures, loop_outcomes)


def _resolve_futures(outcomes: Iterable[tuple[AnyFuture, Any]]) -> None:
    for waiter, outcome in outcomes:
        with suppress(InvalidStateError, asyncio.InvalidStateError):  # The caller has canceled the future.
            if isinstance(outcome, Exception):
                waiter.set_exception(outcome)
            else:
                waiter.set_result(outcome)


reader = BatchExecutor("reader")
writer = BatchExecutor("writer")
