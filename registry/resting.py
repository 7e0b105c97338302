"""Resting a target that keeps failing, and probing it with one call at a time until it answers.

Each process counts failures in memory, so calls to a healthy target cost no query. The rest itself is stored in the
target's row. Its start and its end raise the account's revision, which is how every other process learns of them.
"""

from collections.abc import Hashable
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.models import Account
from accounts.roles import Actor, Right
from accounts.scope import scope
from audit import changes
from audit.previews import masked
from plumbing.database import releasing_connection
from plumbing.errors import Conflict
from protocol.errors import CallError
from registry.channels import agent_alerts
from registry.models import NO_REST, REST_LAPSES_AFTER, Peer, Rest, Target

# Between these, the pause before a probe is as long as the rest has lasted.
SHORTEST_PAUSE = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(seconds=15)
PROBE_PATIENCE = timedelta(seconds=5)  # how long other calls wait to learn how a probe went
OUTAGE_CODES = ("unreachable", "disconnected", "timeout", "unavailable")


def is_outage(error: CallError) -> bool:
    """Whether the error says that the target is down, and not that one request was bad or came too soon."""
    return error.code in OUTAGE_CODES or (error.retryable and (error.http_status or 0) >= 500)


def resting(model: type[Target]) -> QuerySet[Target]:
    return model.objects.filter(probe_at__gt=timezone.now() - REST_LAPSES_AFTER)


def _row(target: Target) -> QuerySet[Target]:
    """What was learned about a target does not apply once its entry has changed."""
    return type(target).objects.filter(pk=target.pk, updated_at=target.updated_at)


def _system_actor(target: Target) -> Actor:
    return Actor(Account.objects.get(pk=target.account_id), "Dragoman")


def current_rest(target: Target) -> Rest | None:
    """The target's rest. The database is asked only when a probe may have changed it."""
    rest = target.rest
    if rest is None or (rest.probe_began_at is None and rest.probe_at > timezone.now()):
        return rest
    with scope(target.account_id), releasing_connection():
        stored = _row(target).filter(resting_since__isnull=False).values_list(*Rest._fields).first()
    rest = Rest(*stored) if stored else None
    target.rest = rest
    if rest and rest.has_lapsed:
        note_recovery(target, "No call came to probe it.")
    return target.rest


def is_probing(rest: Rest) -> bool:
    """Whether a probe has begun so recently that it is worth waiting for."""
    return rest.probe_began_at is not None and timezone.now() < rest.probe_began_at + PROBE_PATIENCE


def refusal(target: Target) -> CallError | None:
    """Why no new call may go to the target now. None also if a probe is due or has just begun."""
    if not target.spec.enabled:
        return switched_off(target)
    rest = current_rest(target)
    if rest is None or rest.probe_at <= timezone.now() or is_probing(rest):
        return None
    return resting_error(target, rest)


def switched_off(target: Target) -> CallError:
    message = f"The {target.kind} {target.name} is switched off, so nothing was sent."
    return CallError("disabled", message, nothing_ran=True)


def resting_error(target: Target, rest: Rest) -> CallError:
    message = f"The {target.kind} {target.name} is resting after repeated failures, so nothing was sent."
    seconds = max((rest.probe_at - timezone.now()).total_seconds(), 0)
    return CallError(
        "resting",
        f"{message} Its last error: {rest.rest_reason}",
        retryable=True,
        nothing_ran=True,
        retry_after=seconds,
    )


def _pause(rest: Rest) -> timedelta:
    return min(max(timezone.now() - rest.resting_since, SHORTEST_PAUSE), LONGEST_PAUSE)


def claim_probe(target: Target, rest: Rest) -> bool:
    """Whether the caller's call is the probe. If it never reports, the next probe falls due by itself."""
    now = timezone.now()
    with scope(target.account_id), releasing_connection():
        unclaimed = _row(target).filter(probe_at=rest.probe_at)
        return bool(unclaimed.update(probe_began_at=now, probe_at=now + PROBE_PATIENCE + _pause(rest)))


def _reason(target: Target, error: CallError) -> str:
    return masked(target.hide(error.message))


def note_failure(target: Target, error: CallError, step: Hashable) -> None:
    """Count an outage. Each step counts once, so that one message and its retries cannot rest a target."""
    if target.rest or not settings.REST_AFTER_FAILURES:
        return
    target.failed_steps.add(step)
    if len(target.failed_steps) < settings.REST_AFTER_FAILURES:
        return
    now = timezone.now()
    rest = Rest(now, _reason(target, error), now + SHORTEST_PAUSE, None)
    target.rest = rest
    target.failed_steps.clear()
    with scope(target.account_id), releasing_connection(), transaction.atomic():
        changes.lock_account(target.account_id)
        if _row(target).filter(resting_since=None).update(**rest._asdict()):
            changes.log_change(_system_actor(target), "rested", target.kind, target.name, after=error.code)
            if isinstance(target, Peer):
                agent_alerts.became_unhealthy(target, f"It is resting after repeated failures. {rest.rest_reason}")


def note_failed_probe(target: Target, error: CallError) -> None:
    if target.rest is None:
        return
    probe_at = timezone.now() + _pause(target.rest)
    with scope(target.account_id), releasing_connection():
        still_resting = _row(target).filter(resting_since__isnull=False)
        still_resting.update(probe_began_at=None, probe_at=probe_at, rest_reason=_reason(target, error))


def give_up_probe(target: Target) -> None:
    """The probe showed nothing, as when its run was canceled, so the next call probes."""
    with scope(target.account_id), releasing_connection():
        _row(target).filter(resting_since__isnull=False).update(probe_began_at=None, probe_at=timezone.now())


def note_recovery(target: Target, reason: str = "It answered a probe.") -> None:
    with scope(target.account_id), releasing_connection():
        _end(_system_actor(target), target, reason)
    target.rest = None


def end_rest(actor: Actor, target: Target) -> None:
    """Let calls through again without waiting for a probe."""
    actor.require(Right.BUILD)
    if not _end(actor, target, None):
        raise Conflict(f"The {target.kind} {target.name} is not resting.")


@transaction.atomic
def _end(actor: Actor, target: Target, reason: str | None) -> bool:
    changes.lock_account(target.account_id)
    has_ended = bool(_row(target).filter(resting_since__isnull=False).update(**NO_REST))
    if has_ended:
        changes.log_change(actor, "reopened", target.kind, target.name, after=reason)
    return has_ended
