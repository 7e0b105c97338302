"""Finding and erasing what the account holds about someone."""

from typing import Any

from msgspec import to_builtins
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from dragoman.api.base import View, endpoint
from dragoman.api.openapi import reference_to
from dragoman.erasure.actions import erase
from dragoman.erasure.subjects import ErasureReport, Subject


class ErasureOptions(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField(default=False, help_text="Say what would go, and change nothing.")
    force = serializers.BooleanField(
        default=False, help_text="Also erase the runs that are still being undone. The rest of their undo never runs."
    )


class ErasureView(View):
    @endpoint(
        Right.ERASE,
        "Erase a run, a conversation, a caller, a person or a text",
        {200: reference_to(ErasureReport), 202: reference_to(ErasureReport)},
        body=Subject,
        query=ErasureOptions,
    )
    def create(self, request: Request) -> Response:
        """It cannot be undone, and is safe to repeat. The status is 202 if workers have something left to erase."""
        report = erase(self.actor, self.body(), **self.query)
        return Response(to_builtins(report), 202 if report.pending else 200)
