"""Sending events, and listing the kept events and the steps that wait."""

from typing import Any
from uuid import UUID

from django_filters import rest_framework as filters
from drf_spectacular.utils import OpenApiParameter
from msgspec import Struct
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from dragoman.api.base import PayloadSerializer, View, endpoint
from workflows.models import EventWait, ExternalEvent
from workflows.runs import external_events

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="An event that has the same name, key and Idempotency-Key as an earlier one is not sent.",
)


class EventRequest(Struct, forbid_unknown_fields=True):
    name: str
    key: str | int
    data: Any = None


class EventReceipt(serializers.Serializer[Any]):
    event_id = serializers.UUIDField()
    run_id = serializers.UUIDField(allow_null=True, help_text="The run that was waiting. Null if the event is kept.")


class KeptEventSerializer(PayloadSerializer):
    payload_fields = ("key", "data")
    key = serializers.CharField(allow_null=True)
    data = serializers.JSONField(allow_null=True)  # type: ignore[assignment]

    class Meta:
        model = ExternalEvent
        fields = ["id", "name", "key", "data", "sender", "created_at", "expires_at"]


class EventWaitSerializer(PayloadSerializer):
    payload_fields = ("key",)
    key = serializers.CharField(allow_null=True)
    run_id = serializers.UUIDField()

    class Meta:
        model = EventWait
        fields = ["name", "key", "run_id", "step", "created_at", "expires_at"]


class EventFilter(filters.FilterSet):
    name = filters.CharFilter()


class EventView(View):
    serializer_class = KeptEventSerializer
    queryset = ExternalEvent.objects.none()
    filterset_class = EventFilter
    order = ("-created_at", "-id")

    def get_queryset(self) -> Any:
        return external_events.kept_events()

    @endpoint(Right.READ, "List the events that no run has taken yet, newest first", KeptEventSerializer(many=True))
    def list(self, request: Request) -> Response:
        return self.respond_with_page()

    @endpoint(Right.RUN, "Send an event", {202: EventReceipt}, body=EventRequest, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """It goes to the step that has waited longest for its name and key, or is kept until a step waits."""
        body = self.body()
        idempotency_key = request.headers.get(IDEMPOTENCY_KEY.name, "")
        receipt = external_events.send_as_member(
            self.actor, body.name, body.key, body.data, self.origin(), idempotency_key
        )
        return self.respond(receipt, EventReceipt, 202)

    @endpoint(Right.RUN, "Discard a kept event", {204: None})
    def destroy(self, request: Request, id: UUID) -> Response:
        external_events.discard(self.actor, self.get_or_404(self.get_queryset(), "kept event", pk=id))
        return Response(status=204)


class EventWaitView(View):
    serializer_class = EventWaitSerializer
    queryset = EventWait.objects.none()
    filterset_class = EventFilter
    order = ("-created_at", "-id")

    def get_queryset(self) -> Any:
        return external_events.open_waits()

    @endpoint(Right.READ, "List the steps that wait for an event, newest first", EventWaitSerializer(many=True))
    def list(self, request: Request) -> Response:
        return self.respond_with_page()
