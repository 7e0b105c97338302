"""Publishing, and a hosted agent's page."""

from typing import Any

from django.contrib import admin
from django.db.models import Prefetch, QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase

from accounts.roles import Right
from audit.changes import last_removed_at
from audit.models import Invocation
from dragoman.admin.audit.calls import latest_calls
from dragoman.admin.base import page
from dragoman.admin.entries import SwitchableAdmin, definition_links, removal_message
from dragoman.admin.hosted import chat_settings, mcp_settings, snippets
from dragoman.admin.hosted.examples import example_for, example_on_card
from dragoman.admin.hosted.forms import GATEWAY_SKILLS_NOTE, CallerForm, HostedAgentForm, KeyForm, skills_of
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.admin.site import site
from dragoman.admin.templatetags.dragoman import badge
from dragoman.bundles import callers
from dragoman.pagination import paginate
from hosted import publishing
from hosted.models import Caller, HostedAgent, Key, PushAttempt, Webhook
from hosted.views import base_url_of
from plumbing.errors import Invalid
from protocol.a2a.card import Skill
from workflows.runs.actions import current_catalog

ATTEMPTS_SHOWN = 20


def _get_or_404(objects: QuerySet[Any], pk: int) -> Any:
    obj = objects.filter(pk=pk).first()
    if obj is None:
        raise Http404(f"This hosted agent has no such {objects.model._meta.verbose_name}.")
    return obj


@admin.register(HostedAgent, site=site)
class HostedAgentAdmin(SwitchableAdmin):
    entry_form = HostedAgentForm
    list_display = ["name", "skills", "access", "state", "path"]
    add_label = "Publish"
    empty_text = "Publish a recipe, a workflow or a registered agent, and any A2A client can call it with a key."
    removal_text = "Its address stops answering, and its callers and their keys go with it."

    def get_queryset(self, request: HttpRequest) -> QuerySet[HostedAgent]:
        return super().get_queryset(request).select_related("account")

    def skills(self, agent: HostedAgent) -> str:
        return f"Gateway to {agent.spec.agent}" if agent.spec.agent else ", ".join(agent.spec.skills)

    def access(self, agent: HostedAgent) -> str:
        if agent.spec.public:
            return "Public"
        return "Keys and OIDC" if agent.spec.oidc else "Keys"

    def state(self, agent: HostedAgent) -> str:
        return badge("on", "good") if agent.spec.enabled else badge("switched off", "wary")

    @page("add/", get=Right.BUILD, post=Right.BUILD)
    def add(self, request: AdminRequest) -> HttpResponseBase:
        skill = request.GET.get("skill", "")
        target = request.GET.get("agent", "")
        initial = {"name": skill or target, "skills": [skill], "agent": target}
        form = HostedAgentForm(request.actor, None, post_data(request), initial=initial)
        agent = form.save()
        if agent:
            key, secret = publishing.create_key(request.actor, agent)
            return self.render_agent(request, agent, key, secret)
        return self.render(request, "hosted/publish", "Publish", form=form, submit="Publish")

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: HostedAgent) -> HttpResponseBase:
        return self.render_agent(request, obj)

    def render_agent(
        self,
        request: AdminRequest,
        agent: HostedAgent,
        key: Key | None = None,
        secret: str | None = None,
    ) -> HttpResponseBase:
        """A new key's secret is only in this response. It is never put in the session or a message."""
        url = base_url_of(request) + agent.path
        mcp_url = base_url_of(request) + agent.mcp_path
        allowed = key.caller.spec.skills if key else None
        skills = skills_of(agent)
        skill = next((each for each in skills if not allowed or each.id in allowed), Skill(""))
        catalog = current_catalog(agent.account)
        gateway = catalog.agents.get(agent.spec.agent or "")
        example = example_on_card(skill) if gateway else example_for(catalog.runnable(skill.id))
        chat_url = base_url_of(request) + agent.chat_path
        model = f"{agent.name}/{skill.id}" if len(skills) > 1 else agent.name
        context = {
            "agent": agent,
            "key": key,
            "secret": secret,
            "card_url": snippets.card_url(url),
            "snippets": snippets.snippets(url, skill.id, example.value, secret),
            "mcp_url": mcp_url,
            "mcp_settings": mcp_settings.settings_for(agent.name, mcp_url, secret),
            "key_placeholder": mcp_settings.KEY_PLACEHOLDER,
            "chat_url": chat_url,
            "chat_settings": chat_settings.settings_for(agent.name, chat_url, model, example.value, secret),
            "example": example,
            "gateway": gateway,
            "card_skills": skills,
            "skills_note": GATEWAY_SKILLS_NOTE,
            "variable": snippets.KEY_VARIABLE,
            "access": self.access(agent),
            "skills": definition_links(agent.spec.skills),
            "callers": agent.callers.prefetch_related(Prefetch("keys", Key.objects.order_by("-pk"))),
            "key_form": KeyForm(agent),
            "calls": latest_calls(
                direction=Invocation.Direction.INBOUND,
                kind=Invocation.Kind.AGENT,
                agent=agent.name,
                since=last_removed_at(self.kind, agent.name),
            ),
        }
        return self.render(request, "hosted/agent", agent.name, **context)

    @page("<object_id>/keys/", post=Right.BUILD)
    def create_key(self, request: AdminRequest, obj: HostedAgent) -> HttpResponseBase:
        form = KeyForm(obj, request.POST)
        if not form.is_valid():
            raise Invalid("Choose one of the callers, and when the key expires.")
        key, secret = publishing.create_key(request.actor, obj, **form.cleaned_data)
        return self.render_agent(request, obj, key, secret)

    @page("<object_id>/keys/<int:key>/revoke/", post=Right.BUILD)
    def revoke_key(self, request: AdminRequest, obj: HostedAgent, key: int) -> HttpResponseBase:
        found = _get_or_404(Key.objects.filter(caller__agent=obj), key)
        publishing.revoke_key(request.actor, found)
        return self.redirect_with_message(request, f"The key {found} is revoked.", "change", obj.pk)

    @page("<object_id>/callers/add/", get=Right.BUILD, post=Right.BUILD)
    def add_caller(self, request: AdminRequest, obj: HostedAgent) -> HttpResponseBase:
        return self.caller_form_view(request, obj, None)

    @page("<object_id>/callers/<int:caller>/", get=Right.BUILD, post=Right.BUILD)
    def edit_caller(self, request: AdminRequest, obj: HostedAgent, caller: int) -> HttpResponseBase:
        return self.caller_form_view(request, obj, _get_or_404(obj.callers.all(), caller))

    def caller_form_view(self, request: AdminRequest, agent: HostedAgent, caller: Caller | None) -> HttpResponseBase:
        form = CallerForm(agent, caller, post_data(request))
        name = form.save(request.actor)
        if name:
            message = f"The caller {name} is saved."
            return self.redirect_with_message(request, message, "change", agent.pk)
        title = f"Caller {caller}" if caller else "New caller"
        return self.render(request, "form", title, form=form, parent=self.breadcrumb(agent))

    @page("<object_id>/callers/<int:caller>/remove/", post=Right.BUILD)
    def remove_caller(self, request: AdminRequest, obj: HostedAgent, caller: int) -> HttpResponseBase:
        found = _get_or_404(obj.callers.all(), caller)
        changes = callers.remove(request.actor, found)
        message = removal_message(f"caller {found}", changes)
        return self.redirect_with_message(request, message, "change", obj.pk)

    @page("<object_id>/deliveries/", get=Right.READ)
    def deliveries(self, request: AdminRequest, obj: HostedAgent) -> HttpResponseBase:
        latest_attempts = PushAttempt.objects.order_by("-pk")[:ATTEMPTS_SHOWN]
        all_webhooks = (
            Webhook.objects.filter(run__agent=obj.name)
            .select_related("run")
            .prefetch_related(Prefetch("attempts", latest_attempts, to_attr="latest"))
        )
        removed_at = last_removed_at(self.kind, obj.name)
        if removed_at:
            all_webhooks = all_webhooks.filter(run__created_at__gte=removed_at)
        webhooks, older = paginate(all_webhooks, ("-id",), request.GET.get("before"))
        context = {"webhooks": webhooks, "older": older, "parent": self.breadcrumb(obj)}
        return self.render(request, "hosted/deliveries", "Push deliveries", **context)
