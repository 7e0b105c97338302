"""The parts of the run page that change as the run goes on."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.db.models import Q
from django.http import JsonResponse
from django.template.loader import render_to_string

from accounts.roles import Right
from audit.models import Invocation
from audit.usage import reports
from dragoman.admin.requests import AdminRequest, actor_context, cleaned_query
from dragoman.admin.runs import payloads
from dragoman.admin.runs.progress import STATES_BY_URGENCY, Node, RunProgress
from dragoman.admin.runs.timeline import format_duration, timeline
from dragoman.admin.runs.undoing import cancel_warning
from protocol.types import State
from registry.channels import outbox
from workflows.models import Definition, InboxItem, Run, Step
from workflows.runs.step_queries import canceled_and_being_undone
from workflows.runs.step_state import StepState, state_of
from workflows.runs.undo_paths import FAILURE, UNDO, is_compensation

MAX_LISTED = 20
ITERATIONS_PER_PAGE = 100


def change_mark(run: Run) -> dict[str, Any]:
    """A `mark` that changes with every write to the run, and whether no more writes will come."""
    return {"mark": f"{run.commits}.{run.signals}.{run.last_event}", "is_over": is_over(run)}


def is_over(run: Run) -> bool:
    if run.ended_at is None or run.due_at is not None:
        return False
    if run.state != State.CANCELED:
        return True
    # A commit since the run was read may have ended its undoing, and the page must still get that commit.
    return Run.objects.filter(~canceled_and_being_undone(), pk=run.pk, commits=run.commits).exists()


def poll_response(request: AdminRequest, run: Run, describe: Callable[[], dict[str, Any]]) -> JsonResponse:
    """Answer a page's poll at once. `describe` is called only if the run has changed since `?mark=`."""
    reply = change_mark(run)
    if request.GET.get("mark") != reply["mark"]:
        reply |= describe()
    return JsonResponse(reply)


def render_fragment(request: AdminRequest, template: str, **context: Any) -> str:
    return render_to_string(f"dragoman/{template}.html", context | actor_context(request.actor))


def open_items(run: Run) -> list[InboxItem]:
    waiting = run.inbox.filter(state=InboxItem.State.OPEN).only("run", "kind", "asker", "step")
    return list(waiting.order_by("created_at")[:5])


def snapshot(request: AdminRequest, run: Run) -> dict[str, Any]:
    """The diagram, the open question and the HTML of each panel, for the step that `?step=` names."""
    query = cleaned_query(payloads.PayloadQuery(request.GET))
    progress = RunProgress(run, query.get("step", ""))
    node = progress.selected
    may_read = request.actor.can(Right.READ_PAYLOADS)
    # A run with a namespace came through a hosted agent, so only its caller can answer.
    may_answer = run.state == "input-required" and not run.namespace and request.actor.can(Right.RUN)
    # A gateway's step stores no input or output, since those are the run's own messages.
    shows_dialogue = node is None or bool(progress.gateway and node.step)
    dialogue = payloads.Dialogue(run) if may_read and (may_answer or shows_dialogue) else None

    def render(template: str, **context: Any) -> str:
        return render_fragment(request, f"runs/{template}", run=run, progress=progress, **context)

    if node:
        sent = outbox.visible_to(request.actor).filter(run_id=run.pk, step=node.path).order_by("created_at")
        context = _step_context(progress, node, may_read)
        if dialogue and shows_dialogue:
            context["payloads"] = dialogue.payloads
        detail = render("step", outbox=sent[:MAX_LISTED], **context)
    else:
        detail = render("whole", payloads=dialogue and dialogue.payloads)
    return {
        "diagram": progress.diagram(),
        "question": dialogue.question if dialogue and may_answer else None,
        "panels": {
            "summary": render("summary", **_summary_context(progress)),
            "trail": render("trail"),
            "detail": detail,
            "timeline": render("timeline", rows=timeline(progress), selected=node),
        },
    }


def _summary_context(progress: RunProgress) -> dict[str, Any]:
    run = progress.run
    failed_step = run.error_message.removeprefix("Step ").partition(": ")[0]
    # A run keeps its state while its failure is dealt with, and so has no error of its own yet.
    failure = Step.objects.filter(run=run, path=FAILURE).only("error").first()
    pending_error = failure.error if failure and not run.ended_at else None
    undos = list(progress.undos.items())
    return {
        "pending_error": pending_error,
        "is_being_undone": any(undo.is_under_way for _, undo in undos),
        "undos": sorted(undos, key=lambda pair: not pair[1].is_under_way)[:MAX_LISTED],
        "unlisted_undos": max(len(undos) - MAX_LISTED, 0),
        "cancel_warning": "" if run.ended_at else cancel_warning(run, progress.top, pending_error is not None),
        "took": format_duration(run.created_at, run.ended_at),
        "usage": reports.of_run(run.pk),
        "waiting": open_items(run),
        "definition": Definition.objects.filter(name=run.name).only("kind").first(),
        "resumed_as": Run.objects.filter(context_id=run.context_id, resumed_from=run.pk).first(),
        "failed_step": failed_step if failed_step in progress.states else "",
    }


def _step_context(progress: RunProgress, node: Node, may_read: bool) -> dict[str, Any]:
    run = progress.run
    status = progress.states.get(node.path)
    stored_attempts = Step.objects.filter(run=run, path=node.path).order_by("-attempt")
    attempts = list(stored_attempts.defer("input", "outcome"))
    latest = attempts[0] if attempts else None
    latest_with_payloads = stored_attempts.first() if may_read else None
    has_stopped = is_over(run) if is_compensation(node.path) else run.ended_at is not None
    step_state = state_of(latest.memo if latest else {})
    calls = Invocation.objects.filter(run_id=run.pk, step=node.path).order_by("-started_at")
    items = run.inbox.filter(Q(step=node.path) | Q(step__startswith=f"{node.path}/{UNDO}/")).order_by("-created_at")
    child_paths = progress.steps_inside(node)[:ITERATIONS_PER_PAGE]
    return {
        "node": node,
        "state": status,
        "undo": progress.undos.get(node.path),
        "attempts": [(attempt, format_duration(attempt.started_at, attempt.ended_at)) for attempt in attempts],
        "latest": latest,
        "fallback": step_state.fallback,
        "is_queued": step_state.is_queued,
        "waits_for_budget": status == "waiting" and step_state.budget_wait_began,
        "is_tolerated": step_state.tolerated,
        "wakes_at": None if has_stopped else _wake_time(step_state, status),
        "payloads": payloads.step_payloads(run, latest_with_payloads) if latest_with_payloads else [],
        "calls": calls.defer("request", "response")[:MAX_LISTED],
        "items": items.defer("message", "schema", "answer")[:MAX_LISTED],
        "can_enter": node.sub_workflow and attempts and node not in progress.trail,
        "children": [(Node(path, 0), progress.states[path]) for path in child_paths],
        "loop": _loop_context(node, step_state.item_count) if node.iterations else None,
    }


def _wake_time(step_state: StepState, status: str | None) -> datetime | None:
    """When the step is tried again, or when its timer ends."""
    timestamp = step_state.retry_at
    if not timestamp and status == "waiting":
        timestamp = step_state.wake_at
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def _loop_context(node: Node, item_count: int | None) -> dict[str, Any]:
    """The page of iterations that holds the selected one, and the notable ones on other pages."""
    first = node.iteration - node.iteration % ITERATIONS_PER_PAGE
    page = range(first, first + ITERATIONS_PER_PAGE)
    counts = Counter(node.iterations.values())
    failed_or_waiting = [
        (index, state)
        for index, state in node.iterations.items()
        if state in ("failed", "waiting", "undoing") and index not in page
    ]
    return {
        "counts": [(state, counts[state]) for state in STATES_BY_URGENCY if counts[state]],
        "unstarted": item_count and item_count - len(node.iterations),
        "page": [(index, node.iterations[index]) for index in page if index in node.iterations],
        "failed_or_waiting": failed_or_waiting[:MAX_LISTED],
        "last": max(node.iterations),
        "earlier": page.start - 1 if page.start else None,
        "later": page.stop if page.stop in node.iterations else None,
    }
