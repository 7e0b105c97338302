"""The list of examples, and the page that adds one."""

from django.contrib import messages
from django.http import HttpResponseBase, HttpResponseRedirect
from django.urls import reverse

from dragoman.admin.examples.form import ExampleForm
from dragoman.admin.examples.offered import EXAMPLES, Example
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.admin.site import site
from dragoman.bundles.examples import example_text
from plumbing.errors import Invalid
from workflows.models import Definition


def list_or_add(request: AdminRequest) -> HttpResponseBase:
    name = request.GET.get("example")
    if name is None and request.method == "GET":
        return site.render(request, "examples/list", "Examples", examples=EXAMPLES)
    for example in EXAMPLES:
        if example.name == name:
            return _add(request, example)
    raise Invalid("There is no such example.")


def _add(request: AdminRequest, example: Example) -> HttpResponseBase:
    form = ExampleForm(example, post_data(request))
    if form.save(request.actor):
        messages.success(request, f"The example is added, with {', '.join(form.added)}.")
        definition = Definition.objects.get(name=example.opens)
        return HttpResponseRedirect(reverse(f"admin:workflows_{definition.kind}_change", args=[definition.pk]))
    context = {
        "form": form,
        "example": example,
        "text": example_text(example.name),
        "submit": "Add the example",
        "parent": ("Examples", request.path),
        "shows_tabs": False,
    }
    return site.render(request, "examples/add", example.title, **context)
