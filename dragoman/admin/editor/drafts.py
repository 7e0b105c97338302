"""The views that the editor's script calls to save and check a draft.

Definitions are sent as text, since JavaScript would reorder keys and round numbers. A draft that has
problems still gets a 200.
"""

from typing import Any

import msgspec
from django.db import transaction
from django.http import HttpResponseBase, JsonResponse
from django.utils.crypto import salted_hmac
from msgspec import Struct

from accounts.roles import Right
from audit.models import Change
from audit.references import without_values
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.editor import choices, review
from dragoman.admin.editor.releases import is_stale
from dragoman.admin.requests import AdminRequest
from dragoman.admin.templatetags.dragoman import diff_lines
from dragoman.bundles import versions
from plumbing import yaml_io
from plumbing.errors import Invalid, Problem
from plumbing.json_text import dumps
from workflows import definitions
from workflows.models import Definition
from workflows.runs import actions


class DraftRequest(Struct):
    source: str  # JSON from the form, or YAML from its tab
    edits: int = -1  # the count of edits that the page last saw
    digest: str = ""  # of the draft that was stored then
    is_yaml: bool = False
    place: list[str | int] = []  # the path of the expression that wants a value


def read_draft_request(request: AdminRequest) -> DraftRequest:
    try:
        return msgspec.json.decode(request.body, type=DraftRequest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"The request cannot be read: {error}.") from None


def problems_as_json(problems: list[Problem]) -> list[dict[str, Any]]:
    return [problem._asdict() | {"place": problem.place} for problem in problems]


def _digest_of_draft(obj: Definition) -> str:
    """The digest is keyed, since a draft may hold values that the browser is never sent."""
    return salted_hmac(f"draft of {obj.pk}", repr(obj.draft), algorithm="sha256").hexdigest()


def draft_status(obj: Definition) -> dict[str, Any]:
    return {
        "edits": obj.edits,
        "digest": _digest_of_draft(obj),
        "version": obj.version and obj.version.number,
        "is_draft": obj.draft is not None,
        "is_stale": is_stale(obj),
        "base": obj.draft_base,
    }


def draft_content(data: Any) -> dict[str, str]:
    """A draft as the browser gets it. A draft that is text is YAML that does not parse."""
    if isinstance(data, str):
        return {"yaml": data}
    return {"json": dumps(without_values(data))}


def review_draft(request: AdminRequest, obj: Definition, source: str, with_lines: bool = False) -> dict[str, Any]:
    """The draft's problems, and the outlines of its input and output schemas."""
    catalog = actions.current_catalog(request.actor.account)
    problems = review.problems_in(catalog, obj, source)
    if with_lines and any(problem.path and not problem.line for problem in problems):
        problems = yaml_io.Document(None, source).locate(Invalid(*problems)).problems
    data = _data_or_text(source)
    if not isinstance(data, dict):
        data = {}
    return {
        "problems": problems_as_json(problems),
        "expects": {
            "input": choices.schema_outline(data.get("input_schema")),
            "output": choices.schema_outline(data.get("output_schema")),
        },
    }


def _data_or_text(source: str) -> Any:
    try:
        return review.load_source(source)
    except Invalid:
        return source


def _has_seen(stored: Definition, body: DraftRequest) -> bool:
    """Whether the page has seen what its save would replace.

    A release counts as an edit, but it leaves an existing draft as it is. So releases alone are no
    conflict: the draft is saved, and shown as behind the live version.
    """
    if body.edits == stored.edits:
        return True
    return stored.draft is not None and body.digest == _digest_of_draft(stored)


def _last_editor(stored: Definition) -> str:
    if stored.draft is not None:
        return stored.drafted_by
    # The last edit was a release, or the discarding of a draft.
    logged = Change.objects.filter(kind=stored.kind, name=stored.name).order_by("pk").last()
    return logged.actor if logged else ""


def _conflict_response(stored: Definition, attempted: Any) -> JsonResponse:
    theirs = review.working_copy(stored)
    conflict = {
        "by": _last_editor(stored),
        "diff": diff_lines(versions.difference(stored.account_id, attempted, theirs)),
        "status": draft_status(stored),
        **draft_content(theirs),
    }
    return JsonResponse({"conflict": conflict})


class DraftViews(TenantAdmin):
    @page("<object_id>/draft/", post=Right.BUILD)
    def draft(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        """Save the draft, whatever its problems, and check it."""
        body = read_draft_request(request)
        data = _data_or_text(body.source)
        with transaction.atomic():
            saved = definitions.locked(obj)
            data = review.with_stored_values(saved, data)
            if _has_seen(saved, body):
                saved = definitions.save_draft(request.actor, saved.name, saved.kind, data, saved.edits)
        # If the same draft is stored already, this request repeats a save whose reply was lost.
        if not review.is_identical(review.working_copy(saved), data):
            return _conflict_response(saved, data)
        reply = review_draft(request, saved, body.source, with_lines=body.is_yaml)
        reply["status"] = draft_status(saved)
        if body.is_yaml:
            reply |= draft_content(data)
        return JsonResponse(reply)

    @page("<object_id>/yaml/", post=Right.READ)
    def yaml(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        """Convert the posted draft to YAML, and give its problems with their lines."""
        text = yaml_io.dump(review.load_source(read_draft_request(request).source))
        return JsonResponse(review_draft(request, obj, text, with_lines=True) | {"yaml": text})

    @page("<object_id>/sources/", post=Right.BUILD)
    def sources(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        body = read_draft_request(request)
        catalog = actions.current_catalog(request.actor.account)
        draft = review.load_source(body.source)
        return JsonResponse({"sources": choices.sources(catalog, obj, draft, tuple(body.place))})
