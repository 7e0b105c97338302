"""What the pages of agents, models and other targets share: the rest, the fallback and the queue."""

from typing import Any

from django.http import HttpResponseBase
from django.utils.html import format_html_join

from accounts.roles import Right
from dragoman.admin.base import page
from dragoman.admin.entries import SwitchableAdmin
from dragoman.admin.requests import AdminRequest
from dragoman.admin.templatetags.dragoman import badge
from registry import resting
from registry.models import Target
from workflows.runs import slots


def state_badges(target: Target, *others: str) -> str:
    """Whether the target is switched off or resting, and then the other badges."""
    badges = list(others)
    if not target.enabled:
        badges.insert(0, badge("switched off", "wary"))
    elif target.is_resting:
        badges.insert(0, badge("resting", "bad"))
    return format_html_join(" ", "{}", ((each,) for each in badges))


class TargetAdmin(SwitchableAdmin):
    """Its `change` page gives `availability(obj)` to the template `registry/availability`."""

    form_template = "registry/target"

    def state(self, target: Target) -> str:
        return state_badges(target) or badge("on", "good")

    def availability(self, target: Target) -> dict[str, Any]:
        return {
            "target": target,
            "fallback": self.model.objects.filter(name=target.spec.fallback or "").first(),
            "occupancy": slots.occupancy(target) if target.spec.max_concurrent else None,
        }

    def links_to_users(self, request: AdminRequest, obj: Any) -> list[tuple[str, str]]:
        links = super().links_to_users(request, obj)
        for other in self.model.objects.only("name", "definition"):
            if other.spec.fallback == obj.name:
                links.append((f"{other.name} (as its fallback)", self.url_of("change", other.pk)))
        return links

    @page("<object_id>/end-rest/", post=Right.BUILD)
    def end_rest(self, request: AdminRequest, obj: Target) -> HttpResponseBase:
        resting.end_rest(request.actor, obj)
        return self.redirect_with_message(request, f"Calls go to {obj} again.", "change", obj.pk)
