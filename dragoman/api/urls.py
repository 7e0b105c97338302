from typing import Any

from django.urls import URLPattern, path, re_path, register_converter
from django.urls.converters import StringConverter
from django.views.generic import RedirectView

from dragoman.api import reference
from dragoman.api.availability import availability_view
from dragoman.api.base import NAME_PATTERN
from dragoman.api.callers import CallerView, KeyView
from dragoman.api.changes import ChangeView
from dragoman.api.configuration import AccountView, BundleView, HeldCardView, HeldToolsView, OpenApiView
from dragoman.api.erasures import ErasureView
from dragoman.api.events import EventView, EventWaitView
from dragoman.api.guardrails import GuardrailView
from dragoman.api.inbox import InboxView
from dragoman.api.invocations import InvocationView
from dragoman.api.outbox import ChannelView, OutboxView
from dragoman.api.replays import ReplayView
from dragoman.api.runs import RunView, StepView
from dragoman.api.sections import section_view
from dragoman.api.triggers import DeliveryView, TriggerRunView
from dragoman.api.usage import BudgetView, UsageView
from dragoman.api.versions import VersionView
from dragoman.bundles import sections
from hosted.models import HostedAgent
from registry.models import Target


class NameConverter(StringConverter):
    regex = NAME_PATTERN


register_converter(NameConverter, "name")
DETAIL_ACTIONS = {"get": "retrieve", "put": "update", "delete": "destroy"}


def route(pattern: str, view: Any, **actions: str) -> list[URLPattern]:
    """Route a path with and without its final slash, since a redirect would lose the body."""
    return [path(f"{pattern}/", view.as_view(actions)), path(pattern, view.as_view(actions))]


def section_routes() -> list[URLPattern]:
    patterns = []
    for section in sections.ALL:
        view = section_view(section)
        patterns += route(section.name, view, get="list")
        patterns += route(f"{section.name}/<name:name>", view, **DETAIL_ACTIONS)
        view = availability_view(section)
        if issubclass(section.model, (Target, HostedAgent)):
            patterns += route(f"{section.name}/<name:name>/disable", view, post="disable")
            patterns += route(f"{section.name}/<name:name>/enable", view, post="enable")
        if issubclass(section.model, Target):
            patterns += route(f"{section.name}/<name:name>/end-rest", view, post="end_rest")
    return patterns


urlpatterns = [
    path("", RedirectView.as_view(pattern_name="api-reference")),
    re_path("^docs/?$", reference.page, name="api-reference"),
    re_path("^schema/?$", reference.schema, name="api-schema"),
    re_path("^bundle/schema/?$", reference.bundle_schema, name="bundle-schema"),
    *route("account", AccountView, get="retrieve"),
    *route("account/budget", BudgetView, put="update"),
    *route("bundle", BundleView, get="retrieve", post="create"),
    *route("openapi/operations", OpenApiView, post="operations"),
    *route("openapi/convert", OpenApiView, post="convert"),
    *section_routes(),
    *route("versions/<name:name>", VersionView, get="list"),
    *route("versions/<name:name>/<int:number>", VersionView, get="retrieve"),
    *route("versions/<name:name>/<int:number>/diff", VersionView, get="diff"),
    *route("versions/<name:name>/<int:number>/rollback", VersionView, post="rollback"),
    *route("replays", ReplayView, post="create"),
    *route("agents/<name:name>/accept", HeldCardView, post="accept"),
    *route("agents/<name:name>/call", RunView, post="call"),
    *route("mcp_servers/<name:name>/accept", HeldToolsView, post="accept"),
    *route("mcp_servers/<name:name>/call", RunView, post="call_tool"),
    *route("hosted/<name:name>/callers", CallerView, get="list"),
    *route("hosted/<name:name>/callers/<name:caller>", CallerView, **DETAIL_ACTIONS),
    *route("hosted/<name:name>/keys", KeyView, get="list", post="create"),
    *route("hosted/<name:name>/keys/<int:id>", KeyView, delete="destroy"),
    *route("triggers/<name:name>/run", TriggerRunView, post="run_now"),
    *route("triggers/<name:name>/deliveries", DeliveryView, get="list"),
    *route("events", EventView, get="list", post="create"),
    *route("events/<uuid:id>", EventView, delete="destroy"),
    *route("event-waits", EventWaitView, get="list"),
    *route("runs", RunView, get="list", post="create"),
    *route("runs/<uuid:id>", RunView, get="retrieve"),
    *route("runs/<uuid:id>/steps", StepView, get="list"),
    *route("runs/<uuid:id>/cancel", RunView, post="cancel"),
    *route("runs/<uuid:id>/resume", RunView, post="resume"),
    *route("runs/<uuid:id>/answer", RunView, post="answer"),
    *route("inbox", InboxView, get="list"),
    *route("inbox/<uuid:id>", InboxView, get="retrieve"),
    *route("inbox/<uuid:id>/approve", InboxView, post="approve"),
    *route("inbox/<uuid:id>/reject", InboxView, post="reject"),
    *route("inbox/<uuid:id>/answer", InboxView, post="answer"),
    *route("guardrails/<name:name>/try", GuardrailView, post="trial"),
    *route("channels/<name:name>/test", ChannelView, post="test"),
    *route("channels/<name:name>/retry", ChannelView, post="retry"),
    *route("outbox", OutboxView, get="list"),
    *route("outbox/<uuid:id>", OutboxView, get="retrieve"),
    *route("outbox/<uuid:id>/retry", OutboxView, post="retry"),
    *route("usage", UsageView, get="retrieve"),
    *route("usage/export", UsageView, get="download"),
    *route("budgets", BudgetView, get="retrieve"),
    *route("invocations", InvocationView, get="list"),
    *route("invocations/export", InvocationView, get="download"),
    *route("invocations/<uuid:id>", InvocationView, get="retrieve"),
    *route("invocations/<uuid:id>/exchange", InvocationView, get="exchange"),
    *route("changes", ChangeView, get="list"),
    *route("changes/export", ChangeView, get="download"),
    *route("changes/<int:id>", ChangeView, get="retrieve"),
    *route("erasures", ErasureView, post="create"),
    re_path("", reference.not_found),
]
