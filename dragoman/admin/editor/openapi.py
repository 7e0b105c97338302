"""The page that makes recipes from an OpenAPI document. The bundle is then imported like any other."""

from typing import Any

from django import forms
from django.http import HttpResponseBase, JsonResponse
from msgspec import to_builtins

from accounts.roles import Right
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.forms import set_choices, text_field
from dragoman.admin.repeats import allow_repeat
from dragoman.admin.requests import AdminRequest
from dragoman.bundles.openapi.importer import Importer, OpenApiOptions
from plumbing import validation, yaml_io
from plumbing.errors import Invalid
from registry.models import Credential


class OptionsForm(forms.Form):
    base_url = text_field("Address", "Optional: in place of the document's servers.", inputmode="url")
    credential = forms.ChoiceField(required=False)
    prefix = text_field("Prefix", "Optional: starts the name of each recipe and credential.")  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__()
        names = [credential.name for credential in Credential.objects.all() if not credential.is_address]
        set_choices(self.fields["credential"], names, ("", "As the document says"))


class OpenApiViews(TenantAdmin):
    imports_openapi = True  # The list then links to this page.

    @page("openapi/", get=Right.BUILD, post=Right.BUILD)
    def openapi(self, request: AdminRequest) -> HttpResponseBase:
        if request.method == "GET":
            return self.render(request, "editor/openapi", "Import from OpenAPI", form=OptionsForm())
        response = JsonResponse(_list_or_convert(request))
        allow_repeat(response)  # Nothing has changed, so the reply need not be stored.
        return response


def _list_or_convert(request: AdminRequest) -> dict[str, Any]:
    file = request.FILES.get("document")
    if not file:
        raise Invalid("Choose a file.")
    if request.POST.get("action") == "list":
        return {"operations": to_builtins(Importer(file.read(), OpenApiOptions()).operations())}

    chosen = request.POST.get("operations", "").splitlines()
    if not chosen:
        raise Invalid("Choose at least one operation.")
    typed = {key: request.POST.get(key, "").strip() for key in OptionsForm.base_fields}
    given = {key: value for key, value in typed.items() if value}
    converted = Importer(file.read(), validation.read(given | {"operations": chosen}, OpenApiOptions)).bundle()
    return {"bundle": yaml_io.dump(converted.bundle), "notes": converted.notes}
