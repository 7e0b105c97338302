"""Making an HTTP recipe's request.

The retry state holds how far the request has come, so that a retry or a resumed run does not make the service act
again: `result_at` once it has redirected to its result, and `response` once that has arrived.
"""

import re
from typing import Any
from urllib.parse import urlsplit

import httpx

from accounts.encryption import WrongKey, decrypt, encrypt
from audit.previews import masked
from plumbing import json_text
from protocol.a2a.card import X_API_KEY
from protocol.addresses import origin
from protocol.errors import CallError
from protocol.failures import error_for_status, excerpt
from protocol.guardrails.screens import Guard
from protocol.types import Message, Part, State
from registry import binding, delegation
from registry.http.connections import Deadline
from registry.http.transport import GuardedTransport
from registry.specs import recorded_address, recorded_secret_url, value_of
from workflows.engine.attempts import Attempt, failure_of
from workflows.engine.effects import SideEffect
from workflows.engine.frames import Frame
from workflows.recipes.http_replies import error_text, read_reply
from workflows.recipes.http_requests import render_request
from workflows.recipes.http_spec import Http
from workflows.runs.outcomes import Failure, StepError

ACCEPT = "application/json, */*"
ACTION_HEADER_PREFIXES = ("content-", "if-", "idempotency-")  # left out when a result is fetched with GET
_PATH = re.compile(r"(?<![:/])/.*")


class ServiceCall:
    # Both belong to the latest request.
    side_effect: SideEffect
    transport: GuardedTransport

    def __init__(self, attempt: Attempt, http: Http, frame: Frame, guard: Guard) -> None:
        self.attempt = attempt
        self.retry_state = attempt.retry_state
        self.http = http
        self.frame = frame
        self.guard = guard
        self.request = render_request(http, frame, guard.requests)

    def run(self) -> dict[str, Any]:
        if not self.retry_state.result_at:
            reply = self._send()
        if self.retry_state.result_at:
            reply = self._fetch_result()

        text = reply.content.decode(errors="replace")  # a resumed run gets this text if parsing fails
        response = {"status": reply.status_code, "headers": dict(reply.headers), "body": text, "files": []}
        if not self.http.repeatable:
            self.retry_state.response = response
        try:
            response |= read_reply(reply, self.transport.hide(str(reply.url)), self.frame.name)
        finally:
            if self.guard.replies.is_active:
                response |= self.guard.replies.value(response)
                text = json_text.encode(response["body"]).decode()
            preview = masked(self.transport.hide(_preview(response, text)))
            self.side_effect.close(State.COMPLETED, output_preview=preview)
        return response

    # The recipe's own request

    def _send(self) -> httpx.Response:
        http = self.http
        address = recorded_address(http.base_url) if http.base_url else recorded_secret_url(http.credential or "")
        is_literal_address = http.base_url and isinstance(http.base_url, str)
        shown_base = address
        if is_literal_address:
            shown_base = urlsplit(address).path or "/"
        target = self.request.address(shown_base)
        self._begin(address, f"{http.method} {target} {self.request.body.preview}", idempotent=http.repeatable)
        self.side_effect.check_request(Message("user", [Part(data=self.request.values)]))
        reply = self.side_effect.send(self._deliver)
        if not reply.is_success:
            # The location is encrypted, since it may repeat a secret address or be a signed link.
            location = str(self.transport.redirect).encode()
            self.retry_state.result_at = encrypt(location, self.attempt.execution.lease.account_id)
            self.side_effect.close(State.COMPLETED, output_preview=f"HTTP {reply.status_code}")
        return reply

    def _deliver(self) -> httpx.Response:
        client = self._client()
        client.headers["Idempotency-Key"] = self.attempt.idempotency_key
        url = self._url()
        reply = client.request(self.http.method, url, headers=self.request.headers, content=self.request.body.content)
        if reply.is_success or _points_to_result(reply, self.transport.redirect):
            return reply
        raise self._error_for(reply)

    def _url(self) -> httpx.URL:
        base_url = self._base_url()
        try:
            url = httpx.URL(self.request.address(base_url))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise CallError("invalid_input", f"The address cannot be made: {error}", nothing_ran=True) from None
        if not self.http.base_url and not binding.covers([binding.address_of(base_url)], str(url)):
            raise CallError("credential_error", "The path leads out of the credential's address.", nothing_ran=True)
        return url

    # The result that the service redirects to

    def _fetch_result(self) -> httpx.Response:
        """Fetch the result as a separate call, which is safe to repeat even if the first request is not."""
        try:
            url = decrypt(self.retry_state.result_at, self.attempt.execution.lease.account_id).decode()
            address = self._new_transport(self.attempt.deadline).hide(url.partition("?")[0])
            address = self.guard.replies.only_redacting().url(address)
            # The path may name a person, so only the preview has it. That can be purged, and the address cannot.
            self._begin(_PATH.sub("", address), f"GET {address}", idempotent=True)
            reply = self.side_effect.send(lambda: self._get(url))
        except (StepError, CallError, WrongKey) as error:
            failure = Failure("", str(error)) if isinstance(error, WrongKey) else failure_of(error)
            if failure.code == delegation.TOKEN_EXPIRED:  # The step comes back here with a fresh token.
                raise
            self._forget_result()
            message = f"The {self.http.method} took effect, but its result cannot be fetched. {failure.message}"
            raise StepError(
                "result_unavailable", message, retryable=failure.retryable, retry_after=failure.retry_after
            ) from None
        self._forget_result()
        return reply

    def _forget_result(self) -> None:
        if self.http.repeatable:  # a retry can then repeat the first request too
            self.retry_state.result_at = ""

    def _get(self, url: str) -> httpx.Response:
        client = self._client()
        if origin(url) == origin(self._base_url()):
            for name, value in self.request.headers.items():
                if not name.startswith(ACTION_HEADER_PREFIXES):
                    client.headers.update({name.encode(): value.encode()})
        reply = client.get(url)
        if not reply.is_success:
            raise self._error_for(reply)
        return reply

    # Helpers for both requests

    def _begin(self, address: str, preview: str, *, idempotent: bool) -> None:
        self.side_effect = SideEffect(
            self.attempt,
            idempotent=idempotent,
            hops=self.frame.hops + 1,
            guard=self.guard,
            kind="http",
            agent=self.frame.name,
            address=address,
            input_preview=masked(preview.strip()),
        )

    def _new_transport(self, deadline: Deadline) -> GuardedTransport:
        return self.attempt.execution.catalog.transport(self.http.base_url, self.http.credential, deadline, [X_API_KEY])

    def _client(self) -> httpx.Client:
        """A new client for each try, because committing the call's intent refreshes the credential."""
        self.transport = self._new_transport(self.side_effect.deadline)
        self.side_effect.transport = self.transport
        client = self.transport.client()
        client.headers.update({"Accept": ACCEPT} | self.side_effect.headers())
        return client

    def _base_url(self) -> str:
        return self.transport.hidden.url if self.transport.hidden else value_of(self.http.base_url)

    def _error_for(self, reply: httpx.Response) -> CallError:
        error = error_for_status(reply)
        detail = error_text(reply)
        if self.transport.redirect:
            moved_to = binding.address_of(str(self.transport.redirect))
            detail = f"The service has moved this to {moved_to}, where a {reply.request.method} does not follow."
        detail = excerpt(self.guard.replies.only_redacting().text(self.transport.hide(detail)))
        error.code = f"http_{reply.status_code}"
        error.message = f"HTTP {reply.status_code}: {detail}" if detail else f"HTTP {reply.status_code}"
        return error


def _points_to_result(reply: httpx.Response, target: httpx.URL | None) -> bool:
    """Whether a redirect says that the service has acted, rather than that it has moved.

    After a move nothing has been done, and a GET there would pass for success. 301 always means a move. So does a 302
    that only respells the address, as with another scheme or a final slash.
    """
    if target is None:
        return False
    if reply.status_code == 302 and reply.request.method == "POST":
        asked = reply.url
        is_same_path = asked.path.rstrip("/").lower() == target.path.rstrip("/").lower()
        return not is_same_path or asked.copy_with(query=None) == target.copy_with(query=None, fragment=None)
    return reply.status_code == 303


def _preview(response: dict[str, Any], text: str) -> str:
    if response["files"]:
        return f"[file {response['files'][0]['name']}]"
    return response["body"] if isinstance(response["body"], str) else text
