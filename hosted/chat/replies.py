"""What a task says in answer to one chat message, whole or as a stream."""

import time
from contextlib import suppress
from itertools import takewhile

from django.conf import settings
from msgspec.structs import replace

from hosted.chat import turns
from hosted.chat.transcripts import Transcript
from hosted.following import StreamWriter, Update
from hosted.models import ChatTurn
from plumbing.database import DB_UNAVAILABLE, in_thread
from protocol.a2a import answers
from protocol.a2a.questions import Question, questions_in
from protocol.chat.replies import PARAGRAPH, Completion, TaskFailed, content_of, error_body, text_in
from protocol.errors import Code, ProtocolError
from protocol.event_stream import write_event
from protocol.task_builder import TaskBuilder
from protocol.types import INTERRUPTED, SETTLED, Part, State, Status, StatusUpdate, Task, text_of
from workflows.runs import events
from workflows.runs.reading import EventLog

Outcome = ChatTurn.Outcome
NOT_FINISHED = "This has not finished yet. Send any message to wait for the result."
MAX_PROGRESS_CHARACTERS = 2000


class Reply:
    """A task from one of its caller's messages until the next."""

    def __init__(self, event_log: EventLog, message_id: str) -> None:
        self.message_id = message_id
        self.is_gateway = event_log.is_gateway
        entries = event_log.entries
        # Of a large task that has not settled, only the last status may have been kept.
        places = (index for index, entry in enumerate(entries) if entry.sent and entry.sent.id == message_id)
        until_message = entries[: next(places, -1) + 1]
        # A held answer starts no turn of the agent's, so the reply to it is the next question of the same turn.
        start = max((index + 1 for index, entry in enumerate(until_message) if entry.message), default=0)
        self._answered = {entry.held_answer.index for entry in until_message[start:] if entry.held_answer}
        before = events.task_of(entries[:start], event_log.task_id, event_log.context_id)
        self._seen = answers.artifact_fingerprints(before)
        self._builder = TaskBuilder(replace(before, status=Status(State.WORKING), history=[]))
        own = takewhile(lambda entry: entry.message is None, entries[start:])
        for change in events.changes(own, event_log.task_id, event_log.context_id):
            self._builder.add(change)

    @property
    def task(self) -> Task:
        task = self._builder.task
        assert task
        return task

    def add(self, update: Update) -> None:
        self._builder.add(update)

    def new_parts(self) -> list[Part]:
        return answers.parts_of(answers.new_artifacts(self.task, self._seen))

    def _question(self) -> Question:
        """Questions that an agent asks at once are put one at a time, so that each gets its own answer."""
        if not self.is_gateway:
            return Question(answers.final_message_parts(self.task))
        asked = questions_in(self.task, self._seen)
        return next((question for index, question in enumerate(asked) if index not in self._answered), asked[0])

    def result(self, wants_json: bool) -> tuple[str, str]:
        """The turn's outcome, and the reply's content or the reason for its failure."""
        task = self.task
        state = task.status.state
        if state == State.COMPLETED:
            return Outcome.ANSWERED, content_of(self._answer(), wants_json=wants_json)
        if state in INTERRUPTED:
            parts = answers.content_parts(self._question().parts)
            # A draft that the question is about comes first, as it does in a stream.
            draft = self.new_parts()
            parts.sort(key=lambda part: part not in draft)
            return Outcome.ASKED, content_of(parts) or "More is needed."
        said = text_of(task.status.message.parts) if task.status.message else ""
        if state in SETTLED:
            return Outcome.FAILED, said or f"The task is {state}."
        return Outcome.PENDING, f"{said[:MAX_PROGRESS_CHARACTERS]} {NOT_FINISHED}".strip()

    def _answer(self) -> list[Part]:
        """The task's answer, without what was shown beside an earlier question."""
        artifacts = answers.answer_artifacts(self.task, self._seen)
        unseen = answers.new_artifacts(replace(self.task, artifacts=artifacts), self._seen)
        return answers.parts_of(unseen or artifacts)


def finish_reason_of(outcome: str) -> str:
    """`length` tells a program that the content is not the answer yet."""
    return "length" if outcome == Outcome.PENDING else "stop"


class ChatStream(StreamWriter):
    """Text is sent as it comes, and progress as reasoning, which chat windows show apart from the answer."""

    def __init__(self, completion: Completion, reply: Reply, turn: ChatTurn, transcript: Transcript) -> None:
        self.completion = completion
        self.reply = reply
        self.turn = turn
        self.transcript = transcript
        self._wants_json = transcript.request.wants_json
        self._sent: list[str] = []
        self._current = ""  # the end of what was sent, since the text was last replaced
        self._progress = ""
        self._restart_wait()

    def first_frames(self, event_log: EventLog, is_over: bool) -> bytes:
        return self.completion.opening() + self._progress_frames(self.reply.task.status) + self._text_frames()

    def frames(self, updates: list[Update]) -> bytes:
        frames = []
        for update in updates:
            self.reply.add(update)
            if isinstance(update, StatusUpdate):
                frames.append(self._progress_frames(update.status))
        if updates:
            frames.append(self._text_frames())
        return b"".join(frames)

    async def last_frames(self) -> bytes:
        outcome, content = self.reply.result(self._wants_json)
        if outcome == Outcome.FAILED:
            frames = self.error_frame(TaskFailed(self.reply.task.status.state, content))
        else:
            frames = self._catch_up(content) + self.completion.ending(finish_reason_of(outcome))
        with suppress(*DB_UNAVAILABLE):
            sent = "".join(self._sent)
            await in_thread(turns.deliver, self.turn, self.transcript, outcome, self.reply.message_id, sent)
            return frames
        raise ProtocolError(Code.UNAVAILABLE, "The service is briefly unavailable. Send the same request again.")

    def error_frame(self, error: ProtocolError) -> bytes:
        return write_event(error_body(error))

    def _progress_frames(self, status: Status) -> bytes:
        text = text_of(status.message.parts) if status.message and status.state not in SETTLED else ""
        if not text or text == self._progress or self._sent:
            return b""
        self._progress = text
        return self.completion.chunks(f"{text}\n", "reasoning_content")

    def _text_frames(self) -> bytes:
        if self._wants_json or self.reply.task.status.state in SETTLED:
            return b""
        text = text_in(self.reply.new_parts())
        # A step that is tried again often starts with the same words.
        return b"" if self._current.startswith(text) else self._catch_up(text)

    def _catch_up(self, text: str) -> bytes:
        """Send what the client lacks of a text. Nothing can be taken back, so a replacement is a new paragraph."""
        more = text[len(self._current) :] if text.startswith(self._current) else PARAGRAPH + text
        self._current = text
        self._sent.append(more)
        self._restart_wait()
        return self.completion.chunks(more)

    def _restart_wait(self) -> None:
        self.deadline = time.monotonic() + settings.CHAT_WAIT_SECONDS
