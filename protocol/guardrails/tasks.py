"""Screening an agent's task: as it is fetched, or event by event. Its parts and events keep their number and order."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from protocol.errors import CallError
from protocol.guardrails.screens import Screen, changed
from protocol.guardrails.streams import TextScreen
from protocol.types import SETTLED, Artifact, ArtifactUpdate, Event, Message, Part, StatusUpdate, Task

# A message like "Looking it up..." is a note, and no chunk. It need not wait for the next.
_SENTENCE = re.compile(r" \w*[^\W\d][.!?…]+\Z")
_MESSAGES = None  # the key of the text that an agent's messages add up to


def screen_error(screen: Screen, error: CallError) -> None:
    """An error may quote what the other side was sent, or what it holds."""
    if screen.is_active:
        screen = screen.only_redacting()
        error.message = screen.excerpt(error.message)
        error.args = (error.message,)
        if error.agent_error:
            given = error.agent_error
            error.agent_error = changed(given, message=screen.text(given.message), data=screen.value(given.data))


def screened_task(screen: Screen, task: Task) -> Task:
    """A task that is still working loses the ends of its texts where a value may be beginning."""
    if not screen.is_active:
        return task
    artifacts = task.artifacts
    messages = [*(task.history or ()), *filter(None, [task.status.message])]
    if task.status.state not in SETTLED:
        artifacts = artifacts and [_settled_artifact(screen, artifact) for artifact in artifacts]
        messages = _settled_messages(screen, messages)
    messages = _screened_messages(screen, messages)
    in_history = len(task.history or ())
    return replace(
        task,
        status=replace(task.status, message=messages[in_history] if len(messages) > in_history else None),
        artifacts=artifacts and [screen.artifact(artifact) for artifact in artifacts],
        history=task.history and messages[:in_history],
        metadata=screen.value(task.metadata),
    )


def _screened_messages(screen: Screen, messages: list[Message]) -> list[Message]:
    """Some agents send each chunk of an answer as a message."""
    results = []
    for _, group in groupby(messages, lambda message: message.role):
        adjacent = list(group)
        parts = iter(screen.parts([part for message in adjacent for part in message.parts]))
        for message in adjacent:
            own_parts = [next(parts) for _ in message.parts]
            results.append(replace(message, parts=own_parts, metadata=screen.value(message.metadata)))
    return results


def _settled_count(screen: Screen, texts: list[str]) -> tuple[int, int]:
    """How many of these chunks are settled as a whole, and how many characters of them all."""
    text = "".join(texts)
    matches = screen.finder.matches(text)
    length = screen.finder.settled_length(text, matches)
    count = len(texts)
    end = len(text)
    while end > length or (matches and matches[-1].end > end):
        if matches and matches[-1].start >= end:
            matches.pop()
        else:
            count -= 1
            end -= len(texts[count])
    return count, length


def _settled_artifact(screen: Screen, artifact: Artifact) -> Artifact:
    parts = artifact.parts
    if not parts or parts[-1].text is None:
        return artifact
    count, length = _settled_count(screen, [_text_of(part) for part in parts])
    if len(parts) == 1:  # Some servers join the chunks.
        return replace(artifact, parts=[replace(parts[0], text=_text_of(parts[0])[:length])])
    return replace(artifact, parts=parts[:count] or [replace(parts[0], text="")])


def _settled_messages(screen: Screen, messages: list[Message]) -> list[Message]:
    if not messages or messages[-1].role != "agent" or _is_note(messages[-1].parts):
        return messages
    texts = ["".join(map(_text_of, message.parts)) if message.role == "agent" else "" for message in messages]
    return messages[: _settled_count(screen, texts)[0]]


def _text_of(part: Part) -> str:
    return "\n" if part.text is None else part.text


def _is_note(parts: list[Part]) -> bool:
    return bool(parts) and _SENTENCE.search(_text_of(parts[-1])[-100:]) is not None


class _Held(NamedTuple):
    event: Event
    text: TextScreen | None  # that its parts belong to
    length: int


class EventScreen:
    """Holds each event of a stream back until its text is settled. The events that follow it wait too."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._texts: dict[str | None, TextScreen] = {}  # by the id of the artifact
        self._held: deque[_Held] = deque()

    def add(self, event: Event) -> Iterator[Event]:
        """The events that can be passed on now."""
        if isinstance(event, Task):
            if event.status.state not in SETTLED and (self._held or event.artifacts):
                # The stream may go on from the end of these texts, so they are chunks like any other.
                yield from self._add_unsettled(event)
                return
            yield from self.end()
            yield screened_task(self._screen, event)
        elif isinstance(event, StatusUpdate) and event.status.state in SETTLED:
            earlier = self._texts.get(_MESSAGES)
            if earlier and earlier.ends_in_a_value:  # or the answer's first word might be taken for more of it
                earlier.end()
            self._hold(event, _MESSAGES, is_last=True)
            yield from self.end()
        elif isinstance(event, ArtifactUpdate):
            if not event.append and event.artifact.id in self._texts:
                self._texts[event.artifact.id].end()
            if len(event.artifact.parts) > 1:  # These may be separate texts.
                event = replace(event, artifact=self._screen.artifact(event.artifact))
            self._hold(event, event.artifact.id, is_last=event.last_chunk)
        else:
            self._hold(event, _MESSAGES, is_last=_is_note(_parts_in(event)))
        yield from self._release()

    def _add_unsettled(self, task: Task) -> Iterator[Event]:
        self._held.append(_Held(screened_task(self._screen, replace(task, artifacts=None)), None, 0))
        yield from self._release()
        for artifact in task.artifacts or ():
            yield from self.add(ArtifactUpdate(artifact, task_id=task.id, context_id=task.context_id))

    def end(self) -> Iterator[Event]:
        """All that is held back, now that no more text can follow."""
        for text in self._texts.values():
            text.end()
        return self._release()

    def _hold(self, event: Event, key: str | None, *, is_last: bool) -> None:
        if key not in self._texts:
            self._texts[key] = TextScreen(self._screen)
        text = self._texts[key]
        chunks = [_text_of(part) for part in _parts_in(event)]
        text.add("".join(chunks))
        if is_last:
            text.end()
        self._held.append(_Held(event, text, sum(map(len, chunks))))

    def _release(self) -> Iterator[Event]:
        while self._held:
            event, text, length = self._held[0]
            if text and text.ready < length:
                return
            self._held.popleft()
            yield self._screened(event, text) if text else event

    def _screened(self, event: Event, text: TextScreen) -> Event:
        screen = self._screen
        parts = []
        for part in _parts_in(event):
            taken = text.take(_text_of(part))
            if not isinstance(event, ArtifactUpdate):  # A message may be a text of its own, with a value at its edge.
                taken = screen.text(taken)
            parts.append(screen.beside_text(part if part.text is None else replace(part, text=taken)))
        metadata = screen.value(event.metadata)
        if isinstance(event, ArtifactUpdate):
            return replace(event, artifact=replace(screen.beside_parts(event.artifact), parts=parts), metadata=metadata)
        if isinstance(event, Message):
            return replace(event, parts=parts, metadata=metadata)
        message = event.status.message
        message = message and replace(message, parts=parts, metadata=screen.value(message.metadata))
        return replace(event, status=replace(event.status, message=message), metadata=metadata)


def _parts_in(event: Event) -> list[Part]:
    if isinstance(event, ArtifactUpdate):
        return event.artifact.parts
    message = event if isinstance(event, Message) else event.status.message
    return message.parts if message else []
