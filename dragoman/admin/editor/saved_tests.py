"""Save as a test: the page that shows what a test would keep of a run, and adds the test to the draft."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django import forms
from django.db import transaction
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from accounts.roles import Actor, Right
from audit import changes
from audit.previews import MASK, masked
from dragoman.admin.base import TenantAdmin, page, show_problems
from dragoman.admin.editor import review
from dragoman.admin.requests import AdminRequest
from plumbing import validation, yaml_io
from plumbing.errors import Conflict, Invalid, Path, Problem
from plumbing.json_text import encode
from workflows import definitions, specs
from workflows.models import Definition, Kind, Run
from workflows.rehearsals import saved_tests
from workflows.runs import actions

MAX_TEST_BYTES = 200_000  # The editor sends the whole draft at every pause.
MAX_NAMED_SECRETS = 10


class SavedTestForm(forms.Form):
    name = forms.CharField(help_text="Say what the test shows, such as “a large refund needs approval”.")
    content = forms.CharField(
        label="The test",
        widget=forms.Textarea({"rows": 20, "spellcheck": "false", "wrap": "off"}),
        help_text="Replace anything that should not be kept. Change a value everywhere, so that the test still passes.",
    )

    def clean_content(self) -> dict[str, Any]:
        try:
            document = yaml_io.load(self.cleaned_data["content"])
            with document.placing() as test:
                validation.read(test, specs.WorkflowTest)
        except Invalid as error:
            raise forms.ValidationError([str(problem) for problem in error.problems]) from None
        return test

    def test(self) -> dict[str, Any]:
        rest = {key: value for key, value in self.cleaned_data["content"].items() if key != "name"}
        return {"name": self.cleaned_data["name"]} | rest


class SavedTestViews(TenantAdmin):
    @page("save-test/<uuid:run_id>/", get=Right.BUILD, post=Right.BUILD)
    def save_test(self, request: AdminRequest, run_id: UUID) -> HttpResponseBase:
        run = get_object_or_404(Run, pk=run_id)
        context: dict[str, Any] = {"run": run}
        try:
            workflow = _workflow_of(run)
            test = _test_from(request.actor, run)
        except Invalid as error:
            context["refusal"] = str(error)
        else:
            form = SavedTestForm(initial={"name": test.pop("name"), "content": yaml_io.dump(test)})
            if request.method == "POST":
                form = SavedTestForm(request.POST)
            if form.is_valid():
                try:
                    number = _add_to_draft(request.actor, workflow, run, form.test())
                    return redirect(f"{self.url_of('change', workflow.pk)}?test={number}")
                except Invalid as error:
                    show_problems(form, error)
            context |= {"form": form, "test": test, "secrets": list(_likely_secrets(test))[:MAX_NAMED_SECRETS]}
        parent = (str(run), reverse("admin:workflows_run_change", args=[run.pk]))
        return self.render(request, "editor/save_test", "Save as a test", parent=parent, **context)


def _workflow_of(run: Run) -> Definition:
    workflow = Definition.objects.filter(name=run.name, kind=Kind.WORKFLOW).first()
    if workflow is None:
        raise Conflict("This run is not of any of the account's workflows.")
    return workflow


def _test_from(actor: Actor, run: Run) -> dict[str, Any]:
    test = saved_tests.test_from(actor, actions.current_catalog(actor.account), run)
    size = len(encode(test))
    if size > MAX_TEST_BYTES:
        raise Invalid(f"The test would hold {size:,} bytes, and the limit is {MAX_TEST_BYTES:,}. Choose a smaller run.")
    return yaml_io.checked_copy(test)


@transaction.atomic
def _add_to_draft(actor: Actor, workflow: Definition, run: Run, test: dict[str, Any]) -> int:
    """Returns the test's number. It is added to the draft as it is now, so nobody's edit is lost."""
    stored = definitions.locked(workflow)
    draft = review.working_copy(stored)
    if not isinstance(draft, dict) or not isinstance(draft.get("tests", []), list):
        raise Conflict(f"The draft of {stored.name} cannot be read. Mend it in the editor first.")
    tests = [*draft.get("tests", []), test]
    # The editor must be able to send the draft back, so it is held to the limits of size and depth.
    extended = yaml_io.load(encode(draft | {"tests": tests})).data
    definitions.save_draft(actor, stored.name, stored.kind, extended, stored.edits)
    changes.log_action(actor, "saved as a test", "run", str(run.pk), after={"workflow": stored.name})
    return len(tests)


def _likely_secrets(value: Any, path: Path = ()) -> Iterator[str]:
    """The places of the texts that an audit preview would mask."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from _likely_secrets(item, (*path, key))
    elif isinstance(value, str) and MASK not in value and MASK in masked(f"{path[-1]}: {value}"):
        yield Problem("", path).place
