"""The sidebar."""

from typing import Any, NamedTuple

from django.urls import reverse

from accounts.roles import Right
from dragoman.admin.requests import AdminRequest
from workflows.models import InboxItem

INBOX = "workflows_inboxitem_changelist"


class NavigationItem(NamedTuple):
    title: str
    icon: str
    page: str
    right: Right = Right.READ


GROUPS = {
    "": [
        NavigationItem("Home", "home", "index"),
        NavigationItem("Inbox", "inbox", INBOX),
        NavigationItem("Runs", "play_circle", "workflows_run_changelist"),
        NavigationItem("Events", "sensors", "workflows_externalevent_changelist"),
        NavigationItem("Playground", "forum", "workflows_run_playground", Right.RUN),
    ],
    "Build": [
        NavigationItem("Workflows", "account_tree", "workflows_workflow_changelist"),
        NavigationItem("Recipes", "function", "workflows_recipe_changelist"),
        NavigationItem("Hosted agents", "cell_tower", "hosted_hostedagent_changelist"),
        NavigationItem("Triggers", "bolt", "hosted_trigger_changelist"),
    ],
    "Connect": [
        NavigationItem("Agents", "smart_toy", "registry_agent_changelist"),
        NavigationItem("MCP servers", "handyman", "registry_mcpserver_changelist"),
        NavigationItem("Catalogue", "travel_explore", "registry_listing_changelist"),
        NavigationItem("Credentials", "key", "registry_credential_changelist"),
        NavigationItem("Models", "neurology", "registry_languagemodel_changelist"),
        NavigationItem("Channels", "notifications", "registry_channel_changelist"),
        NavigationItem("Outbox", "outbox", "registry_outboxmessage_changelist"),
    ],
    "Audit": [
        NavigationItem("Calls", "receipt_long", "audit_invocation_changelist"),
        NavigationItem("Usage", "monitoring", "audit_usagetally_changelist"),
        NavigationItem("Changes", "history", "audit_change_changelist"),
    ],
    "Account": [
        NavigationItem("Settings", "settings", "accounts_account_changelist"),
        NavigationItem("Members", "group", "accounts_member_changelist"),
        NavigationItem("API tokens", "token", "accounts_token_changelist", Right.GOVERN),
    ],
}


def sidebar_context(request: AdminRequest) -> dict[str, Any]:
    """The menu items that the user may open, and the item that this page is under."""
    counts = {INBOX: InboxItem.objects.filter(state=InboxItem.State.OPEN).count()}
    menu: dict[str, list[dict[str, Any]]] = {}
    candidates: list[dict[str, Any]] = []
    for group, items in GROUPS.items():
        menu[group] = []
        for item in items:
            if not request.actor.can(item.right):
                continue
            link = reverse(f"admin:{item.page}")
            entry = item._asdict() | {"link": link, "count": counts.get(item.page, 0)}
            menu[group].append(entry)
            if request.path.startswith(link):
                candidates.append(entry)
    return {"menu": menu, "current_item": max(candidates, key=lambda entry: len(entry["link"]))}
