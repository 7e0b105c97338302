"""Members deciding approvals and answering questions."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from accounts.models import Member
from accounts.roles import RIGHTS, Actor, Right, Role
from audit import changes
from plumbing.errors import Conflict, Invalid
from plumbing.text import storable
from protocol.types import Part
from workflows.models import InboxItem
from workflows.runs import actions, screening
from workflows.schemas import Validator


def right_for(item: InboxItem) -> Right:
    if item.kind != InboxItem.Kind.APPROVAL:
        return Right.ANSWER
    return Right.GOVERN if item.role == Role.OWNER else Right.APPROVE


def _is_open_to(item: InboxItem, name: str) -> bool:
    return not item.to or name.lower() in item.to


def may_decide(actor: Actor, item: InboxItem) -> bool:
    """An item's `to` narrows who may decide it, and gives nobody a right that their role lacks."""
    return actor.can(right_for(item)) and _is_open_to(item, actor.name)


def deciders(item: InboxItem) -> list[Member]:
    roles = [role for role, rights in RIGHTS.items() if right_for(item) in rights]
    members = Member.objects.filter(role__in=roles, user__is_active=True).select_related("user")
    return [member for member in members if _is_open_to(item, str(member))]


def approve(actor: Actor, item: InboxItem, comment: str = "") -> None:
    if item.kind != InboxItem.Kind.APPROVAL:
        raise Invalid("This is a question: answer it or reject it.")
    _decide(actor, item, InboxItem.State.APPROVED, comment)


def reject(actor: Actor, item: InboxItem, comment: str = "") -> None:
    _decide(actor, item, InboxItem.State.REJECTED, comment)


def answer(actor: Actor, item: InboxItem, value: Any) -> None:
    """A string goes on as text, and anything else as data."""
    if item.kind == InboxItem.Kind.APPROVAL:
        raise Invalid("This is an approval: approve it or reject it.")
    if value in (None, ""):
        raise Invalid("The answer is empty.")
    _decide(actor, item, InboxItem.State.ANSWERED, answer=value)


def _decide(actor: Actor, item: InboxItem, state: str, comment: str = "", answer: Any = None) -> None:
    actor.require(right_for(item))
    if not may_decide(actor, item):
        raise PermissionDenied(f"Only {' or '.join(item.to or [])} may decide this approval.")
    guard = actions.current_catalog(actor.account).guard(actions.guardrails_of(item.run))
    comment = guard.requests.text(comment)
    answer = guard.requests.value(answer)
    details = {"run": str(item.run_id), "step": item.step}
    if guard.findings_text:
        details["guardrails"] = guard.findings_text
    if guard.requests.blocker:
        changes.log_action(actor, "blocked", item.kind, str(item.pk), after=details)
    screening.raise_if_blocked(guard)
    if not isinstance(answer, str | None):
        actions.check_data([Part(data=answer)], Validator(item.schema))
    _store_decision(actor, item, state, comment, answer, details)


@transaction.atomic
def _store_decision(actor: Actor, item: InboxItem, state: str, comment: str, answer: Any, details: Any) -> None:
    run = actions.lock_run(item.run_id)
    now = timezone.now()
    comment = storable(comment, 4000)
    undecided = InboxItem.objects.filter(pk=item.pk, state=InboxItem.State.OPEN).exclude(expires_at__lte=now)
    decided = undecided.update(state=state, decided_by=actor.name, decided_at=now, comment=comment, answer=answer)
    item.refresh_from_db()
    if not decided:
        by = f" by {item.decided_by}" if item.decided_by else ""
        raise Conflict("It has expired." if item.state == InboxItem.State.OPEN else f"It was {item.state}{by} already.")
    changes.log_action(actor, state, item.kind, str(item.pk), after=details)
    actions.signal_run(run)
