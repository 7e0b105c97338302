"""Batching without waiting: whatever gathers while one batch runs is the next batch."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from django.db import connection

from accounts.database import DATABASE_AWAY, dedicate

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[list[Item]], Sequence[Result] | None]
LARGEST_BATCH = 256


class Lane:
    """One thread with its own connection. Work takes a list of items, and gives a result for each or none at all.

    Work must be safe to repeat: it is, when the connection turns out to be dead.
    """

    def __init__(self, name: str) -> None:
        self._queue: SimpleQueue[tuple[Work[Any, Any], Any, Future[Any]]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._unstarted = threading.Lock()

    def submit(self, work: Work[Item, Result], item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()  # a caller that goes away does not take its item back
        self._queue.put((work, item, future))
        if self._unstarted.acquire(blocking=False):
            self._thread.start()
        return future

    async def ask(self, work: Work[Item, Result], item: Item) -> Result:
        return await asyncio.wrap_future(self.submit(work, item))

    def _serve(self) -> None:
        dedicate()
        while True:
            self._serve_batch()

    def _serve_batch(self) -> None:
        entries = [self._queue.get()]
        while len(entries) < LARGEST_BATCH and not self._queue.empty():
            entries.append(self._queue.get())
        batches = defaultdict(list)
        for work, item, future in entries:
            batches[work].append((item, future))
        for work, batch in batches.items():
            self._run(work, batch)

    def _run(self, work: Work[Any, Any], batch: list[tuple[Any, Future[Any]]], again: bool = True) -> None:
        try:
            results = work([item for item, _ in batch])
        except Exception as error:
            away = isinstance(error, DATABASE_AWAY)
            if away:
                connection.close()
            if away and again:
                self._run(work, batch, again=False)
            elif away or len(batch) == 1:
                for _, future in batch:
                    future.set_exception(error)
            else:  # one bad item must not fail its neighbours
                for entry in batch:
                    self._run(work, [entry])
        else:
            for index, (_, future) in enumerate(batch):
                future.set_result(None if results is None else results[index])


reader = Lane("reader")
writer = Lane("writer")
