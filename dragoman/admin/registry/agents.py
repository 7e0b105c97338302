"""Registered agents: their cards, health and trust."""

import json
from typing import Any

from django.contrib import admin, messages
from django.http import HttpResponseBase, HttpResponseRedirect

from accounts.roles import Right
from audit.changes import last_removed_at
from audit.models import Invocation
from dragoman.admin.audit.calls import latest_calls
from dragoman.admin.base import page
from dragoman.admin.registry.card_preview import preview_card
from dragoman.admin.registry.forms import AgentForm
from dragoman.admin.registry.targets import TargetAdmin, state_badges
from dragoman.admin.repeats import allow_repeat
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.admin.templatetags.dragoman import ago, badge, pretty
from dragoman.bundles.apply import apply_entry
from dragoman.bundles.format import entry_of
from hosted.models import HostedAgent
from plumbing import yaml_io
from plumbing.errors import Invalid
from registry import agents, cards, trust
from registry.models import Agent, Listing, Trust
from registry.specs import Env
from workflows import health

CHECKS_SHOWN = 48


@admin.register(Agent, site=site)
class AgentAdmin(TargetAdmin):
    referring_models = (HostedAgent,)
    entry_form = AgentForm
    list_display = ["name", "card_name", "state", "trust", "protocol", "checked"]
    add_label = "Register an agent"
    empty_text = "Register any A2A agent by its address, then call it from workflows or the playground."
    removal_text = "Its health history goes with it."

    @admin.display(description="Card")
    def card_name(self, agent: Agent) -> str:
        return agent.card.name[:80]

    def state(self, agent: Any) -> str:
        badges = []
        if not agent.healthy:
            badges.append(badge("unhealthy", "bad"))
        elif agent.enabled and not agent.is_resting:
            badges.append(badge("healthy", "good"))
        if agent.held:
            badges.append(badge("card held", "wary"))
        return state_badges(agent, *badges)

    def protocol(self, agent: Agent) -> str:
        return f"A2A {agent.interface.dialect.value}, {agent.interface.binding}"

    def checked(self, agent: Agent) -> str:
        return ago(agent.checked_at)

    @page("add/", get=Right.BUILD, post=Right.BUILD)
    def add(self, request: AdminRequest) -> HttpResponseBase:
        """The first POST has only an address, and previews its card. The second one saves.

        If the address was corrected in between, the second POST previews the new address instead.
        """
        form = None
        address = request.POST.get("card", "").strip()
        is_saving = "save" in request.POST
        typed_address = request.POST.get("address", address).strip()
        if typed_address != address:
            if is_saving:
                messages.warning(
                    request, "The address has changed, so nothing is registered yet. Check this agent first."
                )
            address = typed_address
        elif is_saving:
            form = AgentForm(request.actor, None, request.POST)
            agent = form.save()
            if agent:
                message = f"The agent {agent} is registered."
                return self.redirect_with_message(request, message, "change", agent.pk)

        preview = None
        if address:
            preview = preview_card(request.actor, address, request.POST.get("allow", ""))
            if not form and (preview.card or preview.needs_credential):
                form = AgentForm(request.actor, initial=preview.agent_initial())
            if form:
                form.credential_form.initial = preview.credential_initial()
                form.fields["card"].widget = form.fields["card"].hidden_widget()
        response = self.render(request, "registry/register", "Register an agent", preview=preview, form=form)
        if preview and not is_saving and "allow" not in request.POST:  # Only looking changes nothing.
            allow_repeat(response)
        return response

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Agent) -> HttpResponseBase:
        checks = list(obj.checks.order_by("-pk")[:CHECKS_SHOWN])
        for check in checks:  # Errors that 0.1.0 stored may contain the address.
            check.error = check.error and obj.hide(check.error)
        listing = Listing.objects.filter(card_url=obj.card_url).first()
        endorsers = list(listing.endorsed_by.values_list("pk", flat=True)) if listing else []
        context: dict[str, Any] = {
            "agent": obj,
            "availability": self.availability(obj),
            "checks": checks[::-1],
            "endpoint": obj.recorded_address if isinstance(obj.given_address, Env) else obj.interface.url,
            "document": obj.hide(pretty(obj.document)),
            "warnings": [obj.hide(warning) for warning in obj.card.warnings],
            "last_error": obj.hide(obj.last_error),
            "slowest": max((check.latency_ms for check in checks), default=1),
            "users": self.links_to_users(request, obj),
            "calls": latest_calls(
                direction=Invocation.Direction.OUTBOUND, agent=obj.name, since=last_removed_at(self.kind, obj.name)
            ),
            "verdict": request.actor.account.trust_policy.get(obj.trust, "allow"),
            "listing": listing,
            "endorsers": endorsers,
            "endorsements_needed": trust.ENDORSEMENTS_NEEDED,
        }
        if obj.held:
            context["difference"] = obj.hide("\n".join(cards.difference(obj)))
            context["reasons"] = [obj.hide(reason) for reason in obj.held["reasons"]]
            context["seen"] = json.dumps(cards.held_summary(obj))
        return self.render(request, "registry/agent", obj.name, **context)

    @page("<object_id>/check/", post=Right.BUILD)
    def check_now(self, request: AdminRequest, obj: Agent) -> HttpResponseBase:
        result = health.check(obj)
        if result.error:
            messages.error(request, result.error)
            return HttpResponseRedirect(self.url_of("change", obj.pk))
        message = f"Its card came in {result.latency_ms} ms."
        return self.redirect_with_message(request, message, "change", obj.pk)

    @page("<object_id>/accept/", post=Right.BUILD)
    def accept(self, request: AdminRequest, obj: Agent) -> HttpResponseBase:
        seen_reasons = yaml_io.load(request.POST.get("seen", "")).data
        agents.accept_held_card(request.actor, obj.name, seen_reasons)
        return self.redirect_with_message(request, "Calls use the new card.", "change", obj.pk)

    @page("<object_id>/trust/", post=Right.GOVERN)
    def set_trust(self, request: AdminRequest, obj: Agent) -> HttpResponseBase:
        actor = request.actor
        action = request.POST.get("action")
        match action:
            case "self_hosted" | "unknown":
                apply_entry(actor, "agents", obj.name, entry_of(obj) | {"trust": action})
            case "verify" | "unverify":
                trust.set_verified(actor, obj, action == "verify")
                # An entry that still said "verified" would verify the card again on its next change.
                if action == "unverify" and obj.spec.trust == Trust.VERIFIED:
                    apply_entry(actor, "agents", obj.name, entry_of(obj) | {"trust": Trust.UNKNOWN.value})
            case "share":
                trust.share(actor, obj)
            case "endorse" | "unendorse":
                trust.endorse(actor, obj, action == "endorse")
            case _:
                raise Invalid("There is no such action.")
        obj.refresh_from_db()
        message = f"Done. Its trust level is {obj.get_trust_display().lower()}."
        return self.redirect_with_message(request, message, "change", obj.pk)
