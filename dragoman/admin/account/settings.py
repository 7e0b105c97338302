"""The account's settings, and the export and import of its bundle."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from accounts import groups
from accounts.models import Account
from accounts.roles import Actor, Right
from dragoman import tenants
from dragoman.admin.account import erasing, importing
from dragoman.admin.base import TenantAdmin, page, show_problems
from dragoman.admin.forms import ConcurrentEditForm
from dragoman.admin.registry.fields import BudgetField
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.bundles.format import export
from plumbing import yaml_io
from plumbing.errors import Invalid
from registry.models import Trust

VERDICTS = {"allow": "Allow", "approve": "Require approval", "deny": "Deny"}
TRUST_DESCRIPTIONS = {
    Trust.VERIFIED: "The operator vouches for the card.",
    Trust.SELF_HOSTED: "An owner has declared that you host it.",
    Trust.COMMUNITY: "Two other accounts endorse it in the catalogue.",
    Trust.UNKNOWN: "Every other agent.",
}


class SettingsForm(ConcurrentEditForm):
    """One card of the settings page."""

    title = ""
    right = Right.GOVERN

    def __init__(self, actor: Actor, data: Any = None) -> None:
        super().__init__(data, initial=self.initial_from(actor.account))
        self.stored_state = self.initial
        self.editable = actor.can(self.right)

    def initial_from(self, account: Account) -> dict[str, Any]:
        return {name: getattr(account, name) for name in self.base_fields}

    def settings(self) -> dict[str, Any]:
        return self.cleaned_data

    @classmethod
    def applies(cls) -> bool:
        return True


class OwnerForm(SettingsForm):
    title = "General"

    name = forms.CharField(required=False)
    keep_exchanges = forms.ChoiceField(
        label="Keep exact exchanges",
        choices=Account.Keep,
        help_text="Encrypted, and open only to owners and auditors.",
    )
    retention_days = forms.IntegerField(
        label="Days to keep payloads and finished runs",
        required=False,
        min_value=1,
        help_text="Older ones are purged for good. Leave this empty to keep them all.",
    )


class PolicyForm(SettingsForm):
    title = "Trust policy"

    def __init__(self, actor: Actor, data: Any = None) -> None:
        super().__init__(actor, data)
        for level, meaning in TRUST_DESCRIPTIONS.items():
            label = f"Calls to {level.label.lower()} agents"
            self.fields[level.value] = forms.ChoiceField(label=label, choices=VERDICTS, help_text=meaning)

    def initial_from(self, account: Account) -> dict[str, Any]:
        return {level.value: account.trust_policy.get(level, "allow") for level in TRUST_DESCRIPTIONS}

    def settings(self) -> dict[str, Any]:
        return {"trust_policy": self.cleaned_data}


class BudgetForm(SettingsForm):
    title = "Budget"

    budget = BudgetField("The most that the account may spend")

    def initial_from(self, account: Account) -> dict[str, Any]:
        return {"budget": BudgetField().as_text(account.budget)}


class GroupsForm(SettingsForm):
    title = "Single sign-on"

    group_roles = forms.CharField(
        label="Roles of groups",
        required=False,
        widget=forms.Textarea({"rows": 4, "spellcheck": "false"}),
        help_text="One on each line, such as platform-team=editor. Someone in several groups gets the first role.",
    )

    def initial_from(self, account: Account) -> dict[str, Any]:
        return {"group_roles": "\n".join(map(groups.as_text, account.group_roles))}

    def settings(self) -> dict[str, Any]:
        lines = self.cleaned_data["group_roles"].splitlines()
        return {"group_roles": [groups.parse(line) for line in lines if line.strip()]}

    @classmethod
    def applies(cls) -> bool:
        return bool(settings.OIDC_ISSUER)


class NetworksField(forms.CharField):
    def __init__(self, label: str) -> None:
        widget = forms.Textarea({"rows": 2, "spellcheck": "false"})
        help_text = "One on each line, such as 10.0.0.0/8 or 127.0.0.1/32:9000."
        super().__init__(label=label, help_text=help_text, widget=widget, required=False)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return super().clean(value).split()


class OperatorForm(SettingsForm):
    title = "Set by the operator"
    right = Right.OPERATE

    inbound = forms.BooleanField(label="Its hosted agents take calls", required=False)
    outbound = forms.BooleanField(label="It may call registered agents", required=False)
    allowed_networks = NetworksField("Private networks that it may call")
    webhook_networks = NetworksField("Private networks that its callers' webhooks may be in")
    max_running = forms.IntegerField(label="Runs that one worker carries for it at once", min_value=1)
    max_queued = forms.IntegerField(label="Runs that may wait for a worker", min_value=1)
    queue = forms.SlugField(
        label="Queue",
        max_length=64,
        help_text="Only workers that serve it carry this account's runs.",
    )


FORMS = {
    "general": OwnerForm,
    "policy": PolicyForm,
    "budget": BudgetForm,
    "groups": GroupsForm,
    "operator": OperatorForm,
}


@admin.register(Account, site=site)
class SettingsAdmin(TenantAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Account]:
        return Account.objects.none()  # These pages only ever show the request's own account.

    def changelist_view(self, request: AdminRequest, **bound_forms: SettingsForm) -> HttpResponseBase:
        cards = {name: form(request.actor) for name, form in FORMS.items() if form.applies()} | bound_forms
        return self.render(request, "account/settings", "Settings", cards=cards)

    @page("save/", post=Right.GOVERN)
    def save(self, request: AdminRequest) -> HttpResponseBase:
        card = request.POST.get("card", "")
        if card not in FORMS:
            raise Invalid("There are no such settings.")
        form = FORMS[card](request.actor, request.POST)
        request.actor.require(form.right)
        try:
            if form.is_valid():
                tenants.update_account(request.actor, **form.settings())
                return self.redirect_with_message(request, "The settings are saved.", "changelist")
        except Invalid as error:
            show_problems(form, error)
        return self.changelist_view(request, **{card: form})

    @page("export/", get=Right.READ)
    def export(self, request: AdminRequest) -> HttpResponseBase:
        account = request.actor.account
        headers = {"Content-Disposition": f'attachment; filename="{account.slug}.yaml"'}
        return HttpResponse(yaml_io.dump(export(account)), "application/yaml", headers=headers)

    @page("import/", get=Right.BUILD, post=Right.BUILD)
    def import_bundle(self, request: AdminRequest) -> HttpResponseBase:
        if request.method == "GET":
            return self.render(request, "account/import", "Import a bundle")
        return JsonResponse(importing.preview_or_apply(request))

    @page("erase/", get=Right.ERASE, post=Right.ERASE)
    def erase(self, request: AdminRequest) -> HttpResponseBase:
        return erasing.respond(request)
