"""Guardrails: their settings, a box in which to try one, and the calls in which one has fired."""

from django.contrib import admin
from django.http import HttpResponseBase

from accounts.roles import Right
from dragoman.admin.audit.calls import latest_calls
from dragoman.admin.base import page
from dragoman.admin.entries import EntryAdmin, definition_links
from dragoman.admin.guardrails.forms import GuardrailForm, TrialForm
from dragoman.admin.repeats import allow_repeat
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.admin.site import site
from hosted.models import HostedAgent
from protocol.types import Message, Part, text_of
from registry.models import Agent, Guardrail, LanguageModel, McpServer
from workflows.guardrail_trials import try_guardrail


@admin.register(Guardrail, site=site)
class GuardrailAdmin(EntryAdmin):
    entry_form = GuardrailForm
    list_display = ["name", "looks_for", "effect", "holds"]
    referring_models = (HostedAgent, Agent, McpServer, LanguageModel)
    empty_text = "A guardrail redacts or blocks card numbers, addresses, secrets or whatever a recipe objects to."

    def looks_for(self, guardrail: Guardrail) -> str:
        return guardrail.spec.looks_for

    def effect(self, guardrail: Guardrail) -> str:
        spec = guardrail.spec
        places = {"both": "requests and replies", "request": "requests", "reply": "replies"}
        return f"{'Blocks' if spec.blocks else 'Redacts'} {places[spec.direction]}"

    def holds(self, guardrail: Guardrail) -> str:
        return "For the whole account" if guardrail.spec.everywhere else "Where it is chosen"

    @page("<object_id>/change/", get=Right.READ, post=Right.RUN)
    def change(self, request: AdminRequest, obj: Guardrail) -> HttpResponseBase:
        form = TrialForm(post_data(request))
        context = {
            "guardrail": obj,
            "effect": self.effect(obj),
            "judge": definition_links([obj.spec.recipe or ""]),
            "users": self.links_to_users(request, obj),
            "calls": latest_calls(guardrail=obj.name),
            "form": form,
        }
        if form.is_valid():
            trial = try_guardrail(request.actor, obj, Message("user", [Part(text=form.cleaned_data["text"])]))
            context |= {"trial": trial, "passed_text": text_of(trial.parts)}
        response = self.render(request, "guardrails/guardrail", obj.name, **context)
        allow_repeat(response)  # Otherwise the page would be stored, with the text in it.
        return response
