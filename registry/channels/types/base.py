"""What a channel type declares, and what the types that post JSON share."""

from abc import ABC, abstractmethod
from datetime import timedelta
from typing import Any

import msgspec

from accounts.encryption import decrypt
from accounts.installation import public_url
from protocol.errors import CallError
from protocol.failures import error_for_status, read_start
from registry.channel_models import OutboxMessage
from registry.directory import Directory
from registry.http.connections import deadline_in
from registry.specs import ChannelSpec, value_of

TIMEOUT_SECONDS = 15
REPLY_BYTES_READ = 2000
WORD_JOINER = "\u2060"  # It is invisible, and keeps the text around it from being read as a mention.


class ChannelType(ABC):
    name: str  # the `type` in a bundle
    label: str  # in the admin
    keys: tuple[str, ...]  # those of `credential`, `url` and `to` that it needs. It takes none of the others
    credential_type = ""
    head_interval = timedelta(hours=1)  # the least time between two messages with the audit chain's head

    @abstractmethod
    def send(self, directory: Directory, spec: ChannelSpec, message: OutboxMessage) -> None:
        """Make one attempt, and raise CallError if it fails."""


def link_of(message: OutboxMessage) -> str:
    """The whole address. It is made at each attempt, since the installation's own address may have changed."""
    link = message.link
    if message.secret_link:
        link = decrypt(message.secret_link, message.account_id).decode()
    return public_url() + link if link.startswith("/") else link


def post_json(directory: Directory, spec: ChannelSpec, body: Any, headers: dict[str, str] | None = None) -> str:
    """Post through the guarded client, and return the start of a successful reply."""
    transport = directory.transport(spec.url, spec.credential, deadline_in(TIMEOUT_SECONDS))
    url = transport.hidden.url if transport.hidden else value_of(spec.url)
    headers = {"Content-Type": "application/json"} | (headers or {})
    try:
        with transport.client().stream("POST", url, headers=headers, content=msgspec.json.encode(body)) as reply:
            if not reply.is_success:
                raise error_for_status(reply)
            return read_start(reply, REPLY_BYTES_READ).decode(errors="replace")
    except CallError as error:
        error.message = transport.hide(error.message)
        raise
