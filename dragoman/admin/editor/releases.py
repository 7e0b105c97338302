"""Releasing a draft, listing the versions and rolling back."""

from typing import Any

from django.http import Http404, HttpResponseBase, QueryDict

from accounts.roles import Actor, Right
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.editor import review
from dragoman.admin.requests import AdminRequest
from dragoman.bundles import versions
from dragoman.bundles.apply import TestsFailed, apply
from plumbing.errors import Conflict, Invalid, NotFound
from workflows.models import Definition, Version

SHOWN_VERSIONS = 200


def is_stale(obj: Definition) -> bool:
    """Whether a version has been released since the draft began."""
    return obj.draft is not None and obj.version is not None and obj.version.number != obj.draft_base


def edit_count(fields: QueryDict) -> int:
    """The definition's count of edits when the page that sent these fields was rendered."""
    edits = fields.get("edits", "")
    return int(edits) if edits.isdecimal() and len(edits) < 10 else -1


def release(actor: Actor, obj: Definition, data: Any, edits: int, force: bool) -> None:
    """Make `data` the live version, unless the definition has changed since it had `edits` edits."""

    def bundle() -> Any:
        if not Definition.objects.filter(pk=obj.pk, edits=edits).exists():
            raise Conflict(f"{obj.name} has changed since you opened this page. Look at the changes again.")
        return versions.release_bundle(actor, obj.name, obj.kind, data)

    apply(actor, bundle, force=force)


class ReleaseViews(TenantAdmin):
    def render_definition(
        self, request: AdminRequest, obj: Definition, template: str, title: str, **context: Any
    ) -> HttpResponseBase:
        """Render one of a definition's pages, with links to the others."""
        links = {name: self.url_of(name, obj.pk) for name in ("change", "versions", "release")}
        parent = None if template == "edit" else (obj.name, links["change"])
        return self.render(request, f"editor/{template}", title, obj=obj, links=links, parent=parent, **context)

    @page("<object_id>/versions/", get=Right.READ)
    def versions(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        """By default, the latest version is compared with the one before it."""
        history = versions.history(obj.name)
        shown = requested_version(request, obj, "version") or history.first()
        against = requested_version(request, obj, "against")
        if shown and not against:
            against = versions.previous(shown)
        context = {
            "versions": history.defer("definition")[:SHOWN_VERSIONS],
            "shown": shown,
            "against": against,
            "diff": shown and versions.difference(obj.account_id, against and against.definition, shown.definition),
        }
        return self.render_definition(request, obj, "versions", "Versions", **context)

    @page("<object_id>/release/", get=Right.BUILD, post=Right.BUILD)
    def release(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        """Release the draft, or with `?version=N` roll back to that version."""
        earlier = requested_version(request, obj, "version")
        data = earlier.definition if earlier else obj.draft
        if data is None or review.is_identical(data, obj.definition):
            message = "That is what is live already."
            return self.redirect_with_message(request, message, "change", obj.pk)

        stale = not earlier and is_stale(obj)
        context: dict[str, Any] = {"earlier": earlier, "stale": stale}
        if request.method == "POST":
            try:
                if stale and "replace" not in request.POST:
                    raise Conflict("Confirm that the draft replaces the newer version.")
                force = "force" in request.POST
                release(request.actor, obj, data, edit_count(request.POST), force=force)
            except Invalid as error:
                context["problems"] = error.problems
                context["tests_failed"] = isinstance(error, TestsFailed)
            else:
                obj.refresh_from_db()
                message = f"{obj.version} is live."
                return self.redirect_with_message(request, message, "change", obj.pk)

        context["diff"] = versions.difference(obj.account_id, obj.definition, data)
        if stale:
            base = Version.objects.filter(name=obj.name, number=obj.draft_base).first()
            context["missed"] = versions.difference(obj.account_id, base and base.definition, obj.definition)
        title = f"Roll back to v{earlier.number}" if earlier else "Release"
        return self.render_definition(request, obj, "release", title, **context)


def requested_version(request: AdminRequest, obj: Definition, parameter: str) -> Version | None:
    number = request.GET.get(parameter)
    if not number:
        return None
    try:
        return versions.find(obj.name, int(number))
    except (NotFound, ValueError):
        raise Http404("There is no such version.") from None
