"""The sidebar."""

from typing import Any

from django.urls import reverse

from accounts.roles import Right
from config.admin.base import can
from config.admin.requests import AdminRequest

GROUPS = {
    "": [
        ("Home", "home", "/admin/", Right.READ),
        ("Inbox", "inbox", "/admin/workflows/inboxitem/", Right.READ),
        ("Runs", "play_circle", "/admin/workflows/run/", Right.READ),
    ],
    "Build": [
        ("Workflows", "account_tree", "/admin/workflows/workflow/", Right.READ),
        ("Recipes", "function", "/admin/workflows/recipe/", Right.READ),
    ],
}


def sidebar(request: AdminRequest) -> list[dict[str, Any]]:
    return [
        {
            "title": title,
            "items": [
                {"title": name, "icon": icon, "link": link} for name, icon, link, right in items if can(request, right)
            ],
        }
        for title, items in GROUPS.items()
    ]


def accounts(request: AdminRequest) -> list[dict[str, Any]]:
    home = reverse("admin:index")
    return [{"title": str(one), "link": f"{home}?account={one.slug}"} for one in getattr(request, "accounts", [])]
