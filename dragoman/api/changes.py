"""The change log."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from audit import changes
from audit.filters import ChangeFilter
from audit.models import Change
from dragoman.api.base import PayloadSerializer, endpoint
from dragoman.api.exports import EXPORT_RESPONSES, ExportOptions, LogView
from dragoman.api.run_serializers import payload_field


class ChangeSerializer(PayloadSerializer):
    payload_fields = ("before", "after")
    before = payload_field()
    after = payload_field()

    class Meta:
        model = Change
        fields = ["id", "at", "actor", "action", "kind", "name", "before", "after", "sequence", "erasure"]


class ChangeView(LogView):
    serializer_class = ChangeSerializer
    queryset = Change.objects.none()
    filterset_class = ChangeFilter
    order = ("-id",)

    def get_queryset(self) -> Any:
        return changes.visible_to(self.actor)

    @endpoint(Right.READ, "List changes and decisions, newest first", ChangeSerializer(many=True))
    def list(self, request: Request) -> Response:
        """Only owners and auditors see the changes that tell who was given access and who read what."""
        return self.respond_with_page()

    @endpoint(Right.READ, "Show one change", ChangeSerializer)
    def retrieve(self, request: Request, id: int) -> Response:
        return self.respond(self.get_or_404(self.get_queryset(), "change", pk=id))

    @extend_schema(filters=True)
    @endpoint(Right.READ_EXCHANGES, "Export changes, oldest first", EXPORT_RESPONSES, query=ExportOptions)
    def download(self, request: Request) -> StreamingHttpResponse:
        """The records are the same as `dragoman audit export --log changes` prints."""
        return self.respond_with_export()
