"""The versions of a recipe or workflow, and rolling back to one."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter
from msgspec import to_builtins
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from audit.references import without_values
from dragoman.api.base import View, endpoint, name_in_path
from dragoman.api.configuration import Applied, ReleaseOptions
from dragoman.api.openapi import reference_to
from dragoman.bundles import versions
from dragoman.bundles.format import report
from workflows.models import Kind, Version

IN_PATH = [name_in_path(), OpenApiParameter("number", {"type": "integer", "minimum": 1}, OpenApiParameter.PATH)]


class VersionSummary(serializers.Serializer[Any]):
    name = serializers.CharField()
    number = serializers.IntegerField()
    kind = serializers.CharField(help_text=" or ".join(Kind.values))
    author = serializers.CharField()
    created_at = serializers.DateTimeField()
    live = serializers.BooleanField(source="is_live")
    forced = serializers.BooleanField(help_text="Released although tests failed.")


class VersionDetail(VersionSummary):
    definition = serializers.SerializerMethodField(help_text="Its entry in a bundle.")

    def get_definition(self, version: Version) -> dict[str, Any]:
        return without_values(version.definition)


class DiffOptions(serializers.Serializer[Any]):
    against = serializers.IntegerField(min_value=1, required=False, help_text="By default, the version before.")


class VersionView(View):
    serializer_class = VersionSummary
    queryset = Version.objects.none()
    order = ("-number",)

    def get_queryset(self) -> Any:
        return versions.listed(self.kwargs["name"])

    @endpoint(
        Right.READ,
        "List the versions of a recipe or workflow, newest first",
        VersionSummary(many=True),
        parameters=[name_in_path()],
    )
    def list(self, request: Request, name: str) -> Response:
        """They are still there after the recipe or workflow has been removed."""
        return self.respond_with_page()

    @endpoint(Right.READ, "Show one version", VersionDetail, parameters=IN_PATH)
    def retrieve(self, request: Request, name: str, number: int) -> Response:
        return self.respond(versions.find(name, number), VersionDetail)

    @endpoint(
        Right.READ,
        "Compare two versions",
        {200: reference_to(versions.VersionDiff)},
        query=DiffOptions,
        parameters=IN_PATH,
    )
    def diff(self, request: Request, name: str, number: int) -> Response:
        return Response(to_builtins(versions.compare(name, number, self.query.get("against"))))

    @endpoint(Right.BUILD, "Roll back to a version", Applied, query=ReleaseOptions, parameters=IN_PATH)
    def rollback(self, request: Request, name: str, number: int) -> Response:
        """Releases its text as a new version, with the checks and tests of any release."""
        changes = versions.roll_back(self.actor, versions.find(name, number), **self.query)
        return Response(report({}, changes, dry_run=self.query["dry_run"], prune=False))
