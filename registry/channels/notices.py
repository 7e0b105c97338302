"""What a message says, before a channel gives it a format."""

import re
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from accounts.models import Account
from plumbing.text import storable

LONGEST_SUBJECT = 150
LONGEST_TEXT = 20_000
# Control characters other than tabs and line feeds, and those that reverse the direction of what follows.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


@dataclass(frozen=True)
class Notice:
    """The subject and the text are plain, and may come from anyone."""

    subject: str
    text: str = ""
    link: str = ""  # an address, or a path on this installation
    link_label: str = "Open"
    details: dict[str, Any] = field(default_factory=dict)  # for the program behind a webhook
    run_id: UUID | None = None
    step: str = ""
    inbox_item: UUID | None = None  # the message is withdrawn when this item closes


def admin_page(account: Account, page: str) -> str:
    """The path of a page of the admin. `reverse` would make a worker load the whole admin."""
    return f"/admin/@{account.slug}/{page}"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clean_text(text: str) -> str:
    lines = shortened(text, LONGEST_TEXT).splitlines()
    return storable(_CONTROL_CHARACTERS.sub("", "\n".join(lines))).strip()


def clean_subject(subject: str) -> str:
    """A subject is one line, so that it cannot add a header to a mail."""
    return shortened(" ".join(clean_text(subject).split()), LONGEST_SUBJECT)
