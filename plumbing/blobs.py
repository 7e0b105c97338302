"""A large JSON value as compact bytes that are named by their content."""

from hashlib import sha256
from typing import Any, NamedTuple

import pybase64
import zstandard

from plumbing import affinity, json_text

# The first byte of a blob's content says how to read the rest.
TEXT = b"t"
BASE64 = b"b"  # the bytes that a text in base64 stands for
JSON = b"j"
PARALLEL_BYTES = 2**20  # Hashing and compressing release the GIL, and from this size they gain from other cores.


class Blob(NamedTuple):
    digest: str
    form: bytes
    body: bytes

    @classmethod
    def of(cls, value: Any) -> "Blob":
        if not isinstance(value, str):
            return cls._named(JSON, json_text.encode(value))
        decoded = _from_base64(value)
        if decoded is None:
            return cls._named(TEXT, value.encode(errors="surrogatepass"))
        return cls._named(BASE64, decoded)

    @classmethod
    def decompress(cls, content: bytes) -> "Blob":
        """Raises ValueError if the content is damaged."""
        _spread_out_if_large(content)
        try:
            return cls._named(content[:1], zstandard.decompress(memoryview(content)[1:]))
        except zstandard.ZstdError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def _named(cls, form: bytes, body: bytes) -> "Blob":
        _spread_out_if_large(body)
        digest = sha256(form)
        digest.update(body)
        return cls(digest.hexdigest(), form, body)

    def compress(self) -> bytes:
        """Zstandard passes quickly over what it cannot shrink, and adds only a few bytes to it."""
        return self.form + zstandard.compress(self.body, 1)

    def value(self) -> Any:
        if self.form == BASE64:
            return pybase64.b64encode_as_string(self.body)
        if self.form == TEXT:
            return self.body.decode(errors="surrogatepass")
        return json_text.decode(self.body)


def _spread_out_if_large(content: bytes) -> None:
    if len(content) >= PARALLEL_BYTES:
        affinity.use_all_cores()


def _from_base64(text: str) -> bytes | None:
    """None unless encoding the bytes gives this very text again."""
    try:
        decoded = pybase64.b64decode(text, validate=True)
    except ValueError:
        return None
    last_group = decoded[-(len(decoded) % 3 or 3) :]
    is_same = len(text) == (len(decoded) + 2) // 3 * 4 and text.endswith(pybase64.b64encode_as_string(last_group))
    return decoded if is_same else None
