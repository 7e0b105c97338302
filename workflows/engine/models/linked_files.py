"""Fetching a file that a caller gave by its address, so that a model can be given its bytes.

The address itself is not passed on: a model's server would fetch it from inside its own network, unguarded.
"""

import base64
from copy import copy
from functools import partial

import httpx
from django.conf import settings

from audit.previews import masked
from protocol.addresses import origin
from protocol.failures import error_for_status
from protocol.types import Message, State
from registry.http.masking import HiddenAddress
from registry.http.transport import GuardedTransport, webhook_policy
from workflows.engine import guarding, judging
from workflows.engine.attempts import Attempt
from workflows.engine.effects import SideEffect
from workflows.engine.models.files import label_of, unsupported_file
from workflows.runs.outcomes import File, Outcome, StepError, checked_files, file_part

MAX_LINKS = 16


def with_bytes(parent: Attempt, files: list[File], recipe: str) -> list[File]:
    """The same files, each with its bytes. A fetch is a step, so every turn and replay sees the same contents."""
    files = [_decoded(file) for file in files]
    links = [file for file in files if "url" in file]
    if len(links) > MAX_LINKS:
        raise unsupported_file(links, f"At most {MAX_LINKS} files may be given by their address.")
    fetched = []
    bytes_left = settings.LIMIT_REQUEST_BYTES  # as if the caller had sent the bytes
    for number, file in enumerate(files, 1):
        if "url" in file:
            [file] = parent.do(f"file-{number}", "file", partial(_fetch, file, recipe)).files
            bytes_left -= len(file["bytes"])
            if bytes_left < 0:
                raise unsupported_file(
                    links, f"Files given by their address pass the limit of {settings.LIMIT_REQUEST_BYTES} bytes."
                )
        fetched.append(file)
    return fetched


def _decoded(file: File) -> File:
    """Turn a file with a base64 `data:` address into a file with bytes. Other files are returned unchanged."""
    header, marker, content = file.get("url", "").partition(";base64,")
    if not (marker and header.startswith("data:")):
        return file
    media_type = file["media_type"] or header.removeprefix("data:")
    [decoded] = checked_files({"name": file["name"], "media_type": media_type, "bytes": content})
    return decoded


def _fetch(file: File, recipe: str, attempt: Attempt) -> Outcome:
    try:
        address = origin(file["url"])  # the rest of a link is often its secret
    except ValueError:
        raise unsupported_file([file], "Send its bytes, or an http or https address.") from None
    preview = masked(f"GET [file {label_of(file)}]")
    # The file is part of the caller's request, although it comes as the reply to ours.
    screen = attempt.execution.guard.requests
    guard = copy(attempt.execution.guard)
    guard.replies = screen
    side_effect = SideEffect(
        attempt, idempotent=True, guard=guard, kind="http", agent=recipe, address=address, input_preview=preview
    )

    def deliver() -> httpx.Response:
        # A caller chose this address, so the webhooks' network policy applies, and not the account's.
        policy = webhook_policy(attempt.execution.catalog.account)
        side_effect.transport = GuardedTransport(
            policy, attempt.deadline, own_agents=False, hidden=HiddenAddress(file["url"], address)
        )
        response = side_effect.transport.client().get(file["url"])
        if not response.is_success:
            raise error_for_status(response)
        return response

    try:
        response = side_effect.send(deliver)
    except StepError as error:
        failure = unsupported_file([file], f"It could not be fetched: {error.failure.code}. Send its bytes.")
        failure.failure.retryable = error.failure.retryable
        raise failure from None
    media_type = file["media_type"] or response.headers.get("content-type", "")
    content = screen.file(base64.b64encode(response.content).decode(), media_type)
    side_effect.close(State.COMPLETED, output_preview=f"{len(response.content)} bytes")
    fetched = {"name": file["name"], "media_type": media_type, "bytes": content}
    guarding.raise_if_blocked(screen)
    judging.judge(attempt, screen, Message("user", [file_part(fetched)]), is_callers=True)
    return Outcome(files=[fetched])
