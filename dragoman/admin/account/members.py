"""Members, invitations and API tokens."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.urls import reverse
from django.utils import timezone

from accounts.models import Invitation, Member, Token
from accounts.roles import Right, Role
from dragoman import offboarding, tenants
from dragoman.admin import addresses
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.forms import expiry_field
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from hosted.views import base_url_of
from plumbing import mail
from plumbing.errors import Invalid

ROLE_DESCRIPTIONS = {
    Role.OWNER: "Everything, including members, tokens, trust and policy.",
    Role.EDITOR: "Builds, publishes and runs.",
    Role.APPROVER: "Decides approvals and answers questions in the inbox.",
    Role.AUDITOR: "Reads everything, including exact exchanges.",
    Role.VIEWER: "Reads, without inputs and outputs.",
}


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=150)
    role = forms.ChoiceField(choices=Role, initial=Role.VIEWER)


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100)
    role = forms.ChoiceField(choices=Role, initial=Role.VIEWER)
    expires = expiry_field()


@admin.register(Member, site=site)
class MemberAdmin(TenantAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Member]:
        return Member.objects.select_related("user").order_by("user__email")

    def changelist_view(self, request: AdminRequest, **extra_context: Any) -> HttpResponseBase:
        pending = Invitation.objects.filter(revoked_at=None, expires_at__gt=timezone.now())
        left_behind = offboarding.secrets_left_behind() if request.actor.can(Right.GOVERN) else {}
        context = {
            "members": self.get_queryset(request),
            "invitations": pending.order_by("-pk"),
            "left_behind": {maker: _with_descriptions(secrets) for maker, secrets in left_behind.items()},
            "roles": ROLE_DESCRIPTIONS,
            "form": InvitationForm(),
            **extra_context,
        }
        return self.render(request, "account/members", "Members", **context)

    @page("invite/", post=Right.GOVERN)
    def invite(self, request: AdminRequest) -> HttpResponseBase:
        form = InvitationForm(request.POST)
        if not form.is_valid():
            return self.changelist_view(request, form=form)
        secret = tenants.invite(request.actor, **form.cleaned_data)
        link = base_url_of(request) + reverse("admin:invitation", args=[secret])
        invited = form.cleaned_data | {"by_mail": mail.is_configured()}
        return self.changelist_view(request, link=link, invited=invited, days=tenants.INVITATION_DAYS)

    @page("invitations/<int:invitation>/withdraw/", post=Right.GOVERN)
    def withdraw(self, request: AdminRequest, invitation: int) -> HttpResponseBase:
        found = Invitation.objects.filter(pk=invitation).first()
        if not found:
            raise Http404("There is no such invitation in this account.")
        tenants.revoke(request.actor, found)
        message = f"The invitation of {found.email} is withdrawn."
        return self.redirect_with_message(request, message, "changelist")

    @page("<object_id>/role/", post=Right.GOVERN)
    def set_role(self, request: AdminRequest, obj: Member) -> HttpResponseBase:
        role = request.POST.get("role")
        if role not in Role.values:
            raise Invalid("Choose a role.")
        tenants.set_member(request.actor, obj.user, role)
        return self.redirect_with_message(request, f"The role of {obj} is {role}.", "changelist")

    @page("<object_id>/remove/", get=Right.GOVERN, post=Right.GOVERN)
    def remove(self, request: AdminRequest, obj: Member) -> HttpResponseBase:
        if request.method == "GET":
            secrets = _with_descriptions(offboarding.secrets_made_by(str(obj)))
            return self.render(request, "account/remove_member", "Remove a member", member=obj, secrets=secrets)
        revoked = offboarding.remove_member(request.actor, obj, request.POST.getlist("revoke"))
        if obj.user == request.user:
            return HttpResponseRedirect(addresses.ROOT)
        return self.redirect_with_message(request, f"{obj} is removed. {_revoked_text(revoked)}", "changelist")

    @page("left-behind/revoke/", post=Right.GOVERN)
    def revoke_left_behind(self, request: AdminRequest) -> HttpResponseBase:
        maker = request.POST.get("maker", "")
        revoked = offboarding.revoke_made_by(request.actor, maker, request.POST.getlist("revoke"))
        return self.redirect_with_message(request, _revoked_text(revoked) or "Nothing was revoked.", "changelist")


def _with_descriptions(secrets: list[offboarding.Secret]) -> list[tuple[offboarding.Secret, str]]:
    return [(secret, offboarding.describe(secret)) for secret in secrets]


def _revoked_text(secrets: list[offboarding.Secret]) -> str:
    return f"Revoked: {', '.join(map(offboarding.describe, secrets))}." if secrets else ""


@admin.register(Token, site=site)
class TokenAdmin(TenantAdmin):
    list_right = Right.GOVERN

    def changelist_view(self, request: AdminRequest, **context: Any) -> HttpResponseBase:
        context = {"tokens": Token.objects.order_by("-pk"), "form": TokenForm()} | context
        return self.render(request, "account/tokens", "API tokens", **context)

    @page("create/", post=Right.GOVERN)
    def create(self, request: AdminRequest) -> HttpResponseBase:
        form = TokenForm(request.POST)
        if not form.is_valid():
            return self.changelist_view(request, form=form)
        _, secret = tenants.create_token(request.actor, **form.cleaned_data)
        return self.changelist_view(request, secret=secret)

    @page("<object_id>/revoke/", post=Right.GOVERN)
    def revoke(self, request: AdminRequest, obj: Token) -> HttpResponseBase:
        tenants.revoke(request.actor, obj)
        return self.redirect_with_message(request, f"The token {obj} is revoked.", "changelist")
