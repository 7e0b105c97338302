"""Credentials and models."""

from typing import Any

from django.contrib import admin
from django.http import HttpResponseBase
from django.urls import reverse

from accounts.roles import Right
from audit.previews import masked
from dragoman.admin.base import page
from dragoman.admin.entries import EntryAdmin
from dragoman.admin.registry.forms import CredentialForm, LanguageModelForm
from dragoman.admin.registry.targets import TargetAdmin
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.admin.templatetags.dragoman import ago, local_time
from dragoman.bundles.credential_uses import addresses_in_use
from hosted.models import HostedAgent, Trigger
from registry import binding
from registry.channel_models import Channel
from registry.credential_types import CREDENTIAL_FIELDS
from registry.credential_types.signing import SigningSecret
from registry.models import Agent, Credential, LanguageModel, McpServer
from registry.specs import Env, recorded_address, value_of
from workflows.runs.actions import current_catalog


@admin.register(Credential, site=site)
class CredentialAdmin(EntryAdmin):
    entry_form = CredentialForm
    referring_models = (Agent, McpServer, Channel, LanguageModel)
    list_display = ["name", "type", "sent_only_to", "secret_set"]
    empty_text = (
        "A credential is a secret of yours for calling an agent, a model or an API. Once given, it is never shown."
    )
    removal_text = "Its secret is destroyed."

    def get_changelist_instance(self, request: Any) -> Any:
        changelist = super().get_changelist_instance(request)
        in_use = addresses_in_use(current_catalog(request.actor.account))
        for credential in changelist.result_list:
            credential.in_use = in_use[credential.name]
        return changelist

    def type(self, credential: Credential) -> str:
        return credential.type.label

    def sent_only_to(self, credential: Credential) -> str:
        if credential.is_address:
            return "The address that it holds"
        if isinstance(credential.type, SigningSecret) and not credential.addresses:
            return "Nowhere"
        return ", ".join(binding.display_names(credential.addresses, credential.in_use)) or "Not used yet"

    def links_to_users(self, request: AdminRequest, obj: Any) -> list[tuple[str, str]]:
        links = super().links_to_users(request, obj)
        for trigger in Trigger.objects.all():
            if trigger.spec.webhook and trigger.spec.webhook.credential == obj.name:
                links.append((trigger.name, reverse("admin:hosted_trigger_change", args=[trigger.pk])))
        return links

    def secret_set(self, credential: Credential) -> str:
        return ago(credential.secret_set_at) if credential.secret else "It has none"

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Credential) -> HttpResponseBase:
        obj.in_use = addresses_in_use(current_catalog(request.actor.account))[obj.name]
        form = CredentialForm(request.actor, obj)
        facts = {"Type": self.type(obj)}
        for key in CREDENTIAL_FIELDS:
            facts[key.replace("_", " ").capitalize()] = form.initial.get(key, "")
        if obj.secret:
            facts["Secret"] = f"Set by {obj.secret_set_by} on {local_time(obj.secret_set_at)}. It is never shown."
        if obj.secret_expires_at:
            facts["Certificate expires"] = local_time(obj.secret_expires_at)
        facts["Sent only to"] = self.sent_only_to(obj)
        users = self.links_to_users(request, obj)
        return self.render(request, "registry/facts", obj.name, facts=facts, users=users)


@admin.register(LanguageModel, site=site)
class LanguageModelAdmin(TargetAdmin):
    entry_form = LanguageModelForm
    referring_models = (HostedAgent,)
    list_display = ["name", "remote_name", "state", "base_url", "credential"]
    empty_text = (
        "A model is an OpenAI-compatible endpoint. Prompt recipes call it, and hosted agents read prose with it."
    )

    @admin.display(description="Model")
    def remote_name(self, model: LanguageModel) -> str:
        return value_of(model.spec.model)

    @admin.display(description="Base URL")
    def base_url(self, model: LanguageModel) -> str:
        address = model.spec.base_url
        return recorded_address(address) if isinstance(address, Env) else masked(address)

    def credential(self, model: LanguageModel) -> str | None:
        return model.spec.credential

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: LanguageModel) -> HttpResponseBase:
        spec = obj.spec
        facts = {
            "Model": self.remote_name(obj),
            "Base URL": self.base_url(obj),
            "Credential": spec.credential,
        }
        data = {"Headers": spec.headers, "Extra body": spec.extra_body}
        users = self.links_to_users(request, obj)
        return self.render(
            request,
            "registry/facts",
            obj.name,
            facts=facts,
            data=data,
            users=users,
            availability=self.availability(obj),
        )
