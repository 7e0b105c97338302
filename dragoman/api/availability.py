"""Switching a target or a hosted agent off and on, and ending a target's rest."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from dragoman.api.base import View, endpoint, name_in_path
from dragoman.api.entries import serializer_for
from dragoman.bundles.apply import switch
from dragoman.bundles.sections.base import Section
from registry import resting


def availability_view(section: Section) -> type[View]:
    kind = section.kind
    serializer = serializer_for(section)
    parameters = [name_in_path()]

    class AvailabilityView(View):
        serializer_class = serializer

        def get_object(self) -> Any:
            return self.get_or_404(section.released(), kind, name=self.kwargs["name"])

        @endpoint(Right.BUILD, f"Switch one {kind} off", serializer, parameters=parameters)
        def disable(self, request: Request, name: str) -> Response:
            """Sets `enabled: false` in its entry, which stops new calls at once."""
            switch(self.actor, section.name, self.get_object().name, enabled=False)
            return self.respond(self.get_object())

        @endpoint(Right.BUILD, f"Switch one {kind} on", serializer, parameters=parameters)
        def enable(self, request: Request, name: str) -> Response:
            switch(self.actor, section.name, self.get_object().name, enabled=True)
            return self.respond(self.get_object())

        @endpoint(Right.BUILD, f"End the rest of one {kind}", serializer, parameters=parameters)
        def end_rest(self, request: Request, name: str) -> Response:
            """Refused if it is not resting."""
            resting.end_rest(self.actor, self.get_object())
            return self.respond(self.get_object())

    return AvailabilityView
