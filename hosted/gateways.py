"""What a gateway's agent has said in its task, and canceling a task whether or not it is a gateway's."""

from itertools import takewhile

from accounts.scope import scope
from hosted import following, submission
from hosted.calls import Call
from plumbing.database import in_thread
from plumbing.errors import Conflict
from protocol.errors import AgentError, Code, ProtocolError, RelayedError
from workflows.runs import actions
from workflows.runs.events import Entry
from workflows.runs.reading import EventLog, EventQuery, read_event_log, watching

CANCEL_SECONDS = 15


def last_turn(event_log: EventLog) -> list[Entry]:
    """The entries since the caller's last message."""
    return list(takewhile(lambda entry: entry.message is None, reversed(event_log.entries)))[::-1]


def is_about_a_task(entry: Entry) -> bool:
    """Whether the entry shows that the agent keeps a task."""
    return bool(entry.relayed and (entry.status or entry.artifact))


def send_error(entry: Entry) -> AgentError | None:
    """The error with which the agent answered the caller's message."""
    return entry.relayed.error if entry.relayed and not entry.relayed.answers_cancel else None


def _answers_cancel(entry: Entry) -> bool:
    return bool(entry.relayed and entry.relayed.answers_cancel)


async def cancel(call: Call, event_log: EventLog) -> EventLog:
    """Cancel a task, and return it. Where an agent behind a gateway has the task, that agent decides."""
    run_id = event_log.run_id
    if call.origin.token:  # The run may need it to cancel its remote tasks.
        await in_thread(submission.renew_token, call.principal, event_log, call.origin)
    try:
        with scope(call.account.pk), watching(run_id, event_log.last) as watch:
            if not any(map(is_about_a_task, event_log.entries)):
                await in_thread(actions.stop_run, run_id)
                return await read_event_log(EventQuery(run_id))
            asked_in = await in_thread(actions.ask_to_cancel, run_id)
            news = await following.until(call, EventLog(run_id, asked_in), watch, _answers_cancel, CANCEL_SECONDS)
    except Conflict as error:
        raise ProtocolError(Code.TASK_NOT_CANCELABLE, str(error)) from None
    for entry in filter(_answers_cancel, news.entries):
        if entry.relayed and entry.relayed.error:
            raise RelayedError(entry.relayed.error)
    return await read_event_log(EventQuery(run_id))
