"""Keeping a caller company while its task runs: a reply that waits, or a stream."""

import asyncio
from collections.abc import AsyncIterator, Container

from accounts.database import DATABASE_AWAY
from hosted.calls import Call
from hosted.tasks import shortened
from protocol.server import KEEP_ALIVE
from protocol.types import SETTLED, Dialect, Event, Message, State, StatusUpdate
from workflows import events
from workflows.events import Entry
from workflows.reading import Story, Watch, closing, watching

KEEP_ALIVE_SECONDS = 15


def state_of(entries: list[Entry]) -> State:
    return next(entry.status.state for entry in reversed(entries) if entry.status)


async def _news(watch: Watch, seconds: float) -> list[Entry]:
    """Nothing, if the time passes first. A database that is away is waited for, since the task is safe in it."""
    if not await watch.wait(seconds):
        return []
    try:
        return (await watch.read()).entries
    except DATABASE_AWAY:
        await asyncio.sleep(1)
        watch.nudged.set()
        return []


async def until_settled(story: Story, watch: Watch) -> None:
    """Add to the story until the task ends or asks something."""
    while state_of(story.entries) not in SETTLED and not closing.is_set():
        story.entries += await _news(watch, 60)


async def stream(
    call: Call, story: Story, at_rest: Container[State], history_length: int | None = None
) -> AsyncIterator[bytes]:
    """The task as it stands, then, unless its state is one of `at_rest`, each change until it next settles."""
    exchange, task = call.exchange, shortened(story.task(), history_length)
    state = task.status.state
    over = state in at_rest
    first: list[Event] = [task]
    if over and exchange.dialect == Dialect.V03:
        first.append(StatusUpdate(task.status, task.id, task.context_id))  # its clients look for `final`
    sent = [exchange.events(first)]
    task_id, context_id, cursor, run_id = story.task_id, story.context_id, story.last, story.run_id
    del story, task, first  # thousands of streams may be open
    yield sent[0]
    with watching(run_id, cursor) as watch:
        watch.nudged.set()
        while not over and not closing.is_set():
            quiet = not watch.nudged.is_set()
            updates: list[Event] = []
            for change in events.changes(await _news(watch, KEEP_ALIVE_SECONDS), task_id, context_id):
                if not over and not isinstance(change, Message):
                    updates.append(change)
                    state = change.status.state if isinstance(change, StatusUpdate) else State.WORKING
                    over = state in SETTLED
            if updates:
                frames = exchange.events(updates)
                if call.keeps_reply(State.FAILED):
                    sent.append(frames)
                if over and call.keeps_reply(state):
                    await call.keep_reply(b"".join(sent))
                yield frames
            elif quiet:
                yield KEEP_ALIVE
