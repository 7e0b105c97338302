"""Pages that add, edit and remove the named entries of a bundle, such as agents and models."""

from typing import Any, ClassVar

from django.http import HttpResponseBase
from django.urls import reverse

from accounts.roles import Right
from audit.models import Change
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.forms import EntryForm
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.bundles import callers
from dragoman.bundles.apply import apply, switch
from dragoman.bundles.format import SECTIONS, name_of
from plumbing.errors import Invalid
from workflows import definitions
from workflows.models import Definition
from workflows.runs.actions import current_catalog


def definition_links(names: list[str]) -> list[tuple[str, str]]:
    """The name and the editor's URL of each of these recipes and workflows."""
    found = Definition.objects.filter(name__in=names).values_list("name", "kind", "pk")
    return [(name, reverse(f"admin:workflows_{kind}_change", args=[pk])) for name, kind, pk in found]


def removal_message(subject: str, changes: list[Change]) -> str:
    message = f"The {subject} is removed."
    keys = _revoked_key_names(changes)
    if keys:
        message += f" These keys no longer work: {', '.join(keys)}."
    return message


def _revoked_key_names(changes: list[Change]) -> list[str]:
    return [name_of(change) for change in callers.revoked_keys(changes)]


class EntryAdmin(TenantAdmin):
    entry_form: ClassVar[type[EntryForm]]
    form_template = "form"
    removal_text = ""  # says what is lost when an entry is removed
    referring_models: ClassVar[tuple[Any, ...]] = ()  # their entries can name an entry of this model
    search_fields = ["name"]

    @page("add/", get=Right.BUILD, post=Right.BUILD)
    def add(self, request: AdminRequest) -> HttpResponseBase:
        return self.show_form(request, None, f"New {self.kind}")

    @page("<object_id>/edit/", get=Right.BUILD, post=Right.BUILD)
    def edit(self, request: AdminRequest, obj: Any) -> HttpResponseBase:
        return self.show_form(request, obj, "Edit", parent=self.breadcrumb(obj))

    def show_form(self, request: AdminRequest, obj: Any, title: str, **context: Any) -> HttpResponseBase:
        form = self.entry_form(request.actor, obj, post_data(request))
        saved = form.save()
        if saved:
            message = f"The {self.kind} {saved} is saved."
            return self.redirect_with_message(request, message, "change", saved.pk)
        return self.render(request, self.form_template, title, form=form, **context)

    @page("<object_id>/remove/", get=Right.BUILD, post=Right.BUILD)
    def remove(self, request: AdminRequest, obj: Any) -> HttpResponseBase:
        """A GET tries the removal as a dry run, to show what it would do or what prevents it."""
        is_confirmed = request.method == "POST"
        subject = f"{self.kind} {obj}"
        context: dict[str, Any] = {"what": f"the {subject}", "text": self.removal_text}
        removals = [(self.entry_form.section, obj.name)]
        try:
            changes = apply(request.actor, {}, remove=removals, dry_run=not is_confirmed)
        except Invalid as error:
            context["problems"] = error.problems
            context["users"] = self.links_to_users(request, obj)
        else:
            if is_confirmed:
                message = removal_message(subject, changes)
                return self.redirect_with_message(request, message, "changelist")
            context["keys"] = _revoked_key_names(changes)
        return self.render(request, "remove", "Remove", parent=self.breadcrumb(obj), **context)

    @property
    def kind(self) -> str:
        return SECTIONS[self.entry_form.section]

    def breadcrumb(self, obj: Any) -> tuple[str, str]:
        return obj.name, self.url_of("change", obj.pk)

    def links_to_users(self, request: AdminRequest, obj: Any) -> list[tuple[str, str]]:
        """The name and URL of each definition and entry that refers to this entry."""
        catalog = current_catalog(request.actor.account)
        links = definition_links(definitions.users_of(catalog, self.kind, obj.name))
        section = self.entry_form.section
        for model in self.referring_models:
            url_name = f"admin:{model._meta.app_label}_{model._meta.model_name}_change"
            for entry in model.objects.only("name", "definition"):
                if entry.definition.get(self.kind) == obj.name or obj.name in entry.definition.get(section, ()):
                    links.append((entry.name, reverse(url_name, args=[entry.pk])))
        return links


class SwitchableAdmin(EntryAdmin):
    """For entries that have the key `enabled`."""

    @page("<object_id>/switch/", post=Right.BUILD)
    def switch(self, request: AdminRequest, obj: Any) -> HttpResponseBase:
        position = request.POST.get("switch")
        if position not in ("on", "off"):
            raise Invalid("Switch it on or off.")
        switch(request.actor, self.entry_form.section, obj.name, enabled=position == "on")
        return self.redirect_with_message(request, f"The {self.kind} {obj} is switched {position}.", "change", obj.pk)
