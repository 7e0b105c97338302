"""The short, masked views of payloads that audit records show."""

import json
import re

from accounts.fields import storable
from protocol.types import Part

LENGTH = 500
MASK = "***"

_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|api[_ -]?key|(?:private|access|secret)[_-]?key|authorization|cookie|credentials?)"  # noqa: E501
# Each pattern also matches a secret that the cut has shortened.
_NAMED = re.compile(
    rf"""({_NAME}\\?["']?\s*[:=]\s*\\?["']?)(?:(?<=")(?:[^"\\]|\\.)*|(?:Bearer |Basic )?[^\s"',&}}]+)""", re.I
)
_SHAPED = re.compile(
    r"\b(?:Bearer [\w.~+/=-]{8,}|dg[kti]_\w+|[sr]k[-_][\w-]{12,}|eyJ[\w-]{8,}[\w.-]*|gh[pousr]_\w{12,}|xox[a-z]-[\w-]+"
    r"|AKIA[0-9A-Z]{8,}|AIza[\w-]{12,})|-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)"
)


def masked(text: str) -> str:
    shown = _SHAPED.sub(MASK, _NAMED.sub(rf"\1{MASK}", storable(text, LENGTH)))
    return shown if len(text) <= LENGTH and len(shown) <= LENGTH else shown[: LENGTH - 1] + "…"


def preview(parts: list[Part]) -> str:
    return masked(" ".join(_shown(part)[: LENGTH + 1] for part in parts[:20]))


def _shown(part: Part) -> str:
    if part.is_file:
        return f"[file {part.filename or part.media_type}]"
    return json.dumps(part.data, ensure_ascii=False) if part.is_data else part.text or ""
