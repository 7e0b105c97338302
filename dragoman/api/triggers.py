"""Firing a schedule by hand, and listing a trigger's deliveries."""

from typing import Any

from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from audit.filters import NEWEST_FIRST
from audit.models import Invocation
from dragoman.api.base import View, endpoint, name_in_path
from dragoman.api.invocations import InvocationSerializer
from dragoman.api.run_serializers import RunSerializer
from dragoman.api.runs import IDEMPOTENCY_KEY, RunView, WaitOptions
from hosted.models import Trigger
from hosted.triggers import schedules
from hosted.triggers.deliveries import recorded_deliveries


class TriggerRunView(RunView):
    @endpoint(
        Right.RUN,
        "Fire a schedule now",
        {201: RunSerializer},
        query=WaitOptions,
        parameters=[IDEMPOTENCY_KEY, name_in_path()],
    )
    def run_now(self, request: Request, name: str) -> HttpResponse:
        """Its condition is not asked, and its coming times stay as they are."""
        trigger = self.get_or_404(Trigger.objects, "trigger", name=name)
        return self.wait_and_respond(schedules.run_now(self.actor, trigger, **self.start_options()), 201)


class DeliveryView(View):
    serializer_class = InvocationSerializer
    queryset = Invocation.objects.none()
    order = NEWEST_FIRST

    def get_queryset(self) -> Any:
        trigger = self.get_or_404(Trigger.objects, "trigger", name=self.kwargs["name"])
        return recorded_deliveries(trigger).defer("request", "response")

    @endpoint(
        Right.READ,
        "List a trigger's deliveries or firings, newest first",
        InvocationSerializer(many=True),
        parameters=[name_in_path()],
    )
    def list(self, request: Request, name: str) -> Response:
        return self.respond_with_page()
