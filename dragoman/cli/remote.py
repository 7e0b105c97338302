"""The backend that works through a server's management API."""

import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
from uuid_utils.compat import uuid4

from dragoman.cli.backend import Json
from plumbing import json_text, validation
from plumbing.errors import Invalid, Problem
from protocol.addresses import origin
from workflows.runs.content import Content

RETRY_SECONDS = 60  # how long a server may be unavailable, as during an upgrade
RETRY_PAUSE_SECONDS = 1
MAX_NESTING = 500  # of a response
RETRY_STATUSES = (429, 502, 503, 504)


class RemoteBackend:
    def __init__(self, http: httpx.Client, notify: Callable[[str], None]) -> None:
        self.http = http
        self.notify = notify

    def apply(self, bundle: Any, **options: bool) -> Json:
        body = b"" if bundle is None else json_text.encode(bundle)
        return self.request(
            "POST",
            "bundle/",
            retry=False,
            content=body,
            params=options,
            timeout=None,
        )

    def export(self) -> Json:
        return self.request("GET", "bundle/")

    def replay(self, name: str, bundle: Any, last: int | None) -> Json:
        fields = {"name": name, "bundle": bundle, "last": last}
        body = json_text.encode({key: value for key, value in fields.items() if value is not None})
        return self.request("POST", "replays/", retry=False, content=body, timeout=None)

    def versions(self, name: str) -> list[Json]:
        return self._all_pages(_versions_path(name))

    def version(self, name: str, number: int) -> Json:
        return self.request("GET", f"{_versions_path(name)}{number}/")

    def version_diff(self, name: str, number: int, against: int | None) -> Json:
        params = {"against": against} if against else {}
        return self.request("GET", f"{_versions_path(name)}{number}/diff/", params=params)

    def roll_back(self, name: str, number: int, **options: bool) -> Json:
        path = f"{_versions_path(name)}{number}/rollback/"
        return self.request("POST", path, retry=False, params=options, timeout=None)

    def start(self, name: str, content: Content, key: str) -> Json:
        return self._start("runs/", {"name": name}, content, key)

    def call(self, agent: str, skill: str | None, content: Content, key: str) -> Json:
        name = validation.read(agent, validation.Name)
        return self._start(f"agents/{name}/call/", {"skill": skill}, content, key)

    def call_tool(self, server: str, tool: str, content: Content, key: str) -> Json:
        name = validation.read(server, validation.Name)
        return self._start(f"mcp_servers/{name}/call/", {"tool": tool}, content, key)

    def answer(self, run_id: str, content: Content) -> Json:
        body = json_text.encode(msgspec.to_builtins(content))
        return self.request("POST", f"runs/{run_id}/answer/", retry=False, content=body)

    def get_run(self, run_id: str, wait: float, payloads: bool) -> Json:
        params = {"wait": f"{wait:.3f}", "payloads": payloads}
        return self.request("GET", f"runs/{run_id}/", params=params)

    def guardrails(self) -> list[Json]:
        return self._all_pages("guardrails/")

    def try_guardrail(self, name: str, content: Content) -> Json:
        path = f"guardrails/{validation.read(name, validation.Name)}/try/"
        return self.request("POST", path, content=json_text.encode(content))

    def triggers(self) -> list[Json]:
        return self._all_pages("triggers/")

    def run_trigger(self, name: str, key: str) -> Json:
        return self._post_once(f"triggers/{validation.read(name, validation.Name)}/run/", {}, key)

    def send_event(self, name: str, key: str, data: Any, idempotency_key: str) -> Json:
        return self._post_once("events/", {"name": name, "key": key, "data": data}, idempotency_key)

    def _all_pages(self, path: str) -> list[Json]:
        page = self.request("GET", path)
        results = page["results"]
        while page["next_cursor"]:
            page = self.request("GET", path, params={"cursor": page["next_cursor"]})
            results += page["results"]
        return results

    def erase(self, subject: Json, **options: bool) -> Json:
        body = json_text.encode(subject)
        return self.request("POST", "erasures/", retry=False, content=body, params=options, timeout=None)

    def _start(self, path: str, fields: Json, content: Content, key: str) -> Json:
        return self._post_once(path, fields | msgspec.to_builtins(content), key)

    def _post_once(self, path: str, fields: Json, key: str) -> Json:
        """It always sends an idempotency key, which makes a retry safe."""
        body = json_text.encode(fields)
        headers = {"Idempotency-Key": quote(key) or uuid4().hex}
        return self.request("POST", path, content=body, headers=headers)

    def request(self, method: str, path: str, *, retry: bool = True, **options: Any) -> Json:
        deadline = time.monotonic() + (RETRY_SECONDS if retry else 0)
        while True:
            try:
                response = self.http.request(method, path, **options)
            except httpx.RequestError as error:
                refusal = Invalid(f"{self.http.base_url} cannot be reached: {error}")
            else:
                answer = _json_of(response)
                if response.is_success and answer:
                    return answer
                refusal = _refusal(response, answer)
                if response.status_code not in RETRY_STATUSES:
                    raise refusal
            if time.monotonic() >= deadline:
                raise refusal
            self.notify(f"Trying again: {refusal}")
            time.sleep(RETRY_PAUSE_SECONDS)


def _versions_path(name: str) -> str:
    return f"versions/{validation.read(name, validation.Name)}/"


def _json_of(response: httpx.Response) -> Json:
    try:
        answer = json_text.loads(response.content, MAX_NESTING)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _refusal(response: httpx.Response, answer: Json) -> Invalid:
    match answer:
        case {"error": {"problems": [_, *_] as problems}}:
            # The server's line numbers are dropped: they count in the JSON, not in the file.
            return Invalid(*(Problem(each["message"], tuple(each["path"])) for each in problems))
        case {"error": {"message": str(message)}}:
            return Invalid(message)
    message = f"{response.url} answers HTTP {response.status_code}, not as Dragoman does."
    if response.has_redirect_location:
        message += f" It redirects to {response.headers['Location']}."
    return Invalid(message)


@contextmanager
def open_remote_backend(slug: str | None, notify: Callable[[str], None]) -> Iterator[RemoteBackend]:
    url = os.environ.get("DRAGOMAN_URL", "").strip()
    token = os.environ.get("DRAGOMAN_TOKEN", "").strip()
    if not (url and token):
        raise Invalid(
            "Set both DRAGOMAN_URL and DRAGOMAN_TOKEN to use a server's API, or neither to use the database.",
        )
    if not (token.isascii() and token.isprintable()):
        raise Invalid("DRAGOMAN_TOKEN holds a character that no token has.")
    try:
        origin(url)
    except ValueError as error:
        raise Invalid(f"DRAGOMAN_URL cannot be used: {error}.") from None
    base_url = url.rstrip("/").removesuffix("/api/v1") + "/api/v1/"
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "User-Agent": "Dragoman",
    }
    system_trust = ssl.create_default_context()  # so that a company's own authority is trusted
    with httpx.Client(base_url=base_url, headers=headers, timeout=30, verify=system_trust) as http:
        remote = RemoteBackend(http, notify)
        actual = remote.request("GET", "account/", retry=False).get("slug")
        if slug not in (None, actual):
            raise Invalid(f"DRAGOMAN_TOKEN is for the account {actual}, not for {slug}.")
        yield remote
