"""The sidebar's sections, and the tabs of each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.urls import reverse

from accounts.roles import Right
from dragoman.admin.requests import AdminRequest
from workflows.models import InboxItem


class Page(NamedTuple):
    title: str
    url_name: str
    right: Right = Right.READ
    children: tuple["Page", ...] = ()  # linked from this page's row of tabs

    @property
    def link(self) -> str:
        return reverse(f"admin:{self.url_name}")


class Section(NamedTuple):
    """An item of the sidebar. It leads to the first of its tabs."""

    title: str
    icon: str
    tabs: list[Page]


class Location(NamedTuple):
    section: Section
    tab: Page
    page: Page  # the tab, or one of its children


CATALOGUE = Page("Catalogue", "registry_listing_changelist")
OUTBOX = Page("Outbox", "registry_outboxmessage_changelist")

# The sidebar stays short: a new page is a tab of one of these sections.
SECTIONS = [
    Section("Home", "home", [Page("Home", "index")]),
    Section(
        "Hosted agents",
        "cell_tower",
        [
            Page("Hosted agents", "hosted_hostedagent_changelist"),
            Page("Guardrails", "registry_guardrail_changelist"),
        ],
    ),
    Section(
        "Workflows",
        "account_tree",
        [
            Page("Workflows", "workflows_workflow_changelist"),
            Page("Recipes", "workflows_recipe_changelist"),
            Page("Triggers", "hosted_trigger_changelist"),
            Page("Examples", "workflows_workflow_examples", Right.BUILD),
        ],
    ),
    Section(
        "Connections",
        "cable",
        [
            Page("Agents", "registry_agent_changelist", children=(CATALOGUE,)),
            Page("MCP servers", "registry_mcpserver_changelist"),
            Page("Models", "registry_languagemodel_changelist"),
            Page("Channels", "registry_channel_changelist", children=(OUTBOX,)),
            Page("Credentials", "registry_credential_changelist"),
        ],
    ),
    Section("Playground", "forum", [Page("Playground", "workflows_run_playground", Right.RUN)]),
    Section(
        "Runs",
        "play_circle",
        [
            Page("Runs", "workflows_run_changelist"),
            Page("Events", "workflows_externalevent_changelist"),
        ],
    ),
    Section("Inbox", "inbox", [Page("Inbox", "workflows_inboxitem_changelist")]),
    Section(
        "Audit",
        "receipt_long",
        [
            Page("Calls", "audit_invocation_changelist"),
            Page("Usage", "audit_usagetally_changelist"),
            Page("Changes", "audit_change_changelist"),
            Page("Erase", "accounts_account_erase", Right.ERASE),
        ],
    ),
    Section(
        "Settings",
        "settings",
        [
            Page("Settings", "accounts_account_changelist"),
            Page("Members", "accounts_member_changelist"),
            Page("API tokens", "accounts_token_changelist", Right.GOVERN),
        ],
    ),
]


def navigation_context(request: AdminRequest) -> dict[str, Any]:
    """The sections that the user may open, and where among them this page is."""
    sections = list(_open_sections(request))
    enclosing = [location for location in _locations(sections) if request.path.startswith(location.page.link)]
    location = max(enclosing, key=lambda location: len(location.page.link))
    counts = {"Inbox": InboxItem.objects.filter(state=InboxItem.State.OPEN).count()}
    has_siblings = len(location.section.tabs) > 1
    return {
        "menu": [(section, counts.get(section.title)) for section in sections],
        "location": location,
        "shows_tabs": has_siblings and request.path == location.page.link,
    }


def _open_sections(request: AdminRequest) -> Iterator[Section]:
    for section in SECTIONS:
        tabs = [tab for tab in section.tabs if request.actor.can(tab.right)]
        if tabs:
            yield section._replace(tabs=tabs)


def _locations(sections: list[Section]) -> Iterator[Location]:
    for section in sections:
        for tab in section.tabs:
            for page in (tab, *tab.children):
                yield Location(section, tab, page)
