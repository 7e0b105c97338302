"""Text that databases can hold."""

import re
from typing import Any

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str, limit: int | None = None) -> str:
    """Cut `text` to `limit`, and replace the characters that databases refuse: NUL and lone surrogates."""
    text = text[:limit]
    if text.isascii():  # It has no surrogates, and is spared a slow search.
        return text.replace("\x00", "\ufffd")
    return UNSTORABLE.sub("\ufffd", text)


def with_storable_text(value: Any) -> Any:
    """A copy of a JSON value in which each key and string is storable."""
    if type(value) is dict:
        return {storable(key): with_storable_text(item) for key, item in value.items()}
    if type(value) is list:
        return [with_storable_text(item) for item in value]
    return storable(value) if type(value) is str else value
