"""The filters for hashes and base64. They work on the UTF-8 of a text."""

import base64
import hashlib

from plumbing.validation import quote
from workflows.expressions.values import ExpressionError

HASHES = ("md5", "sha1", "sha256", "sha512")


def hex_digest(algorithm: str, text: str) -> str:
    return hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


def b64encode(text: str, urlsafe: bool) -> str:
    encode = base64.urlsafe_b64encode if urlsafe else base64.b64encode
    return encode(text.encode()).decode()


def b64decode(text: str) -> str:
    """Takes either alphabet, with or without padding and line breaks."""
    encoded = "".join(text.split()).rstrip("=")
    padding = "=" * (-len(encoded) % 4)
    try:
        return base64.b64decode(encoded + padding, altchars=b"-_", validate=True).decode()
    except UnicodeDecodeError:
        raise ExpressionError("'b64decode' gives text, and these bytes are not UTF-8.") from None
    except ValueError:
        raise ExpressionError(f"'b64decode' needs base64, not {quote(text)}.") from None
