"""The lists of workflows and recipes, and the page that edits one."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html_join

from accounts.roles import Actor, Right
from dragoman.admin.base import page, show_problems
from dragoman.admin.editor import choices, drafts, review
from dragoman.admin.editor.draft_runs import DraftRunViews
from dragoman.admin.editor.openapi import OpenApiViews
from dragoman.admin.editor.release_checks import ReleaseCheckViews
from dragoman.admin.editor.releases import ReleaseViews, edit_count, is_stale
from dragoman.admin.editor.saved_tests import SavedTestViews
from dragoman.admin.examples.pages import list_or_add
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.admin.site import site
from dragoman.admin.templatetags.dragoman import ago, badge
from dragoman.bundles import apply
from dragoman.bundles.format import SECTIONS
from hosted.models import HostedAgent, Trigger
from plumbing.errors import Conflict, Invalid
from workflows import definitions
from workflows.models import Definition, Recipe, Workflow
from workflows.runs import actions
from workflows.specs import AnyRecipe


class WorkflowForm(forms.Form):
    name = forms.CharField(
        widget=forms.TextInput({"autofocus": True}),
        help_text="Letters, digits, '-' and '_'. Steps and callers know it by this name, which cannot be changed.",
    )
    description = forms.CharField(required=False, help_text="What it does, as a caller will read it.")

    def draft(self) -> dict[str, Any]:
        draft = {}
        if self.cleaned_data["description"]:
            draft["description"] = self.cleaned_data["description"]
        return draft | self.body()

    def body(self) -> dict[str, Any]:
        return {"steps": []}


def _recipe_kind_choices() -> list[tuple[str, str]]:
    return [(key, kind.editor.help) for key, kind in AnyRecipe.kinds().items()]


class RecipeForm(WorkflowForm):
    kind = forms.ChoiceField(choices=_recipe_kind_choices)

    def body(self) -> dict[str, Any]:
        kind = self.cleaned_data["kind"]
        return {kind: AnyRecipe.kinds()[kind].editor.initial}


def hosted_agents_by_skill() -> dict[str, list[HostedAgent]]:
    by_skill: dict[str, list[HostedAgent]] = {}
    for agent in HostedAgent.objects.all():
        for skill in agent.spec.skills:
            by_skill.setdefault(skill, []).append(agent)
    return by_skill


def _lock_as_seen(request: AdminRequest, obj: Definition) -> None:
    """Take the account's lock, and refuse if the definition is no longer what the posted page showed."""
    if definitions.locked(obj).edits != edit_count(request.POST):
        raise Conflict(f"Someone has changed {obj.name} since you opened it. Look at it again first.")


def _remove(actor: Actor, obj: Definition) -> None:
    try:
        apply.remove(actor, f"{obj.kind}s", obj.name)
    except Invalid as error:
        # The path of each problem starts with the section and the name of an entry that uses it.
        paths = [problem.path for problem in error.problems if len(problem.path) > 1]
        users = {f"the {SECTIONS[str(path[0])]} {path[1]}" for path in paths}
        if not users:
            raise
        names = ", ".join(sorted(users))
        raise Conflict(f"{obj.name} is in use, so it stays. First change {names}.") from None


class DefinitionAdmin(drafts.DraftViews, ReleaseViews, ReleaseCheckViews, DraftRunViews):
    list_display = (
        "name",
        "short_description",
        "live_version",
        "draft_state",
        "published_in",
        "changed",
    )
    search_fields = ("name",)
    add_form_class = WorkflowForm

    @property
    def kind(self) -> str:
        return str(self.opts.model_name)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Definition]:
        return self.model.objects.filter(kind=self.kind).select_related("version")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        by_skill = hosted_agents_by_skill()
        for obj in changelist.result_list:
            obj.publishers = by_skill.get(obj.name, [])
        return changelist

    @admin.display(description="Description")
    def short_description(self, obj: Definition) -> str:
        data = obj.definition or obj.draft
        text = str(data.get("description", "")) if isinstance(data, dict) else ""
        return text if len(text) <= 70 else text[:69] + "…"

    @admin.display(description="Version")
    def live_version(self, obj: Definition) -> str:
        if obj.version is None:
            return badge("not released")
        if obj.version.forced:
            return badge(f"v{obj.version.number}, forced", "wary")
        return f"v{obj.version.number}"

    @admin.display(description="Draft")
    def draft_state(self, obj: Definition) -> str | None:
        if obj.draft is None:
            return None
        return badge("behind the live version", "wary") if is_stale(obj) else badge("draft", "busy")

    @admin.display(description="Published in")
    def published_in(self, obj: Any) -> str | None:
        url_name = "admin:hosted_hostedagent_change"
        links = [(reverse(url_name, args=[agent.pk]), agent.name) for agent in obj.publishers]
        return format_html_join(", ", '<a href="{}">{}</a>', links) or None

    @admin.display(ordering="updated_at")
    def changed(self, obj: Definition) -> str:
        return ago(obj.updated_at)

    @page("add/", get=Right.BUILD, post=Right.BUILD)
    def add(self, request: AdminRequest) -> HttpResponseBase:
        form = self.add_form_class(post_data(request))
        if form.is_valid():
            name = form.cleaned_data["name"]
            try:
                obj = definitions.save_draft(request.actor, name, self.kind, form.draft())
                return redirect(self.url_of("change", obj.pk))
            except Invalid as error:
                show_problems(form, error)
        return self.render(request, "editor/add", f"New {self.kind}", form=form, kind=self.kind)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        catalog = actions.current_catalog(request.actor.account)
        content = drafts.draft_content(review.working_copy(obj))
        [source] = content.values()
        editor_data = {
            "name": obj.name,
            "kind": obj.kind,
            "read_only": not request.actor.can(Right.BUILD),
            "status": drafts.draft_status(obj),
            "targets": choices.targets(catalog),
            **choices.sample_input(request.actor, request.GET.get("sample", "")),
            **content,
            **drafts.review_draft(request, obj, source),
        }
        user_names = definitions.users_of(catalog, "definition", obj.name)
        context = {
            "editor_data": editor_data,
            "publishers": hosted_agents_by_skill().get(obj.name),
            "triggers": [trigger for trigger in Trigger.objects.all() if trigger.definition.get("run") == obj.name],
            "users": Definition.objects.filter(name__in=user_names),
        }
        return self.render_definition(request, obj, "edit", obj.name, **context)

    @page("<object_id>/discard/", post=Right.BUILD)
    def discard(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        if obj.version is None:
            raise Conflict(f"{obj.name} has no released version to go back to. Remove it instead.")
        with transaction.atomic():
            _lock_as_seen(request, obj)
            definitions.save_draft(request.actor, obj.name, self.kind, None, edit_count(request.POST))
        return self.redirect_with_message(request, "The draft is discarded.", "change", obj.pk)

    @page("<object_id>/remove/", post=Right.BUILD)
    def remove(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        # A removal fetches no card and runs no test, so it may be applied in a transaction.
        with transaction.atomic():
            _lock_as_seen(request, obj)
            _remove(request.actor, obj)
        message = f"The {self.kind} {obj.name} is removed."
        return self.redirect_with_message(request, message, "changelist")


@admin.register(Workflow, site=site)
class WorkflowAdmin(DefinitionAdmin, SavedTestViews):
    add_label = "New workflow"
    empty_text = "A workflow calls agents and recipes step by step, and can branch, loop and wait for people."

    @page("examples/", get=Right.BUILD, post=Right.BUILD)
    def examples(self, request: AdminRequest) -> HttpResponseBase:
        return list_or_add(request)


@admin.register(Recipe, site=site)
class RecipeAdmin(DefinitionAdmin, OpenApiViews):
    add_form_class = RecipeForm
    add_label = "New recipe"
    empty_text = "A recipe is one typed operation: a computation, a prompt, a REST call or a Python function."
