"""The token's account, its configuration as one bundle, and accepting a held card or held tools."""

from typing import Any

from msgspec import Struct, to_builtins
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right, Role
from dragoman.api.base import View, endpoint, name_in_path
from dragoman.api.entries import AgentEntry, McpServerEntry
from dragoman.api.openapi import field_of, reference_to
from dragoman.bundles import apply as bundles
from dragoman.bundles.format import Bundle, Difference, export, report
from dragoman.bundles.openapi.importer import Importer, OpenApiBundle, OpenApiOperation, OpenApiOptions
from registry import agents, mcp_servers
from registry.models import Agent, McpServer


class TokenAccount(serializers.Serializer[Any]):
    slug = serializers.CharField(source="account.slug")
    name = serializers.CharField(source="account.name")
    role = serializers.ChoiceField(Role.values)
    actor = serializers.CharField(source="name", help_text="How the logs name this token.")


class AccountView(View):
    @endpoint(Right.READ, "Show the token's account and role", TokenAccount)
    def retrieve(self, request: Request) -> Response:
        return self.respond(self.actor, TokenAccount)


class ForceOption(serializers.Serializer[Any]):
    force = serializers.BooleanField(
        default=False,
        help_text="Release although tests fail. This is logged.",
    )


class ReleaseOptions(ForceOption):
    dry_run = serializers.BooleanField(
        default=False,
        help_text="Give the differences, and change nothing.",
    )


class ApplyOptions(ReleaseOptions):
    prune = serializers.BooleanField(default=False, help_text="Remove what the bundle leaves out.")


class Applied(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField()
    changes = serializers.ListField(child=field_of(Difference))
    kept_callers = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Callers that the bundle leaves out, but that a prune keeps for their live keys.",
    )


class BundleView(View):
    @endpoint(
        Right.READ,
        "Export the account as a bundle",
        {200: reference_to(Bundle)},
        operation_id="bundle_export",
    )
    def retrieve(self, request: Request) -> Response:
        return Response(export(self.actor.account))

    @endpoint(
        Right.BUILD,
        "Apply a bundle",
        Applied,
        body=Bundle,
        query=ApplyOptions,
        operation_id="bundle_apply",
    )
    def create(self, request: Request) -> Response:
        """Applies all of the bundle, or none of it. The body may be YAML.

        `{env: NAME}` is never read from the server's environment.
        """
        with self.document().placing() as bundle:
            changes = bundles.apply(self.actor, bundle, **self.query)
        body = report(bundle, changes, dry_run=self.query["dry_run"], prune=self.query["prune"])
        return Response(body)


class OpenApiImport(OpenApiOptions, kw_only=True):
    """`document` is OpenAPI 3.0 or 3.1, as YAML or JSON text."""

    document: str


class OpenApiOperations(Struct):
    operations: list[OpenApiOperation]


class OpenApiView(View):
    @endpoint(
        Right.BUILD,
        "List the operations of an OpenAPI document",
        {200: reference_to(OpenApiOperations)},
        body=OpenApiImport,
        operation_id="openapi_operations",
    )
    def operations(self, request: Request) -> Response:
        return Response(to_builtins(OpenApiOperations(self._importer().operations())))

    @endpoint(
        Right.BUILD,
        "Convert an OpenAPI document into a bundle of HTTP recipes",
        {200: reference_to(OpenApiBundle)},
        body=OpenApiImport,
        operation_id="openapi_convert",
    )
    def convert(self, request: Request) -> Response:
        """Changes nothing. Give the bundle its secrets, and then apply it."""
        return Response(to_builtins(self._importer().bundle()))

    def _importer(self) -> Importer:
        body = self.body()
        return Importer(body.document, body)


class Acceptance(Struct, forbid_unknown_fields=True):
    """The agent's or MCP server's `held`, as the client last read it."""

    held: list[str]


class HeldCardView(View):
    @endpoint(
        Right.BUILD,
        "Accept an agent's held card",
        AgentEntry,
        body=Acceptance,
        parameters=[name_in_path()],
    )
    def accept(self, request: Request, name: str) -> Response:
        """Refused if no card is held, or if the card has changed since `held` was read."""
        self.get_or_404(Agent.objects, "agent", name=name)
        agents.accept_held_card(self.actor, name, self.body().held)
        return self.respond(self.get_or_404(Agent.objects, "agent", name=name), AgentEntry)


class HeldToolsView(View):
    @endpoint(
        Right.BUILD,
        "Accept an MCP server's held tools",
        McpServerEntry,
        body=Acceptance,
        parameters=[name_in_path()],
    )
    def accept(self, request: Request, name: str) -> Response:
        """Refused if nothing is held, or if the tools have changed since `held` was read."""
        self.get_or_404(McpServer.objects, McpServer.kind, name=name)
        mcp_servers.accept_held_tools(self.actor, name, self.body().held)
        return self.respond(self.get_or_404(McpServer.objects, McpServer.kind, name=name), McpServerEntry)
