"""A recipe that wraps a REST service."""

from typing import Any
from urllib.parse import quote, urlencode

import httpx2
from django.conf import settings
from msgspec import UNSET

from audit.previews import masked
from protocol import jsontext
from protocol.failures import error_for_status
from protocol.types import State
from registry.authorizers import X_API_KEY
from registry.specs import value_of
from workflows.engine.attempts import Attempt
from workflows.engine.effects import Effect
from workflows.engine.frames import Frame
from workflows.outcomes import Outcome, StepError
from workflows.specs import Http


def call_service(attempt: Attempt, http: Http, frame: Frame) -> Outcome:
    """Puts `response` among the frame's names, and gives its body."""
    # A resumed run mends a mapping that failed, and must not make the service act again for that.
    if not (response := attempt.carry.get("response")):
        reply = _request(attempt, http, frame)
        response = {"status": reply.status_code, "headers": dict(reply.headers), "body": _raw(reply)}
        if not http.repeatable:
            attempt.carry["response"] = response  # with its body as text, if that cannot be read
        response["body"] = _decoded(reply)
    frame.names["response"] = response
    return Outcome(response["body"])


def _request(attempt: Attempt, http: Http, frame: Frame) -> httpx2.Response:
    base_url = value_of(http.base_url)
    url, given = _url(base_url, http, frame), frame.value("headers", http.headers)
    headers = httpx2.Headers(
        {name.encode(): _header(name, value) for name, value in given.items() if value is not None}
    )
    body = "" if http.body is UNSET else _encoded(frame.value("body", http.body), headers)
    effect = Effect(
        attempt,
        idempotent=http.repeatable,
        hops=frame.hops + 1,
        kind="http",
        agent=frame.name,
        address=base_url,
        input_preview=masked(f"{http.method} {url.raw_path.decode()} {body}".strip()),
    )

    def deliver() -> httpx2.Response:
        effect.exit = attempt.execution.catalog.exit(base_url, http.credential, effect.deadline, [X_API_KEY])
        client = effect.exit.client()
        client.headers.update({"Accept": "application/json, */*", "Idempotency-Key": attempt.key} | effect.headers())
        response = client.request(http.method, url, headers=headers, content=body.encode(errors="replace"))
        if not response.is_success:
            error = error_for_status(response)
            error.code = f"http_{response.status_code}"
            raise error
        return response

    response = effect.send(deliver)
    effect.close(State.COMPLETED, output_preview=masked(_raw(response)))
    return response


def _url(base_url: str, http: Http, frame: Frame) -> httpx2.URL:
    path = frame.text("path", http.path, _segment)
    query = _pairs(frame.value("query", http.query))
    try:
        url = httpx2.URL(f"{base_url.rstrip('/')}/{path.lstrip('/')}" if path else base_url)
        return url.copy_with(params=[*url.params.multi_items(), *query] or None)
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise StepError("invalid_input", f"The address cannot be made: {error}") from None


def _segment(value: str) -> str:
    # Servers resolve these however they are escaped, so they would name another resource.
    if value in ("", ".", ".."):
        raise StepError("invalid_input", f"path: {value!r} cannot be a value in a path.")
    return quote(value, safe="", errors="replace")


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)


def _pairs(fields: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, _plain(item))
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def _header(name: str, value: Any) -> bytes:
    if not (text := _plain(value).strip()).isprintable():
        raise StepError("invalid_input", f"headers.{name}: a header cannot hold a line break or a control character.")
    return text.encode()


def _encoded(body: Any, headers: httpx2.Headers) -> str:
    """JSON, unless the recipe's own Content-Type says otherwise."""
    content_type = headers.setdefault("Content-Type", "application/json").lower()
    if "json" in content_type:
        return jsontext.dumps(body)
    if "x-www-form-urlencoded" in content_type and isinstance(body, dict):
        return urlencode(_pairs(body), errors="replace")
    return _plain(body)


def _raw(response: httpx2.Response) -> str:
    return response.content.decode(errors="replace")


def _decoded(response: httpx2.Response) -> Any:
    try:
        if "json" in response.headers.get("content-type", "").lower() and response.content:
            return jsontext.loads(response.content, settings.LIMIT_NESTING)
        return response.content.decode(response.encoding or "utf-8", "replace")
    except (ValueError, LookupError) as error:
        raise StepError("bad_reply", f"The service's reply is not what its Content-Type says: {error}") from None
