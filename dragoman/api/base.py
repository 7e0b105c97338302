"""The base of the API's views: authentication, account scope, rights and strict input."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

from django.conf import settings
from django.http import Http404, HttpRequest
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, serializers
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from accounts.models import Token
from accounts.roles import RIGHTS, Actor, Right, Role
from accounts.scope import all_accounts, scope
from dragoman.api import errors, openapi
from dragoman.api.lists import CursorPagination
from plumbing import json_text, validation, yaml_io
from plumbing.errors import Invalid, Problem
from workflows.runs.starting import Origin

Handler = TypeVar("Handler", bound=Callable[..., Any])
NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_-]*"


class Requirements(NamedTuple):
    right: Right
    body: Any
    query: type[serializers.Serializer[Any]]


def endpoint(
    right: Right,
    summary: str,
    responses: Any,
    *,
    body: Any = None,
    query: Any = None,
    parameters: Sequence[Any] = (),
    **schema_options: Any,
) -> Callable[[Handler], Handler]:
    """Declare what a handler needs and returns, for both the view and the OpenAPI schema.

    `body` is a msgspec struct, and `query` is a serializer of the query string. `responses` maps
    each status to a serializer, or is the one serializer for 200.
    """
    requirements = Requirements(right, body, query or serializers.Serializer)
    if not isinstance(responses, dict):
        responses = {200: responses}
    if query:
        parameters = [*parameters, query]
    roles = [role.value for role, rights in RIGHTS.items() if right in rights]
    add_schema = extend_schema(
        summary=summary,
        request={"application/json": openapi.reference_to(body)} if body else None,
        responses=responses | {"default": openapi.reference_to(errors.Error)},
        parameters=list(parameters),
        extensions={"x-roles": roles},
        **schema_options,
    )

    def decorate(handler: Handler) -> Handler:
        handler.requirements = requirements  # type: ignore[attr-defined]
        return add_schema(handler)

    return decorate


def name_in_path(name: str = "name") -> OpenApiParameter:
    schema = {"type": "string", "pattern": f"^{NAME_PATTERN}$", "maxLength": 64}
    return OpenApiParameter(name, schema, OpenApiParameter.PATH)


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Actor, Token]:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            message = "Send a token from `dragoman token create` as Authorization: Bearer."
            raise exceptions.AuthenticationFailed(message)
        digest = Token.digest_of(secret.strip())
        with all_accounts():
            token = Token.objects.select_related("account").filter(digest=digest).first()
            if token is None or not token.is_valid:
                message = "The token is not valid, or has expired or been revoked."
                raise exceptions.AuthenticationFailed(message)
            if token.should_record_use():
                token.save(update_fields=["last_used_at"])
        return Actor(token.account, f"token {token.name_for_log}", Role(token.role)), token


class PayloadSerializer(serializers.ModelSerializer[Any]):
    """The fields that hold payloads are null for a role that may not see payloads."""

    payload_fields: tuple[str, ...]

    def may_see(self, obj: Any) -> bool:
        return self.context.get("payloads", True) and self.context["actor"].can(Right.READ_PAYLOADS)

    def to_representation(self, obj: Any) -> dict[str, Any]:
        data = super().to_representation(obj)
        if not self.may_see(obj):
            data |= dict.fromkeys(self.payload_fields)
        return data


class AsciiJSON(JSONRenderer):
    ensure_ascii = True  # A payload may hold half of a surrogate pair, which UTF-8 cannot encode.


class AlwaysJSON(DefaultContentNegotiation):
    def select_renderer(
        self,
        request: Request,
        renderers: Any,
        format_suffix: str | None = None,
    ) -> Any:
        return renderers[0], renderers[0].media_type


def filter_choices(query_filter: Any) -> list[str]:
    return [value for value, _label in query_filter.extra.get("choices", ())]


class View(GenericViewSet[Any]):
    authentication_classes = [TokenAuthentication]
    permission_classes: Any = []  # Each handler's `endpoint` names the right that it needs.
    renderer_classes = [AsciiJSON]
    content_negotiation_class = AlwaysJSON
    http_method_names = ["get", "head", "post", "put", "delete"]
    filter_backends = [DjangoFilterBackend]
    pagination_class = CursorPagination
    order: tuple[str, ...]  # The order of the list. Together, these fields must be unique.
    filtered_actions: tuple[str, ...] = ("list",)

    actor: Actor
    requirements: Requirements
    query: dict[str, Any]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as self.exit_stack:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.actor = request.user  # type: ignore[assignment]
        self.exit_stack.enter_context(scope(self.actor.account.pk))
        if not self.action or request.method == "OPTIONS":
            raise exceptions.MethodNotAllowed(str(request.method))
        self.requirements = getattr(self, self.action).requirements
        self.actor.require(self.requirements.right)
        self.query = self._read_query(request)

    def _read_query(self, request: Request) -> dict[str, Any]:
        """Read the query string strictly.

        A misspelt `dry_run`, or a filter from an unset variable, must not pass for an absent one.
        """
        query = self.requirements.query(data=request.query_params.dict())
        filters = self._filters()
        known = [*query.fields, *filters]
        if self.action == "list":
            known += CursorPagination.PARAMETERS
        problems = []
        for name, values in request.query_params.lists():
            choices = filter_choices(filters[name]) if name in filters else []
            if name not in known:
                suggestion = validation.suggest(name, known)
                problems.append(Problem(f"Unknown parameter.{suggestion}", (name,)))
            elif len(values) > 1:
                problems.append(Problem("Give it only once.", (name,)))
            elif not values[0]:
                problems.append(Problem("Needs a value.", (name,)))
            elif choices and values[0] not in choices:
                problems.append(Problem(f"Expected one of {', '.join(choices)}.", (name,)))
        if problems:
            raise Invalid(*problems)
        query.is_valid(raise_exception=True)
        return query.validated_data

    def _filters(self) -> dict[str, Any]:
        """The filters that this action takes, by name."""
        filterset = getattr(self, "filterset_class", None)
        if filterset and self.action in self.filtered_actions:
            return filterset.base_filters
        return {}

    def handle_exception(self, exc: Exception) -> Any:
        return errors.response_for(exc)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        response["Cache-Control"] = "no-store"
        return super().finalize_response(request, response, *args, **kwargs)

    def get_serializer_context(self) -> dict[str, Any]:
        return {"actor": getattr(self, "actor", None)}

    def body(self) -> Any:
        """The request's JSON as the handler's struct, whatever its Content-Type says."""
        try:
            data = json_text.loads(self.request.body or b"{}", settings.LIMIT_NESTING)
        except ValueError as error:
            raise Invalid(f"{error}.") from None
        return validation.read(data, self.requirements.body)

    def origin(self) -> Origin:
        """How the request came, for the audit record of what it starts."""
        return Origin.of_request(self.request.META, self.request.body)

    def document(self) -> yaml_io.Document:
        """The request's body as YAML or JSON, which is how configuration may be sent."""
        return yaml_io.load(self.request.body)

    def get_or_404(self, queryset: Any, kind: str, **lookup: Any) -> Any:
        """The object that one lookup finds. `kind` names such an object in the error."""
        obj = queryset.filter(**lookup).first()
        if obj is None:
            [value] = lookup.values()
            raise Http404(f"There is no {kind} {validation.quote(str(value))}.")
        return obj

    def respond(self, obj: Any, serializer: Any = None, status: int = 200) -> Response:
        serializer = serializer or self.get_serializer_class()
        context = {"actor": self.actor, "payloads": self.query.get("payloads", True)}
        return Response(serializer(obj, context=context).data, status)

    def respond_with_page(self) -> Response:
        rows = self.paginate_queryset(self.filter_queryset(self.get_queryset()))
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)
