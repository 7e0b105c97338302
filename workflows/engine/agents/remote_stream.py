"""How long an agent's stream is kept open.

A stream holds a thread, so it is given up for polling when the worker needs the room or is stopping. That is done
only if the agent can be asked for the task again.
"""

import math
import time
from collections.abc import Callable

from protocol.errors import CallError
from protocol.types import Message, text_of
from workflows.engine.effects import SideEffect

STREAM_SECONDS = 3  # a stream is always kept this long, and the task is looked at after a silence this long
LONGEST_PAUSE = 60  # between looks
LAST_WORDS_SECONDS = 1  # for the stream of a task that has settled to say so
# Some servers leave the stream open after a bare message. One that reads as unfinished may be a first chunk.
LONE_MESSAGE_SECONDS = 5
UNFINISHED_MESSAGE_SECONDS = 60


class StreamKeeper:
    def __init__(self, side_effect: SideEffect, has_settled: Callable[[], bool]) -> None:
        """`has_settled` fetches the task, and raises CallError if it cannot."""
        self._side_effect = side_effect
        self._has_settled = has_settled
        self._heard_at = time.time()
        self._attached_at: float | None = None
        self._look_at = 0.0
        self._end_at = math.inf
        self._can_poll: bool | None = None  # not known until it is tried
        self.may_make_room = True  # whether it may be given up for polling when the worker is crowded
        self.on_tick: Callable[[StreamKeeper], None] = lambda _: None  # called before each read of the socket

    @property
    def is_attached(self) -> bool:
        return self._attached_at is not None

    @property
    def has_hung_up(self) -> bool:
        return self._end_at <= time.time()

    def attach(self, *, may_poll: bool) -> None:
        """The task's id is known from here on."""
        self._attached_at = time.time()
        self._can_poll = None if may_poll else False

    def on_event(self, messages: list[Message]) -> None:
        """`messages` are the bare messages so far."""
        self._heard_at = time.time()
        self._end_at = math.inf
        if len(messages) == 1 and not self.is_attached:
            text = text_of(messages[0].parts)
            is_finished = not text or text.endswith((".", "!", "?"))
            self._end_at = self._heard_at + (LONE_MESSAGE_SECONDS if is_finished else UNFINISHED_MESSAGE_SECONDS)

    def deadline(self) -> float:
        """The socket asks this about once a second."""
        self.on_tick(self)
        if self._attached_at is None:
            return min(self._side_effect.deadline(), self._end_at)
        execution = self._side_effect.execution
        now = time.time()
        age = now - self._attached_at
        wants_out = execution.leaving or (self.may_make_room and age >= STREAM_SECONDS and execution.is_crowded())
        # A stream can die unnoticed, or never tell of the task's end.
        is_quiet = now - self._heard_at >= STREAM_SECONDS
        if self._can_poll is not False and now >= self._look_at and (is_quiet or (wants_out and not self._can_poll)):
            self._look_at = now + min(max(age / 4, STREAM_SECONDS), LONGEST_PAUSE)
            self._look()
        if wants_out and self._can_poll:
            return 0
        return min(self._side_effect.attempt.deadline(), self._end_at)

    def end_soon(self) -> None:
        """The task is known to have settled."""
        self._end_at = min(self._end_at, time.time() + LAST_WORDS_SECONDS)

    def _look(self) -> None:
        try:
            if self._has_settled():
                self.end_soon()
        except CallError as error:
            if not error.retryable:
                self._can_poll = False
        else:
            self._can_poll = True
