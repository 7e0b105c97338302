"""Admitting work by the bytes that it has in memory, so that large payloads wait their turn.

Small work never waits. Nor does an owner that has less than an equal share, so one account cannot shut out another.
Each owner's oldest work may always grow, so work that grows while it runs cannot deadlock.
"""

import asyncio
import gc
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar

from django.conf import settings

SMALL = 256 * 1024  # bytes
# If nothing has moved for this long, one more is let in: the work that holds the budget may be waiting for it.
STALL_SECONDS = 30
LOOK_SECONDS = 0.25


class Budget:
    """BYTES_IN_FLIGHT, shared by reservations."""

    def __init__(self, collect_after: int = 1) -> None:
        """It collects garbage each time that `collect_after` whole budgets have been freed."""
        self._collect_after = collect_after
        self._held: dict[Reservation, int] = {}  # oldest first
        self._waiting: dict[Reservation, Future[None]] = {}  # likewise
        self._moved_at: dict[object, float] = {}  # for each owner, when its work was last admitted or began to queue
        self._freed = 0  # bytes, since the last collection
        self._lock = threading.Lock()

    @property
    def is_wanted(self) -> bool:
        return bool(self._waiting)

    def request(self, reservation: "Reservation") -> Future[None]:
        """Done once the reservation's whole size is granted."""
        with self._lock:
            if all(waiting.owner != reservation.owner for waiting in self._waiting):
                self._moved_at[reservation.owner] = time.monotonic()
            granted = self._waiting.setdefault(reservation, Future())
        self.admit()
        return granted

    def release(self, reservation: "Reservation") -> None:
        with self._lock:
            self._freed += self._held.pop(reservation, 0)
            granted = self._waiting.pop(reservation, None)
            must_collect = self._freed > self._collect_after * settings.BYTES_IN_FLIGHT
            if must_collect:
                self._freed = 0
        if granted:
            granted.set_result(None)
        if must_collect:  # the collector counts objects, not bytes, so it would leave large payloads in their cycles
            gc.collect()
        self.admit()

    def take(self, reservation: "Reservation") -> None:
        """Count a reservation's whole size, whether or not there is room."""
        with self._lock:
            self._held[reservation] = reservation.size

    def admit(self) -> None:
        admitted = []
        with self._lock:
            owners = {reservation.owner for reservation in (*self._held, *self._waiting)}
            passed_over: set[object] = set()  # the owners of the work that stays in the queue
            for reservation in list(self._waiting):
                if self._may_go(reservation, passed_over, settings.BYTES_IN_FLIGHT // len(owners)):
                    self._held[reservation] = reservation.size
                    self._moved_at[reservation.owner] = time.monotonic()
                    admitted.append(self._waiting.pop(reservation))
                else:
                    passed_over.add(reservation.owner)
        for granted in admitted:
            granted.set_result(None)

    def _may_go(self, reservation: "Reservation", passed_over: set[object], share: int) -> bool:
        owner = reservation.owner
        owners_work = [held for held in self._held if held.owner == owner]
        if not owners_work or owners_work[0] is reservation:
            return True
        if time.monotonic() - self._moved_at[owner] > STALL_SECONDS:
            return True
        growth = reservation.size - self._held.get(reservation, 0)
        owners_total = sum(self._held[held] for held in owners_work) + growth
        if owner not in passed_over and owners_total <= share:
            return True
        total = sum(self._held.values()) + growth
        if reservation in self._held:  # finishing it frees more memory than starting another would
            return total <= 2 * settings.BYTES_IN_FLIGHT
        return not passed_over and total <= settings.BYTES_IN_FLIGHT


class Reservation:
    """The bytes of one request or run."""

    def __init__(self, budget: Budget, owner: object = None, must_stop: Callable[[], bool] = bool) -> None:
        """A thread stops waiting for its turn when `must_stop()` holds."""
        self.budget = budget
        self.owner = owner
        self.size = 0
        self._must_stop = must_stop

    @property
    def is_large(self) -> bool:
        return self.size > SMALL

    def grow(self, size: int) -> None:
        self.size += size
        if size and self.is_large:
            granted = self.budget.request(self)
            while wait([granted], LOOK_SECONDS).not_done and not self._must_stop():
                self.budget.admit()

    def grow_at_once(self, size: int) -> None:
        """For work that must not be held up. Other work then waits the longer."""
        self.size += size
        if self.is_large:
            self.budget.take(self)

    async def grow_async(self, size: int) -> None:
        self.size += size
        if size and self.is_large:
            granted = self.budget.request(self)
            while not granted.done():
                await asyncio.wait([asyncio.wrap_future(granted)], timeout=STALL_SECONDS / 4)
                self.budget.admit()

    def release(self) -> None:
        if self.is_large:
            self.budget.release(self)
        self.size = 0

    def close(self) -> None:
        """Release it for good, and drop `must_stop`, which may refer to its holder."""
        self.release()
        self._must_stop = lambda: True


# They are separate because, on the embedded default, a request waits for a run in the same process.
requests = Budget(collect_after=8)  # a request frees its own payloads
runs = Budget()

_current: ContextVar[Reservation | None] = ContextVar("reservation", default=None)


@contextmanager
def charging(reservation: Reservation) -> Iterator[None]:
    """Make this the reservation of the thread or asyncio task."""
    token = _current.set(reservation)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Reservation:
    """Outside a request or a run, nothing is shared and so nothing waits."""
    return _current.get() or Reservation(Budget())
