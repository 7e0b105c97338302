"""Turning exceptions into the API's one error format."""

import logging

from django.conf import settings
from django.core.exceptions import PermissionDenied, TooManyFieldsSent
from django.http import Http404, JsonResponse
from msgspec import Struct
from rest_framework import exceptions

from dragoman.bundles.apply import TestsFailed
from dragoman.server.errors import RETRY_HEADERS, error_response, internal_error, log_outage, unavailable
from plumbing.database import DB_UNAVAILABLE
from plumbing.errors import Conflict, Invalid, NotFound, Problem
from workflows.runs.actions import Overloaded
from workflows.runs.payload_storage import PayloadLost

logger = logging.getLogger(__name__)

# The status and code of each kind of refusal. The first class that matches decides.
REFUSALS: dict[type[Invalid], tuple[int, str]] = {
    Conflict: (409, "conflict"),
    NotFound: (404, "not_found"),
    Overloaded: (429, "overloaded"),
    TestsFailed: (400, "tests_failed"),
    Invalid: (400, "invalid"),
}


class Fault(Struct):
    """One thing that is wrong, and the keys that lead to it."""

    message: str
    path: list[str | int]
    line: int | None


class ErrorDetail(Struct):
    code: str
    message: str
    problems: list[Fault] = []


class Error(Struct):
    error: ErrorDetail


def response_for(error: Exception) -> JsonResponse:
    error = _as_invalid(error) or error
    if isinstance(error, Invalid):
        status, code = next(REFUSALS[kind] for kind in REFUSALS if isinstance(error, kind))
        headers = RETRY_HEADERS if status == 429 else None
        return error_response(status, code, str(error), headers, error.problems)
    if isinstance(error, exceptions.AuthenticationFailed):
        return error_response(401, "unauthenticated", str(error), {"WWW-Authenticate": "Bearer"})
    if isinstance(error, PermissionDenied):
        return error_response(403, "forbidden", str(error))
    if isinstance(error, Http404):
        return error_response(404, "not_found", str(error))
    if isinstance(error, exceptions.APIException):
        return error_response(error.status_code, error.default_code, str(error))
    if isinstance(error, PayloadLost):
        return error_response(410, "payload_lost", str(error))
    if isinstance(error, DB_UNAVAILABLE):
        log_outage(error)
        return unavailable()
    raise error  # `dragoman.server.errors.server_error` answers it.


def response_for_any(error: Exception) -> JsonResponse:
    """Like `response_for`, where Django's handler is no longer there to answer a fault."""
    try:
        return response_for(error)
    except Exception:
        logger.exception("A request met a fault")
        return internal_error()


def _as_invalid(error: Exception) -> Invalid | None:
    """Convert the errors with which Django and DRF refuse a query string."""
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        problems: list[Problem] = []
        for parameter, messages in error.detail.items():
            problems += [Problem(str(message), (parameter,)) for message in messages]
        return Invalid(*problems)
    if isinstance(error, TooManyFieldsSent):
        limit = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        return Invalid(f"The query passes the limit of {limit} parameters.")
    return None
