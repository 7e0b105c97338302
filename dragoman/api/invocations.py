"""The audit trail of calls."""

from typing import Any
from uuid import UUID

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from audit.filters import NEWEST_FIRST, InvocationFilter
from audit.layouts import INVOCATION_LAYOUT
from audit.models import Invocation
from dragoman.api.base import PayloadSerializer, endpoint
from dragoman.api.exports import EXPORT_RESPONSES, ExportOptions, LogView
from workflows.runs.exchanges import open_exchange


class InvocationSerializer(PayloadSerializer):
    payload_fields = ("input_preview", "output_preview", "error")
    input_preview = serializers.CharField(allow_null=True)
    output_preview = serializers.CharField(allow_null=True)
    error = serializers.CharField(allow_null=True)
    duration_ms = serializers.IntegerField(allow_null=True)
    cost = serializers.CharField(allow_null=True, help_text="`cost_nanos` as an exact decimal number.")

    class Meta:
        model = Invocation
        fields = (*INVOCATION_LAYOUT.columns, "erasure")


class Exchange(serializers.Serializer[Any]):
    request = serializers.CharField(help_text="Empty if it was not kept.")
    response = serializers.CharField(help_text="The reply to that request. Empty if it was not kept.")
    poll_request = serializers.CharField(help_text="The last request for an agent's task, if the task was polled.")
    poll_response = serializers.CharField(help_text="The reply to that poll.")


class InvocationView(LogView):
    serializer_class = InvocationSerializer
    queryset = Invocation.objects.defer("request", "response")
    filterset_class = InvocationFilter
    order = NEWEST_FIRST

    @endpoint(Right.READ, "List calls in and out, newest first", InvocationSerializer(many=True))
    def list(self, request: Request) -> Response:
        return self.respond_with_page()

    @endpoint(Right.READ, "Show one call", InvocationSerializer)
    def retrieve(self, request: Request, id: UUID) -> Response:
        return self.respond(self.get_or_404(self.get_queryset(), "invocation", pk=id))

    @endpoint(Right.READ_EXCHANGES, "Open a call's exact request and response", Exchange)
    def exchange(self, request: Request, id: UUID) -> Response:
        """The change log records that the exchange was opened."""
        invocation = self.get_or_404(Invocation.objects, "invocation", pk=id)
        return self.respond(open_exchange(self.actor, invocation), Exchange)

    @extend_schema(filters=True)
    @endpoint(
        Right.READ_PAYLOADS,
        "Export calls, oldest first",
        EXPORT_RESPONSES,
        query=ExportOptions,
    )
    def download(self, request: Request) -> StreamingHttpResponse:
        """The records are the same as `dragoman audit export` prints."""
        return self.respond_with_export()
