"""Signed webhooks, as Standard Webhooks describes them. The credential signs each attempt."""

from datetime import timedelta
from http import HTTPStatus
from typing import Any

from protocol.errors import CallError
from protocol.webhooks.standard import ID_HEADER
from registry.channel_models import OutboxMessage
from registry.channels.types.base import ChannelType, link_of, post_json
from registry.directory import Directory
from registry.specs import ChannelSpec


class Webhook(ChannelType):
    name = "webhook"
    label = "Signed webhook"
    keys = ("url", "credential")
    credential_type = "signing_secret"
    head_interval = timedelta(0)

    def send(self, directory: Directory, spec: ChannelSpec, message: OutboxMessage) -> None:
        try:
            post_json(directory, spec, _body(message), {ID_HEADER: str(message.pk)})
        except CallError as error:
            if error.http_status:  # The standard has a sender try again after any status but this one.
                error.retryable = error.http_status != HTTPStatus.GONE
            raise


def _body(message: OutboxMessage) -> dict[str, Any]:
    return {
        "type": message.topic,
        "timestamp": message.created_at,
        "data": {
            "account": message.account.slug,
            "subject": message.subject,
            "message": message.text,
            "link": link_of(message),
            "count": message.count,
            "run_id": message.run_id,
            "details": message.details,
        },
    }
