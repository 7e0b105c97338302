"""What a release would do: the results of the tests that it runs, and a replay of past runs.

The release page's script asks for these once the page has loaded, so neither holds up the page or the release.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponseBase, JsonResponse
from django.shortcuts import get_object_or_404

from accounts.roles import Right
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.editor.releases import edit_count, requested_version
from dragoman.admin.requests import AdminRequest, cleaned_query
from dragoman.admin.runs.panels import render_fragment
from dragoman.bundles import offline, replays
from plumbing import cpu
from plumbing.errors import Conflict, Invalid
from workflows.catalog import Runnable
from workflows.definitions import users_at_any_depth
from workflows.expectations import Result
from workflows.models import Definition, Kind, Run
from workflows.recipe_tests import run_tests
from workflows.rehearsals.replay import DEFAULT_RUNS, Verdict
from workflows.rehearsals.workflow_tests import unreached_steps

MAX_REPLAYED_RUNS = 1000  # Each is a row on the page.


class ReplayQuery(forms.Form):
    last = forms.IntegerField(required=False, min_value=1, max_value=MAX_REPLAYED_RUNS)


@dataclass
class TestedDefinition:
    runnable: Runnable
    results: list[Result]

    @property
    def unreached(self) -> list[str]:
        return unreached_steps(self.runnable, self.results)


class ReleaseCheckViews(TenantAdmin):
    """Each view takes the release page's `version`, and the `edits` that the page was rendered with."""

    @page("<object_id>/release/tests/", get=Right.BUILD)
    def release_tests(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        def context(bundle: Any) -> dict[str, Any]:
            tested = _test(request, obj, bundle)
            results = [result for each in tested for result in each.results]
            return {
                "tested": tested,
                "failed": sum(bool(result.fault) for result in results),
                "ran": sum(not result.is_skipped for result in results),
            }

        return _fragment_response(request, obj, "release_tests", context)

    @page("<object_id>/release/replay/", post=Right.BUILD)
    def release_replay(self, request: AdminRequest, obj: Definition) -> HttpResponseBase:
        """This is a POST, since a replay is logged."""
        last = cleaned_query(ReplayQuery(request.GET)).get("last", DEFAULT_RUNS)

        def context(bundle: Any) -> dict[str, Any]:
            report = replays.replay(request.actor, obj.name, bundle, last, runs_with_diffs=0)
            return {"report": report, "same": report.counts[Verdict.SAME]}

        return _fragment_response(request, obj, "release_replay", context)

    @page("<object_id>/release/replay/<uuid:run_id>/", get=Right.BUILD)
    def release_replayed_run(self, request: AdminRequest, obj: Definition, run_id: UUID) -> HttpResponseBase:
        run = get_object_or_404(Run, pk=run_id)

        def context(bundle: Any) -> dict[str, Any]:
            return {"run": run, "effects": replays.replay_one(request.actor, run, bundle)}

        return _fragment_response(request, obj, "release_replayed_run", context)


def _fragment_response(
    request: AdminRequest, obj: Definition, template: str, context_for: Callable[[Any], dict[str, Any]]
) -> JsonResponse:
    """`context_for` gets the bundle that the release would apply. A bundle that has problems still gets a 200."""
    try:
        context = context_for(_bundle(request, obj))
    except Invalid as error:
        return JsonResponse({"problems": [{"message": str(problem), "path": []} for problem in error.problems]})
    return JsonResponse({"html": render_fragment(request, f"editor/{template}", obj=obj, **context)})


def _bundle(request: AdminRequest, obj: Definition) -> dict[str, Any]:
    earlier = requested_version(request, obj, "version")
    data = earlier.definition if earlier else obj.draft
    if data is None or obj.edits != edit_count(request.GET):
        raise Conflict(f"{obj.name} has changed since you opened this page. Reload it.")
    return {f"{obj.kind}s": {obj.name: data}}


def _test(request: AdminRequest, obj: Definition, bundle: Any) -> list[TestedDefinition]:
    """The definition's own tests, and then those of the workflows that use it. A test that makes calls is skipped."""
    catalog = offline.propose(request.actor, bundle).after
    users = [catalog.runnable(name) for name in sorted(users_at_any_depth(catalog, {obj.name}) - {obj.name})]
    tested = []
    for runnable in [catalog.runnable(obj.name), *(user for user in users if user.kind == Kind.WORKFLOW)]:
        cpu.take_turn()
        results = run_tests(catalog, runnable, request.actor.name, may_call=False)
        if results:
            tested.append(TestedDefinition(runnable, results))
    return tested
