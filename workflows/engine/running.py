"""Taking a leased run as far as it can go: to its end, or to a wait that needs no thread."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from audit import records
from audit.previews import masked, preview
from plumbing import memory
from plumbing.database import DB_UNAVAILABLE
from plumbing.text import storable
from protocol.a2a.answers import parts_of
from protocol.errors import CallError
from protocol.types import Artifact, Part, State, text_of
from workflows.engine import asking, compensation, flow, guarding, judging, mcp_sessions, notifying, streaming
from workflows.engine.agents.call import check_hops
from workflows.engine.attempts import Attempt, Interrupted, failure_of
from workflows.engine.checkpoints import Release
from workflows.engine.cleanup import clean_up
from workflows.engine.effects import NOT_KNOWN, OUTCOME_UNKNOWN
from workflows.engine.execution import Execution, Parked
from workflows.engine.frames import CALL_TIMEOUT, Frame, Sent, run_names
from workflows.engine.gateway import call as gateway
from workflows.engine.journal import LeaseLost
from workflows.engine.leases import StepRecord
from workflows.expressions import ExpressionError
from workflows.models import Kind
from workflows.runs import broken_undoing, caller_tokens, events
from workflows.runs.outcomes import Failure, Outcome, StepError, within_limits
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.step_state import StepState

logger = logging.getLogger(__name__)
MAX_CRASHES = 5
MAX_NAMED = 20


def advance(execution: Execution, *, load: bool) -> None:
    with suppress(LeaseLost), memory.charging(execution.reservation):
        try:
            result = attempt_run(execution, load=load)
        except Parked:
            execution.report_if_silent()
            _release(execution, execution.wake_at)
            execution.journal.save()
            execution.remember()
        else:
            _delete_caller_token(execution)
            _end(execution, result)
            execution.journal.save()
            mcp_sessions.end_all(execution)


def attempt_run(execution: Execution, *, load: bool = False) -> Outcome | Failure:
    root = Attempt(execution, StepRecord("", 1, "run", "running", StepState()))
    result = _result_of(execution, partial(_go_forward, root, load))
    if execution.open and not execution.is_undoing:
        clean_up(execution)
    if isinstance(result, Failure) and execution.is_unread:
        _hand_over_undoing(execution, result.message)
    elif isinstance(result, Failure) and compensation.is_needed(execution, result):
        problem = _result_of(execution, partial(compensation.run, root, result))
        if isinstance(problem, Failure):
            result = replace(result, message=f"{result.message} It could not all be undone: {problem.message}")
            _hand_over_undoing(execution, problem.message)
    if execution.open:
        clean_up(execution)
    return result


def _go_forward(root: Attempt, load: bool) -> Outcome | Failure:
    execution = root.execution
    # A run may be so large that reading it is what kills its workers.
    if load:
        execution.is_unread = True
        if execution.lease.crashes <= MAX_CRASHES:
            execution.load()
            execution.is_unread = False
    failure = compensation.failure_under_way(execution)
    if failure:
        return failure
    if execution.lease.crashes >= MAX_CRASHES:
        step = max(execution.open, key=len, default="")
        return Failure("worker_lost", f"{MAX_CRASHES} workers in a row died while they carried this run.", step=step)
    root.check()
    return _interpret(execution, root)


def _hand_over_undoing(execution: Execution, reason: str) -> None:
    if execution.lease.state != State.COMPLETED:
        with execution.journal.lock:
            execution.journal.edit().extras.append(partial(broken_undoing.hand_over, execution.lease.run_id, reason))


def _result_of(execution: Execution, work: Callable[[], Outcome | Failure]) -> Outcome | Failure:
    try:
        return work()
    except PayloadLost as error:
        return Failure("payload_lost", str(error))
    except Interrupted:
        return Failure("canceled", "It was canceled.", state=State.CANCELED)
    except (StepError, CallError, ExpressionError) as error:
        return failure_of(error)
    except Exception as error:
        if isinstance(error, DB_UNAVAILABLE):
            raise LeaseLost from error  # the next lease carries on from the last checkpoint
        logger.exception("Run %s met a fault in Dragoman", execution.lease.run_id)
        return Failure("internal_error", f"A fault in Dragoman ({type(error).__name__}). The worker's log has more.")


def _interpret(execution: Execution, root: Attempt) -> Outcome:
    lease = execution.lease
    message = execution.message
    hops = lease.options.trace.hops
    if lease.options.gateway:
        return gateway.run(root)
    check_hops(hops)  # Calls to models and APIs are not checked when sent, and they too can lead back here.
    if not lease.options.is_blocking:  # Otherwise the worker does this, should the run take long.
        execution.report_if_silent()
    judging.judge(root, execution.guard.requests, message, is_callers=True)
    if lease.options.skills:
        runnable, message = asking.choose(root, message, [*map(execution.runnable, lease.options.skills)], hops)
        if lease.name != runnable.name:
            with execution.journal.lock:
                lease.name = runnable.name
                execution.journal.edit().run["name"] = runnable.name
    else:
        runnable = execution.runnable(lease.name)
    given = asking.typed(root, message, runnable.input, hops, "_input")
    names = run_names(lease, message, given.files, execution.message.metadata)
    frame = Frame(runnable.name, names, hops, answering=True, sent=Sent(text_of(message.parts), given.files))
    body = partial(flow.call, runnable=runnable, value=given.output, outer=frame)
    if runnable.kind == Kind.RECIPE:
        result = root.do(runnable.name, "recipe", body, CALL_TIMEOUT)
    else:
        result = within_limits(body(root))
    return guarding.checked_result(root, result)


def _release(execution: Execution, wake_at: float | None) -> None:
    with execution.journal.lock:
        writes = execution.journal.edit()
        writes.release = Release(execution.signals_read, wake_at)
        # Reaching a wait clears a run of suspicion, unless it only waits to repeat the call that its worker died in.
        writes.clears_crashes |= not execution.died_sending


def _delete_caller_token(execution: Execution) -> None:
    if execution.lease.options.has_token:
        with execution.journal.lock:
            execution.journal.edit().extras.append(partial(caller_tokens.delete, execution.lease.run_id))


def _end(execution: Execution, result: Outcome | Failure) -> None:
    if execution.has_ended:  # a gateway's run ends with its agent's own status
        _release(execution, None)
        return
    state = result.state if isinstance(result, Failure) else State.COMPLETED
    request = None if records.keeps_exchange(execution.catalog.account, state) else ""
    if isinstance(result, Outcome):
        _complete(execution, result, request)
    else:
        _fail(execution, result, request)


def _complete(execution: Execution, result: Outcome, request: str | None) -> None:
    artifacts = _artifacts(execution, result)
    execution.journal.store_payloads(artifacts)
    already_sent = streaming.artifacts_sent(execution)
    entry = events.status_entry(State.COMPLETED)
    entry.picked = result.picked
    with execution.journal.lock:
        streaming.finish(execution, artifacts, already_sent)
        execution.set_status(entry, output_preview=preview(parts_of(artifacts)), request=request)
        _release(execution, None)


def _artifacts(execution: Execution, result: Outcome) -> list[Artifact]:
    """The result for the caller. The part that holds a typed output has the media type that the card announces."""
    artifacts = result.artifacts or [Artifact("", result.parts())]
    if result.artifacts and not parts_of(artifacts):
        return [Artifact("", [Part(text="")])]
    media_type = execution.runnable(execution.lease.name).skill.output_mode if execution.lease.namespace else ""
    data_parts = [part for part in parts_of(artifacts) if part.is_data]
    if media_type and (len(data_parts) == 1 or result.picked is not None):
        data_parts[result.picked or 0].media_type = media_type
    return [artifact for artifact in artifacts if artifact.parts]


def _fail(execution: Execution, failure: Failure, request: str | None) -> None:
    failure = replace(failure, message=execution.guard.replies.only_redacting().text(failure.message))
    logger.info("Run ended", extra={"state": failure.state, "error_code": "" if failure.public else failure.code})
    # Of any failure but a deliberate one, a caller learns only the kind and where to look.
    sentences = [f"The task failed: {failure.code}.", failure.explanation, f"Its run is {execution.lease.run_id}."]
    told = failure.message if failure.public else " ".join(filter(None, sentences))
    entry = events.status_entry(failure.state, told)
    reason = f"Step {failure.step}: {failure.message}" if failure.step else failure.message
    doubtful = [record for record in execution.records.values() if record.state.outcome_unknown]
    if any(record.kind != "model" for record in doubtful) and entry.status and entry.status.message:
        entry.status.message.metadata = {OUTCOME_UNKNOWN: True}
    with execution.journal.lock:
        if failure.code == "unknown_outcome" or failure.message.endswith(NOT_KNOWN):
            reason += _report_doubts(execution, doubtful, failure.step)
        error = masked(f"{failure.code}: {reason}")
        execution.set_status(entry, output_preview=masked(told), error=error, request=request)
        execution.journal.edit().run |= {
            "error_code": storable(failure.code, 200),
            "error_message": storable(reason, 4000),
        }
        notifying.alert_of_failure(execution, failure)
        _release(execution, None)


def _report_doubts(execution: Execution, doubtful: list[StepRecord], named: str) -> str:
    """Name the other sends of unknown fate. Resuming repeats only those that a run's failure has reported."""
    doubtful = [record for record in doubtful if not record.state.tolerated]
    for record in doubtful:
        record.state.reported = True
        execution.journal.put_step(record)
    others = sorted(record.path for record in doubtful if record.path != named)
    more = f" and {len(others) - MAX_NAMED} more" if len(others) > MAX_NAMED else ""
    return f" These calls may have taken effect too: {', '.join(others[:MAX_NAMED])}{more}." if others else ""
