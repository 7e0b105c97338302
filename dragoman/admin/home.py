"""The home page: the first steps, charts and a map of the calls, and what needs someone's attention."""

from datetime import timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from django.http import HttpResponseBase
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET

from accounts.installation import has_worker
from audit import tallies
from audit.models import Invocation
from audit.records import FAILURES
from dragoman.admin.audit.calls import latest_calls
from dragoman.admin.call_map import call_map
from dragoman.admin.examples.offered import EXAMPLES
from dragoman.admin.requests import AdminRequest
from dragoman.admin.runs.inbox import is_waiting, item_context
from dragoman.admin.site import site
from hosted.models import HostedAgent
from registry import resting
from registry.channels import outbox
from registry.models import PEERS, TARGETS, Agent, Peer, Target
from workflows.models import Definition, InboxItem


class Period(NamedTuple):
    points: int
    hours_per_point: int


PERIODS = {"24 hours": Period(24, 1), "7 days": Period(28, 6), "30 days": Period(30, 24)}
DEFAULT_PERIOD = "24 hours"
ROWS_SHOWN = 6


@require_GET
def home(request: AdminRequest) -> HttpResponseBase:
    if not hasattr(request, "actor"):
        return site.render(request, "account/none", "Welcome")
    waiting = InboxItem.objects.filter(is_waiting()).order_by("created_at")
    closed_targets = _closed_targets()
    closed_hosted_agents = _closed_hosted_agents()
    context: dict[str, Any] = {
        "failed_messages": outbox.recently_failed(request.actor),
        "no_worker": not has_worker(request.actor.account),
        "needing_attention": _needing_attention(),
        "closed_targets": closed_targets,
        "more_closed_targets": sum(_closed(model).count() for model in TARGETS) - len(closed_targets),
        "closed_hosted_agents": closed_hosted_agents[:ROWS_SHOWN],
        "more_closed_hosted_agents": len(closed_hosted_agents[ROWS_SHOWN:]),
        "waiting": [item_context(request.actor, item) for item in waiting[:ROWS_SHOWN]],
    }
    has_calls = bool(latest_calls(1))
    if has_calls:
        context |= _chart_context(request.GET.get("period", DEFAULT_PERIOD))
        context["calls"] = _latest_failures()
    # Trying a registered agent is a call too, but someone who has done only that is still starting.
    if not has_calls or not (HostedAgent.objects.exists() or Definition.objects.exists()):
        context["first_steps"] = _first_steps(closed_hosted_agents)
    return site.render(request, "home", "Home", **context)


def _first_steps(closed_hosted_agents: list[HostedAgent]) -> dict[str, Any]:
    """The newest hosted agent that takes calls, or else the newest things that could be published."""
    closed_ids = [agent.pk for agent in closed_hosted_agents]
    hosted_agent = HostedAgent.objects.exclude(pk__in=closed_ids).order_by("pk").last()
    if hosted_agent:
        return {"examples": EXAMPLES, "hosted_agent": hosted_agent}
    return {
        "examples": EXAMPLES,
        "agent": Agent.objects.order_by("pk").last(),
        "definition": Definition.objects.exclude(definition=None).order_by("pk").last(),
    }


def _page_of(target: Target) -> str:
    return reverse(f"admin:registry_{target._meta.model_name}_change", args=[target.pk])


def _needing_attention() -> list[tuple[Peer, str]]:
    """Each agent and MCP server that is unhealthy or has a change held, with the address of its page."""
    troubled = Q(healthy=False) | Q(held__isnull=False)
    peers = [peer for model in PEERS for peer in model.objects.filter(troubled, enabled=True)[:ROWS_SHOWN]]
    return [(peer, _page_of(peer)) for peer in peers]


def _closed_targets() -> list[tuple[Target, str]]:
    """The first targets that are resting or switched off, each with the address of its page."""
    closed = []
    for model in TARGETS:
        for target in _closed(model).order_by("-enabled")[:ROWS_SHOWN]:
            closed.append((target, _page_of(target)))
    return closed


def _closed(model: type[Target]) -> QuerySet[Any]:
    return resting.resting(model) | model.objects.filter(enabled=False)


def _closed_hosted_agents() -> list[HostedAgent]:
    """The switch is in a definition's JSON text, so the query only narrows down the rows to be parsed."""
    may_be_off = HostedAgent.objects.filter(definition__contains='"enabled"').order_by("name")
    return [agent for agent in may_be_off if not agent.spec.enabled]


def _latest_failures() -> list[Invocation]:
    """The calls that the failure rate counts. One query for each status lets the index give the order."""
    calls = [call for status in FAILURES for call in latest_calls(ROWS_SHOWN, status=status.value)]
    return sorted(calls, key=attrgetter("started_at"), reverse=True)[:ROWS_SHOWN]


def _chart_context(period_name: str) -> dict[str, Any]:
    if period_name not in PERIODS:
        period_name = DEFAULT_PERIOD
    period = PERIODS[period_name]
    interval = timedelta(hours=period.hours_per_point)
    this_hour = timezone.now().replace(minute=0, second=0, microsecond=0)
    # Points begin at the reader's midnight, as nearly as hourly tallies allow.
    last_point_start = this_hour - timedelta(hours=timezone.localtime(this_hour).hour % period.hours_per_point)
    since = last_point_start - (period.points - 1) * interval
    points = [point._asdict() for point in tallies.series(since, interval)]
    [total] = tallies.series(since, 2 * period.points * interval)  # One point covers the period.
    return {
        "periods": PERIODS,
        "period": period_name,
        "chart": {"hours": period.hours_per_point, "points": points, "zone": timezone.get_current_timezone_name()},
        "map": call_map(since),
        "total": total,
        "failure_rate": 100 * total.failures / (total.calls or 1),
    }
