"""References to the environment, written `{env: NAME}`, in a bundle's entries.

A reference is stored with its value, which no record, export or page may show.
"""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

# The paths at which an entry may have a reference. Anywhere else, as in `headers` or `extra_body`,
# such a mapping is plain data.
PLACES = (
    ("secret",),
    ("token_url",),
    ("client_id",),
    ("username",),
    ("card",),
    ("url",),
    ("endpoint",),
    ("base_url",),
    ("model",),
    ("http", "base_url"),
    ("oidc", "issuer"),
)


def references_by_place(entry: Any) -> dict[tuple[str, ...], dict[str, Any]]:
    """Find the references in an entry of any section. The entry need not be valid."""
    references: dict[tuple[str, ...], dict[str, Any]] = {}
    for place in PLACES:
        found = entry
        for key in place:
            found = found.get(key) if isinstance(found, dict) else None
        if isinstance(found, dict) and isinstance(found.get("env"), str):
            references[place] = found
    return references


def references_in(entry: Any) -> Iterable[dict[str, Any]]:
    return references_by_place(entry).values()


def without_values(entry: Any) -> Any:
    entry = deepcopy(entry)
    for reference in references_in(entry):
        reference.pop("value", None)
    return entry
