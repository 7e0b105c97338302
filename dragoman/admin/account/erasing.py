"""The page on which an owner finds what the account holds about someone, sees what would go, and erases it."""

from django import forms
from django.http import HttpResponseBase
from django.template.response import TemplateResponse

from dragoman.admin.base import show_problems
from dragoman.admin.forms import text_field
from dragoman.admin.repeats import allow_repeat
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.admin.site import site
from dragoman.erasure.actions import erase
from dragoman.erasure.subjects import ErasureReport, Subject, label_of
from plumbing.errors import Invalid
from plumbing.object_store import StoreUnavailable


class SubjectForm(forms.Form):
    """It is posted even to search, so that no address bar, history or proxy's log gets the text."""

    containing = text_field("Text", "Such as an email address. Each run that holds it is erased whole.")
    person = text_field("Person", "The address or the subject of someone behind a caller that is matched by claims.")
    caller = text_field("Caller", "A name, or AGENT/NAME for one hosted agent's caller.")
    context = text_field("Conversation", "Its context id. A caller or a person narrows it.")
    run = text_field("Run", "Its id.")

    def subject(self) -> Subject:
        return Subject(**{name: value for name, value in self.cleaned_data.items() if value})


def respond(request: AdminRequest) -> HttpResponseBase:
    form = SubjectForm(post_data(request), initial={"run": request.GET.get("run")})
    is_confirmed = "confirmed" in request.POST
    report = None
    try:
        if form.is_valid():
            report = erase(request.actor, form.subject(), dry_run=not is_confirmed, force="force" in request.POST)
    except Invalid as error:
        show_problems(form, error)
    except StoreUnavailable as error:
        form.add_error(None, f"Nothing was erased, because the search could not be finished. {error}")
    if report and is_confirmed:
        return _page(request, SubjectForm(), report)  # The response is kept for a repeat, so it must lack the text.
    response = _page(request, form, report)
    allow_repeat(response)
    return response


def _page(request: AdminRequest, form: SubjectForm, report: ErasureReport | None) -> TemplateResponse:
    counts = [(label_of(name), count) for name, count in report.counts.items()] if report else []
    return site.render(request, "account/erase", "Erase", form=form, report=report, counts=counts)
