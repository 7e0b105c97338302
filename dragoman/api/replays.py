"""Replaying past runs against a change."""

from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from dragoman.api.base import View, endpoint
from dragoman.api.openapi import reference_to
from dragoman.bundles import replays
from plumbing.validation import Name
from workflows.rehearsals.replay import DEFAULT_RUNS, MAX_RUNS


class NewReplay(Struct, forbid_unknown_fields=True):
    """Without a `bundle`, the runs are replayed against the draft of `name`, or else its live version."""

    name: Name
    bundle: dict[str, Any] | None = None
    last: Annotated[int, Meta(ge=1, le=MAX_RUNS)] = DEFAULT_RUNS


class ReplayView(View):
    @endpoint(
        Right.BUILD,
        "Replay past runs against a change",
        {200: reference_to(replays.ReplayReport)},
        body=NewReplay,
    )
    def create(self, request: Request) -> Response:
        """Each call is answered from the record. Nothing is sent, and nothing changes."""
        body = self.body()
        return Response(to_builtins(replays.replay(self.actor, body.name, body.bundle, body.last)))
