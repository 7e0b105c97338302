"""Running a draft and its tests. Callers go on using the released version."""

from typing import Any
from uuid import UUID

from django.http import HttpResponseBase, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from accounts.roles import Right
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.editor import review
from dragoman.admin.editor.drafts import problems_as_json, read_draft_request
from dragoman.admin.editor.mockable import steps_for_tests
from dragoman.admin.requests import AdminRequest
from dragoman.admin.runs.composer import message_from
from dragoman.admin.runs.panels import poll_response
from dragoman.admin.runs.progress import RunProgress
from dragoman.admin.templatetags.dragoman import pretty
from plumbing.errors import Invalid
from plumbing.json_text import dumps
from protocol.types import State
from workflows import definitions, draft_credentials
from workflows.catalog import Catalog
from workflows.expectations import Result
from workflows.models import Definition, Run
from workflows.recipe_tests import run_tests
from workflows.rehearsals.workflow_tests import unreached_steps
from workflows.runs import actions

MAX_EXPECTATION_LENGTH = 20_000


class DraftRunViews(TenantAdmin):
    @page("<object_id>/try/", post=Right.RUN)
    def start(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        request.actor.require(Right.BUILD)  # The request brings its own definition to run.
        catalog = actions.current_catalog(request.actor.account)
        draft = review.with_stored_values(obj, review.load_source(request.POST.get("source", "")))
        try:
            runnable = definitions.check_definition(catalog, obj.name, obj.kind, draft)
            message = message_from(request)
            actions.check_data(message.parts, runnable.input)  # A run that cannot start binds nothing.
            draft_credentials.bind_and_save(request.actor, runnable)
            run = actions.start_run(request.actor, obj.name, message, draft=(obj.kind, draft))
        except Invalid as error:
            return JsonResponse({"problems": problems_as_json(error.problems)})
        return JsonResponse(
            {
                "progress": self.url_of("progress", run.pk),
                "page": reverse("admin:workflows_run_change", args=[run.pk]),
            }
        )

    @page("progress/<uuid:run_id>/", get=Right.READ_PAYLOADS)
    def progress(self, request: AdminRequest, run_id: UUID) -> HttpResponseBase:
        run = get_object_or_404(Run, pk=run_id)
        return poll_response(request, run, lambda: _describe_progress(run))

    @page("<object_id>/tests/", post=Right.BUILD)
    def tests(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        catalog = Catalog(request.actor.account)
        source = read_draft_request(request).source
        draft = review.with_stored_values(obj, review.load_source(source))
        try:
            subject = definitions.check_definition(catalog, obj.name, obj.kind, draft)
            draft_credentials.bind_in_memory(request.actor, catalog, subject)
        except Invalid as error:
            return JsonResponse({"problems": problems_as_json(error.problems)})
        results = run_tests(catalog, subject, request.actor.name)
        described = [_describe_result(result) for result in results]
        return JsonResponse({"results": described, "unreached": unreached_steps(subject, results)})

    @page("<object_id>/steps/", post=Right.BUILD)
    def steps(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        draft = review.load_source(read_draft_request(request).source)
        catalog = actions.current_catalog(request.actor.account)
        return JsonResponse({"steps": steps_for_tests(catalog, obj, draft)})


def _describe_progress(run: Run) -> dict[str, Any]:
    progress: dict[str, Any] = {
        "state": run.state,
        "waits": actions.waits_for_a_person(run),
        "steps": RunProgress(run).diagram()["states"],
        "error": run.error_message,
    }
    if run.state == State.COMPLETED:
        outcome = actions.outcome_of(run)
        progress["output"] = pretty(outcome.output)
        progress["files"] = len(outcome.files)
        progress["text"] = "" if outcome.text == outcome.output else outcome.text
    return progress


def _describe_result(result: Result) -> dict[str, Any]:
    described: dict[str, Any] = {"fault": result.fault}
    if result.output is not None:
        described |= {"output": pretty(result.output), "json": dumps(result.output)}
    if result.seen:
        described["steps"] = {key: _describe_step(times) for key, times in result.seen.items()}
        described["missing_mock"] = result.missing_mock
    return described


def _describe_step(times: list[dict[str, Any]]) -> dict[str, str]:
    """How a step ended in a test, and an expectation of that and of what it was sent."""
    expected = [{key: value for key, value in seen.items() if key not in ("output", "error")} for seen in times]
    json = dumps(expected if len(times) > 1 else expected[0])
    status = times[-1]["status"]
    return {
        "state": "waiting" if status == "running" else status,  # The test stopped there.
        "note": f"{len(times):,} times" if len(times) > 1 else "",
        "json": json if len(json) <= MAX_EXPECTATION_LENGTH else dumps({"status": status}),
    }
