"""The webhooks of Microsoft Teams. A message is an Adaptive Card of text runs, in which no Markdown is read."""

import re
from typing import Any

from protocol.errors import CallError
from protocol.failures import excerpt
from registry.channel_models import OutboxMessage
from registry.channels.notices import shortened
from registry.channels.types.base import WORD_JOINER, ChannelType, link_of, post_json
from registry.directory import Directory
from registry.specs import ChannelSpec

# Together these keep a card under the 28 KB that Teams takes.
LONGEST_TEXT = 3000
MAX_LINES = 50
_MENTION_TAG = re.compile(r"<(?=/?at\b)", re.IGNORECASE)
# A connector's webhook answers 200 even if Teams refused the card, and gives the real status in the body.
_REFUSAL = re.compile(r"endpoint returned HTTP error (\d{3})")


class Teams(ChannelType):
    name = "teams"
    label = "Microsoft Teams"
    keys = ("credential",)
    credential_type = "secret_url"

    def send(self, directory: Directory, spec: ChannelSpec, message: OutboxMessage) -> None:
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": _card(message)}
        reply = post_json(directory, spec, {"type": "message", "attachments": [attachment]})
        refusal = _REFUSAL.search(reply)
        if refusal:
            status = int(refusal[1])
            is_temporary = status == 429 or status >= 500
            raise CallError("bad_reply", excerpt(reply), retryable=is_temporary, http_status=status)


def _card(message: OutboxMessage) -> dict[str, Any]:
    body = [_paragraph(message.subject, weight="Bolder", size="Medium")]
    # Not every client of Teams breaks a line inside a text run.
    for line in shortened(message.text, LONGEST_TEXT).split("\n", MAX_LINES - 1):
        if line.strip():
            body.append(_paragraph(line.replace("\n", " ")))
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
    }
    link = link_of(message)
    if link:
        card["actions"] = [{"type": "Action.OpenUrl", "title": message.link_label, "url": link}]
    return card


def _paragraph(text: str, **style: str) -> dict[str, Any]:
    run = {"type": "TextRun", "text": _MENTION_TAG.sub(f"<{WORD_JOINER}", text), **style}
    return {"type": "RichTextBlock", "inlines": [run]}
