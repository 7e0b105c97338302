"""Sharing a process's one core among threads that compute for long.

Python gives each thread that wants it an equal turn, so twenty busy threads make a quick one twenty times slower, and
the threads that renew leases too. Here the busy threads take turns as if they were one.
"""

import math
import threading
import time

SLICE_SECONDS = 0.01  # of processor time that a thread uses before it queues
LONGEST_CHARGE = 0.2
MARGIN = 1.2  # slices are a little apart, so that they do not overlap and other threads have room
# Python makes a thread that wants the GIL wait 5 ms for it, and one small call wants it a hundred times.
PAUSE_EVERY_SECONDS = 0.001
PAUSE_SECONDS = 0.00002


class _Thread(threading.local):
    def __init__(self) -> None:
        self.slice_began = time.thread_time()
        self.pause_at = math.inf  # only a thread that has used up a slice pauses
        self.look_at = 0.0  # by `time.monotonic`. Neither a pause nor the end of the slice can come sooner


_thread = _Thread()
_next_in_line = threading.Lock()
_free_at = 0.0  # when the current slice ends


def begin_work() -> None:
    """The thread's earlier work does not count against what it does next."""
    _thread.slice_began = time.thread_time()
    _thread.pause_at = math.inf
    _thread.look_at = time.monotonic() + SLICE_SECONDS


def take_turn() -> None:
    """Call this often from long computations. It sleeps if the thread has had its slice and others are queued."""
    if time.monotonic() < _thread.look_at:  # Reading a thread's own clock is a system call.
        return
    now = time.thread_time()
    used = now - _thread.slice_began
    if used >= SLICE_SECONDS:
        _wait_for_slice(min(used, LONGEST_CHARGE))
        _thread.slice_began = now
        _thread.pause_at = now + PAUSE_EVERY_SECONDS
    elif now >= _thread.pause_at:
        time.sleep(PAUSE_SECONDS)
        _thread.pause_at = now + PAUSE_EVERY_SECONDS
    _thread.look_at = time.monotonic() + min(_thread.slice_began + SLICE_SECONDS, _thread.pause_at) - now


def _wait_for_slice(seconds: float) -> None:
    """A slice counts from when its thread wakes. By a fixed timetable, slices would pile up on a slow machine."""
    global _free_at
    with _next_in_line:
        time.sleep(max(0, _free_at - time.monotonic()))
        _free_at = time.monotonic() + seconds * MARGIN
