"""Starting, showing, canceling, resuming and answering runs."""

from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django_filters import rest_framework as filters
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from accounts.scope import scope
from audit.filters import IsoTimeFilter
from dragoman.api import errors
from dragoman.api.base import AsciiJSON, View, endpoint, name_in_path
from dragoman.api.run_serializers import RunSerializer, RunStep, RunSummary
from dragoman.api.waiting import wait_for_run
from dragoman.server.deferred import DeferredResponse
from plumbing.database import in_thread
from plumbing.validation import Name
from registry.models import Agent, McpServer
from workflows import manual_calls
from workflows.models import Run, Step
from workflows.runs import actions
from workflows.runs.content import Content
from workflows.runs.step_queries import visible_steps

MAX_WAIT_SECONDS = 300
IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="The same key and name give the same run again.",
)


class WaitOptions(serializers.Serializer[Any]):
    wait = serializers.FloatField(
        min_value=0,
        max_value=MAX_WAIT_SECONDS,
        default=0,
        help_text="Seconds to wait for the run to end or to need a person. "
        "When they are over, the run is shown as it stands.",
    )


class RetrieveOptions(WaitOptions):
    payloads = serializers.BooleanField(
        default=True,
        help_text="Set it to false to poll a large run cheaply.",
    )


class RunRequest(Content):
    name: Name


class CallRequest(Content):
    skill: str | None = None


class ToolCallRequest(Content):
    tool: str


class RunFilter(filters.FilterSet):
    since = IsoTimeFilter("created_at", "gte")
    until = IsoTimeFilter("created_at", "lt")
    person = filters.CharFilter(lookup_expr="icontains", help_text="Part of their address or subject.")

    class Meta:
        model = Run
        fields = ["name", "state", "agent", "caller"]


class RunView(View):
    serializer_class = RunSummary
    queryset = Run.objects.all()
    filterset_class = RunFilter
    order = ("-created_at", "-id")

    def get_object(self) -> Run:
        return self.get_or_404(Run.objects, "run", pk=self.kwargs["id"])

    def start_options(self) -> dict[str, Any]:
        return {
            "idempotency_key": self.request.headers.get(IDEMPOTENCY_KEY.name, ""),
            "origin": self.origin(),
        }

    def wait_and_respond(self, run: Run, status: int = 200) -> HttpResponse:
        if run.ended_at or not self.query.get("wait"):
            return self.show(run.pk, status)
        return DeferredResponse(partial(self.show_after_wait, run, status))

    async def show_after_wait(self, run: Run, status: int) -> HttpResponse:
        try:
            await wait_for_run(run, self.query["wait"])
            return await in_thread(self.show, run.pk, status)
        except Exception as error:
            return errors.response_for_any(error)

    def show(self, run_id: UUID, status: int) -> HttpResponse:
        with scope(self.actor.account.pk):
            run = self.get_or_404(Run.objects, "run", pk=run_id)
            data = self.respond(run, RunSerializer).data
        return HttpResponse(AsciiJSON().render(data), AsciiJSON.media_type, status)

    @endpoint(Right.READ, "List runs, newest first", RunSummary(many=True))
    def list(self, request: Request) -> Response:
        return self.respond_with_page()

    @endpoint(
        Right.RUN,
        "Start a recipe or workflow",
        {201: RunSerializer},
        body=RunRequest,
        query=WaitOptions,
        parameters=[IDEMPOTENCY_KEY],
    )
    def create(self, request: Request) -> HttpResponse:
        body = self.body()
        run = actions.start_run(self.actor, body.name, body.message(), **self.start_options())
        return self.wait_and_respond(run, 201)

    @endpoint(
        Right.RUN,
        "Call a registered agent",
        {201: RunSerializer},
        body=CallRequest,
        query=WaitOptions,
        parameters=[IDEMPOTENCY_KEY, name_in_path()],
    )
    def call(self, request: Request, name: str) -> HttpResponse:
        """The call is a run of one step."""
        self.get_or_404(Agent.objects, "agent", name=name)
        body = self.body()
        run = manual_calls.call_agent(
            self.actor,
            name,
            body.message(),
            body.skill,
            **self.start_options(),
        )
        return self.wait_and_respond(run, 201)

    @endpoint(
        Right.RUN,
        "Call a tool of an MCP server",
        {201: RunSerializer},
        body=ToolCallRequest,
        query=WaitOptions,
        parameters=[IDEMPOTENCY_KEY, name_in_path()],
    )
    def call_tool(self, request: Request, name: str) -> HttpResponse:
        """The call is a run of one step. `input` holds the tool's arguments."""
        self.get_or_404(McpServer.objects, McpServer.kind, name=name)
        body = self.body()
        run = manual_calls.call_tool(self.actor, name, body.tool, body.message(), **self.start_options())
        return self.wait_and_respond(run, 201)

    @endpoint(Right.READ, "Show a run, or wait for it", RunSerializer, query=RetrieveOptions)
    def retrieve(self, request: Request, id: UUID) -> HttpResponse:
        return self.wait_and_respond(self.get_object())

    @endpoint(Right.RUN, "Cancel a run", RunSerializer)
    def cancel(self, request: Request, id: UUID) -> HttpResponse:
        run = self.get_object()
        actions.cancel_run(self.actor, run)
        return self.wait_and_respond(run)

    @endpoint(Right.RUN, "Resume a failed run", {201: RunSerializer}, query=WaitOptions)
    def resume(self, request: Request, id: UUID) -> HttpResponse:
        """Gives a new run, which inherits the finished steps. A run can be resumed once."""
        return self.wait_and_respond(actions.resume_run(self.actor, self.get_object(), self.origin()), 201)

    @endpoint(
        Right.RUN,
        "Answer a run's question to its caller",
        RunSerializer,
        body=Content,
        query=WaitOptions,
    )
    def answer(self, request: Request, id: UUID) -> HttpResponse:
        run = self.get_object()
        manual_calls.answer(self.actor, run, self.body().message(), self.origin())
        return self.wait_and_respond(run)


class StepView(View):
    serializer_class = RunStep
    queryset = Step.objects.none()
    order = ("path", "attempt")

    def get_queryset(self) -> Any:
        run = self.get_or_404(Run.objects, "run", pk=self.kwargs["id"])
        return visible_steps(run)

    @endpoint(Right.READ, "List every attempt at a run's steps, by path", RunStep(many=True))
    def list(self, request: Request, id: UUID) -> Response:
        return self.respond_with_page()
