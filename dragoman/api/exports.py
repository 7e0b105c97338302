"""The export that both logs of the audit trail have."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from audit import export
from dragoman.api.base import View

EXPORT_MEDIA_TYPES = [value.partition(";")[0] for value in export.CONTENT_TYPES.values()]
EXPORT_RESPONSES = {(200, media_type): OpenApiTypes.BINARY for media_type in EXPORT_MEDIA_TYPES}


class ExportOptions(serializers.Serializer[Any]):
    format = serializers.ChoiceField(list(export.CONTENT_TYPES), default="jsonl")


class LogView(View):
    filtered_actions = ("list", "download")

    def respond_with_export(self) -> StreamingHttpResponse:
        file_format = self.query["format"]
        chunks = export.stream(self.filter_queryset(self.get_queryset()), file_format)
        return StreamingHttpResponse(chunks, content_type=export.CONTENT_TYPES[file_format])
