"""What a task is asking its caller. The agent behind a gateway may ask several questions at once."""

from itertools import takewhile

from protocol.a2a.answers import artifact_fingerprints
from protocol.a2a.questions import Question, questions_in
from protocol.types import INTERRUPTED, Status
from workflows.runs import events
from workflows.runs.events import HeldAnswer
from workflows.runs.reading import EventLog


def rounds_of(event_log: EventLog) -> dict[int, Status]:
    """Each status with which the task has stopped to ask, by its place among the entries."""
    entries = enumerate(event_log.entries)
    return {place: entry.status for place, entry in entries if entry.status and entry.status.state in INTERRUPTED}


def held_answers(event_log: EventLog) -> list[HeldAnswer]:
    """The answers since the task's last status."""
    newest_first = takewhile(lambda entry: entry.status is None, reversed(event_log.entries))
    return [entry.held_answer for entry in newest_first if entry.held_answer]


def open_questions(event_log: EventLog) -> dict[int, Question]:
    """The questions that have no answer yet, by their index among those that were asked together."""
    status = next(entry.status for entry in reversed(event_log.entries) if entry.status)
    if status.state not in INTERRUPTED:
        return {}
    if not event_log.is_gateway:
        return {0: Question(status.message.parts if status.message else [])}
    places = list(rounds_of(event_log))
    earlier = event_log.entries[: places[-2] + 1] if len(places) > 1 else []
    seen = artifact_fingerprints(events.task_of(earlier, event_log.task_id, event_log.context_id))
    asked = questions_in(event_log.task(), seen)
    answered = {answer.index for answer in held_answers(event_log)}
    return {index: question for index, question in enumerate(asked) if index not in answered}
