"""What the pages of the two logs share: the filter's form, and the export as a download."""

from django.forms import Form
from django.http import Http404, StreamingHttpResponse
from django.utils import timezone
from django_filters import FilterSet

from audit import export
from dragoman.admin.requests import AdminRequest
from plumbing.errors import Invalid


def browser_form(log_filter: FilterSet) -> Form:
    """The API's filter form, with widgets for a browser."""
    form = log_filter.form
    for field in form.fields.values():
        field.help_text = ""
    for name in ("since", "until"):
        form.fields[name].widget.input_type = "datetime-local"
        form.fields[name].label += f" ({timezone.get_current_timezone_name()})"
    return form


def download(request: AdminRequest, log_filter: FilterSet, noun: str, format: str) -> StreamingHttpResponse:
    if format not in export.CONTENT_TYPES:
        raise Http404("There is no such format.")
    if not log_filter.is_valid():
        raise Invalid(*(f"{name}: {' '.join(texts)}" for name, texts in log_filter.errors.items()))
    filename = f"{request.actor.account.slug}-{noun}.{format}"
    return StreamingHttpResponse(
        export.stream(log_filter.qs, format),
        content_type=export.CONTENT_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{filename}"'},
    )
