"""What the pages of agents and MCP servers share: registering by address, health, held changes and trust."""

from typing import Any, ClassVar

from django.contrib import messages
from django.http import HttpResponseBase, HttpResponseRedirect

from accounts.roles import Actor, Right
from audit.changes import last_removed_at
from audit.models import Invocation
from dragoman.admin.audit.calls import latest_calls
from dragoman.admin.base import page
from dragoman.admin.registry.forms import PeerForm
from dragoman.admin.registry.previews import Preview
from dragoman.admin.registry.targets import TargetAdmin, state_badges
from dragoman.admin.repeats import allow_repeat
from dragoman.admin.requests import AdminRequest
from dragoman.admin.templatetags.dragoman import ago, badge
from dragoman.bundles.apply import apply_entry
from dragoman.bundles.format import entry_of
from plumbing.errors import Invalid
from registry import trust
from registry.models import Peer, Trust
from workflows import health

CHECKS_SHOWN = 48


class PeerAdmin(TargetAdmin):
    entry_form: ClassVar[type[PeerForm]]
    preview_class: ClassVar[type[Preview]]
    register_template: ClassVar[str]
    removal_text = "Its health history goes with it."

    def state(self, peer: Any) -> str:
        badges = []
        if not peer.healthy:
            badges.append(badge("unhealthy", "bad"))
        elif peer.enabled and not peer.is_resting:
            badges.append(badge("healthy", "good"))
        if peer.held:
            badges.append(badge(f"{peer.description_noun} held", "wary"))
        return state_badges(peer, *badges)

    def checked(self, peer: Peer) -> str:
        return ago(peer.checked_at)

    @page("add/", get=Right.BUILD, post=Right.BUILD)
    def add(self, request: AdminRequest) -> HttpResponseBase:
        """The first POST has only an address, and previews what is there. The second one saves.

        If the address was corrected in between, the second POST previews the new address instead.
        """
        form = None
        address_key = self.preview_class.address_key
        address = request.POST.get(address_key, "").strip()
        is_saving = "save" in request.POST
        typed_address = request.POST.get("address", address).strip()
        if typed_address != address:
            if is_saving:
                warning = f"The address has changed, so nothing is registered yet. Check this {self.kind} first."
                messages.warning(request, warning)
            address = typed_address
        elif is_saving:
            form = self.entry_form(request.actor, None, request.POST)
            peer = form.save()
            if peer:
                messages.success(request, f"The {self.kind} {peer} is registered.")
                return HttpResponseRedirect(self.url_after_registering(request, peer))

        preview = None
        if address:
            preview = self.preview_class(request.actor, address, request.POST.get("allow", ""))
            if not form and (preview.needs_credential or not preview.error):
                form = self.entry_form(request.actor, initial=preview.entry_initial())
            if form:
                form.credential_form.initial = preview.credential_initial()
                form.fields[address_key].widget = form.fields[address_key].hidden_widget()
        context = {"preview": preview, "form": form, "noun": self.model.description_noun}
        response = self.render(request, self.register_template, self.add_label, **context)
        if preview and not is_saving and "allow" not in request.POST:  # Only looking changes nothing.
            allow_repeat(response)
        return response

    def url_after_registering(self, request: AdminRequest, peer: Peer) -> str:
        return self.url_of("change", peer.pk)

    def peer_context(self, request: AdminRequest, peer: Peer) -> dict[str, Any]:
        """What the template `registry/peer` needs, except for the `difference` and `seen` of a held change."""
        checks = list(peer.checks.order_by("-pk")[:CHECKS_SHOWN])
        for check in checks:  # Errors that 0.1.0 stored may contain the address.
            check.error = check.error and peer.hide(check.error)
        return {
            "peer": peer,
            "availability": self.availability(peer),
            "checks": checks[::-1],
            "last_error": peer.hide(peer.last_error),
            "slowest": max((check.latency_ms for check in checks), default=1),
            "users": self.links_to_users(request, peer),
            "calls": latest_calls(
                direction=Invocation.Direction.OUTBOUND,
                kind=peer.invocation_kind,
                agent=peer.name,
                since=last_removed_at(self.kind, peer.name),
            ),
            "verdict": request.actor.account.trust_policy.get(peer.trust, "allow"),
        }

    @page("<object_id>/check/", post=Right.BUILD)
    def check_now(self, request: AdminRequest, obj: Peer) -> HttpResponseBase:
        result = health.check(obj)
        if result.error:
            messages.error(request, result.error)
            return HttpResponseRedirect(self.url_of("change", obj.pk))
        message = f"Its {obj.description_noun} came in {result.latency_ms} ms."
        return self.redirect_with_message(request, message, "change", obj.pk)

    @page("<object_id>/trust/", post=Right.GOVERN)
    def set_trust(self, request: AdminRequest, obj: Peer) -> HttpResponseBase:
        self.change_trust(request.actor, obj, request.POST.get("action", ""))
        obj.refresh_from_db()
        message = f"Done. Its trust level is {obj.get_trust_display().lower()}."
        return self.redirect_with_message(request, message, "change", obj.pk)

    def change_trust(self, actor: Actor, peer: Any, action: str) -> None:
        match action:
            case "self_hosted" | "unknown":
                apply_entry(actor, peer.section, peer.name, entry_of(peer) | {"trust": action})
            case "verify" | "unverify":
                trust.set_verified(actor, peer, action == "verify")
                # An entry that still said "verified" would verify the address again on its next change.
                if action == "unverify" and peer.spec.trust == Trust.VERIFIED:
                    apply_entry(actor, peer.section, peer.name, entry_of(peer) | {"trust": Trust.UNKNOWN.value})
            case _:
                raise Invalid("There is no such action.")
