"""Trying a guardrail."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from dragoman.api.base import View, endpoint, name_in_path
from protocol.types import data_of, text_of
from registry.models import Guardrail
from workflows.guardrail_trials import Trial, try_guardrail
from workflows.runs.content import Content
from workflows.runs.outcomes import files_of


class FindingSerializer(serializers.Serializer[Any]):
    action = serializers.ChoiceField(["redacted", "blocked"])
    kind = serializers.CharField(help_text="What was found, or `judge`.")


class TrialSerializer(serializers.Serializer[Any]):
    allowed = serializers.SerializerMethodField()
    reason = serializers.CharField(source="refusal", help_text="Why it is blocked. Empty if it is allowed.")
    findings = FindingSerializer(many=True)
    text = serializers.SerializerMethodField(help_text="Redacted, like `input` and `files`.")
    input = serializers.SerializerMethodField()
    files = serializers.SerializerMethodField()

    def get_allowed(self, trial: Trial) -> bool:
        return not trial.refusal

    def get_text(self, trial: Trial) -> str:
        return text_of(trial.parts)

    def get_input(self, trial: Trial) -> Any:
        return data_of(trial.parts) if any(part.is_data for part in trial.parts) else None

    def get_files(self, trial: Trial) -> list[dict[str, Any]]:
        return files_of(trial.parts)


class GuardrailView(View):
    @endpoint(Right.RUN, "Try a guardrail on a message", TrialSerializer, body=Content, parameters=[name_in_path()])
    def trial(self, request: Request, name: str) -> Response:
        """The message is not stored. A judge makes its real calls, and those are recorded."""
        guardrail = self.get_or_404(Guardrail.objects, "guardrail", name=name)
        return self.respond(try_guardrail(self.actor, guardrail, self.body().message()), TrialSerializer)
