"""Registered agents: their cards, health and trust."""

import json
from typing import Any

from django.contrib import admin
from django.http import HttpResponseBase
from django.urls import reverse

from accounts.roles import Actor, Right
from dragoman.admin.base import page
from dragoman.admin.registry.forms import AgentForm
from dragoman.admin.registry.peers import PeerAdmin
from dragoman.admin.registry.previews import CardPreview
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.admin.templatetags.dragoman import pretty
from hosted.models import HostedAgent
from plumbing import yaml_io
from registry import agents, cards, trust
from registry.models import Agent, Listing, Peer
from registry.specs import Env


@admin.register(Agent, site=site)
class AgentAdmin(PeerAdmin):
    referring_models = (HostedAgent,)
    entry_form = AgentForm
    preview_class = CardPreview
    register_template = "registry/register_agent"
    list_display = ["name", "card_name", "state", "trust", "protocol", "checked"]
    add_label = "Register an agent"
    empty_text = "Register any A2A agent by its address, then call it from workflows or the playground."

    @admin.display(description="Card")
    def card_name(self, agent: Agent) -> str:
        return agent.card.name[:80]

    def protocol(self, agent: Agent) -> str:
        return f"A2A {agent.interface.dialect.value}, {agent.interface.binding}"

    def url_after_registering(self, request: AdminRequest, peer: Peer) -> str:
        if request.GET.get("then") == "publish":
            return reverse("admin:hosted_hostedagent_add", query={"agent": peer.name})
        return super().url_after_registering(request, peer)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Agent) -> HttpResponseBase:
        listing = Listing.objects.filter(card_url=obj.card_url).first()
        endorsers = list(listing.endorsed_by.values_list("pk", flat=True)) if listing else []
        context = self.peer_context(request, obj) | {
            "agent": obj,
            "endpoint": obj.recorded_address if isinstance(obj.given_address, Env) else obj.interface.url,
            "document": obj.hide(pretty(obj.document)),
            "warnings": [obj.hide(warning) for warning in obj.card.warnings],
            "listing": listing,
            "endorsers": endorsers,
            "endorsements_needed": trust.ENDORSEMENTS_NEEDED,
            "difference": obj.hide("\n".join(cards.difference(obj))),
            "seen": json.dumps(cards.held_summary(obj)),
        }
        return self.render(request, "registry/agent", obj.name, **context)

    @page("<object_id>/accept/", post=Right.BUILD)
    def accept(self, request: AdminRequest, obj: Agent) -> HttpResponseBase:
        seen_reasons = yaml_io.load(request.POST.get("seen", "")).data
        agents.accept_held_card(request.actor, obj.name, seen_reasons)
        return self.redirect_with_message(request, "Calls use the new card.", "change", obj.pk)

    def change_trust(self, actor: Actor, peer: Any, action: str) -> None:
        match action:
            case "share":
                trust.share(actor, peer)
            case "endorse" | "unendorse":
                trust.endorse(actor, peer, action == "endorse")
            case _:
                super().change_trust(actor, peer, action)
