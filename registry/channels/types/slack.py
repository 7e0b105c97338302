"""Slack's incoming webhooks. A message is Block Kit's plain text, in which no markup is read."""

import html
import re
from typing import Any
from urllib.parse import quote

from registry.channel_models import OutboxMessage
from registry.channels.types.base import WORD_JOINER, ChannelType, link_of, post_json
from registry.directory import Directory
from registry.specs import ChannelSpec

LONGEST_HEADER = 150
LONGEST_SECTION = 3000
# Slack ignores these in plain text, but servers that imitate its webhooks notify everyone.
_BARE_MENTION = re.compile(r"@(?=(?:channel|here|everyone|all|group)\b)", re.IGNORECASE)
_UNFINISHED_ENTITY = re.compile(r"&[a-z]*$")
_URL_CHARACTERS = "%/:?#[]@!$&'()*+,;="  # A bar or an angle bracket would end the link.


class Slack(ChannelType):
    name = "slack"
    label = "Slack"
    keys = ("credential",)
    credential_type = "secret_url"

    def send(self, directory: Directory, spec: ChannelSpec, message: OutboxMessage) -> None:
        post_json(directory, spec, _body(message))


def _body(message: OutboxMessage) -> dict[str, Any]:
    subject = _escape(message.subject, LONGEST_HEADER)
    text = _escape(message.text, LONGEST_SECTION)
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain_text(subject)}]
    if text:
        blocks.append({"type": "section", "text": _plain_text(text)})
    link = html.escape(quote(link_of(message), _URL_CHARACTERS), quote=False)
    if link:
        # A button would need an app that takes interactions.
        markup = f"<{link}|{_escape(message.link_label, LONGEST_HEADER)}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": markup, "verbatim": True}})
    return {
        "text": "\n".join(filter(None, [subject, text, link])),  # for notifications and screen readers
        "blocks": blocks,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _plain_text(escaped: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _escape(text: str, limit: int) -> str:
    """Escape Slack's three control characters. Its limits count the escaped text."""
    escaped = _BARE_MENTION.sub(f"@{WORD_JOINER}", html.escape(text, quote=False))
    if len(escaped) <= limit:
        return escaped
    return _UNFINISHED_ENTITY.sub("", escaped[: limit - 1]) + "…"
