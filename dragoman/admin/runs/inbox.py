"""The inbox, where members decide approvals and answer questions."""

from dataclasses import replace
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpResponseBase, JsonResponse
from django.shortcuts import redirect
from django.utils import timezone

from accounts.roles import Actor, Right
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.requests import AdminRequest, cleaned_query
from dragoman.admin.runs.composer import message_from
from dragoman.admin.runs.payloads import (
    Dialogue,
    Payload,
    PayloadQuery,
    download,
    item_attachments,
    step_payloads,
)
from dragoman.admin.runs.progress import RunProgress
from dragoman.admin.site import site
from dragoman.pagination import paginate
from workflows.models import InboxItem, Step
from workflows.runs import inbox
from workflows.runs.outcomes import Outcome
from workflows.runs.undo_paths import is_compensation
from workflows.steps.agent import AgentStep


def is_waiting() -> Q:
    """Matches open items, except those past their expiry that no worker has closed yet."""
    return Q(state=InboxItem.State.OPEN) & ~Q(expires_at__lte=timezone.now())


def item_context(actor: Actor, item: InboxItem) -> dict[str, Any]:
    """An item with what this actor may do with it."""
    has_right_to_decide = actor.can(inbox.right_for(item))
    state = item.state
    if state == InboxItem.State.OPEN and item.expires_at and item.expires_at <= timezone.now():
        state = InboxItem.State.EXPIRED
    return {
        "item": item,
        "state": state,
        # The message is a payload, but it was written for whoever may decide the item.
        "may_read": has_right_to_decide or actor.can(Right.READ_PAYLOADS),
        "may_decide": inbox.may_decide(actor, item) and state == InboxItem.State.OPEN,
    }


def _related_inputs(item: InboxItem) -> list[Payload]:
    """The run's input, and the agent's input if the item came from an agent step."""
    run_input = Dialogue(item.run, with_output=False).payloads[0]
    inputs = [replace(run_input, title="The run's input")]
    parent_path = item.step.rpartition("/")[0]
    attempts = Step.objects.filter(run=item.run, path=parent_path, kind=AgentStep.key)
    agent_step = attempts.filter(input__isnull=False).order_by("attempt").last()
    if agent_step:
        payloads = step_payloads(item.run, agent_step)
        inputs += [replace(payload, title="The agent's input") for payload in payloads[:1]]
    return inputs


@admin.register(InboxItem, site=site)
class InboxAdmin(TenantAdmin):
    def get_queryset(self, request: AdminRequest) -> QuerySet[InboxItem]:
        return InboxItem.objects.select_related("run")

    def changelist_view(self, request: AdminRequest, extra_context: Any = None) -> HttpResponseBase:
        closed = request.GET.get("state") == "closed"
        matching = self.get_queryset(request).filter(~is_waiting() if closed else is_waiting())
        matching = matching.defer("schema", "attachments", "answer", "run__options")
        items, older = paginate(matching, ("-created_at", "-id"), request.GET.get("before"))
        rows = [item_context(request.actor, item) for item in items]
        return self.render(request, "inbox/list", "Inbox", closed=closed, rows=rows, older=older)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: InboxItem) -> HttpResponseBase:
        progress = RunProgress(obj.run, obj.step)
        top_level_nodes = [node for node in progress.nodes if node.step and not node.depth and not node.role]
        others = InboxItem.objects.exclude(pk=obj.pk)
        others = others.defer("message", "schema", "attachments", "answer")
        decided = others.filter(run=obj.run, decided_at__isnull=False)
        context = {
            "run": obj.run,
            "progress": progress,
            "steps": [(node, progress.states.get(node.path)) for node in top_level_nodes],
            "has_stopped": obj.run.ended_at is not None or is_compensation(obj.step),
            "attachments": item_attachments(obj),
            "inputs": _related_inputs(obj) if request.actor.can(Right.READ_PAYLOADS) else [],
            "earlier": decided.order_by("-decided_at")[:5],
            "next": others.filter(is_waiting()).order_by("created_at").first(),
            "has_no_decider": obj.to and not inbox.deciders(obj),
            **item_context(request.actor, obj),
        }
        return self.render(request, "inbox/item", str(obj), **context)

    @page("<object_id>/download/", get=Right.READ)
    def download(self, request: AdminRequest, obj: InboxItem) -> HttpResponseBase:
        if not item_context(request.actor, obj)["may_read"]:
            request.actor.require(Right.READ_PAYLOADS)
        return download(item_attachments(obj), cleaned_query(PayloadQuery(request.GET)).get("part"))

    # Every role that may decide anything has Right.ANSWER. Each action checks the item's own right.

    @page("<object_id>/approve/", post=Right.ANSWER)
    def approve(self, request: AdminRequest, obj: InboxItem) -> HttpResponseBase:
        inbox.approve(request.actor, obj, request.POST.get("comment", "").strip())
        return redirect("admin:workflows_inboxitem_change", obj.pk)

    @page("<object_id>/reject/", post=Right.ANSWER)
    def reject(self, request: AdminRequest, obj: InboxItem) -> HttpResponseBase:
        inbox.reject(request.actor, obj, request.POST.get("comment", "").strip())
        return redirect("admin:workflows_inboxitem_change", obj.pk)

    @page("<object_id>/answer/", post=Right.ANSWER)
    def answer(self, request: AdminRequest, obj: InboxItem) -> HttpResponseBase:
        inbox.answer(request.actor, obj, Outcome.of_parts(message_from(request).parts).output)
        return JsonResponse({})
