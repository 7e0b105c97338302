"""Decompressing a reply a piece at a time. httpx would inflate each network read whole, however large it grows."""

import codecs
import zlib
from collections.abc import Callable, Iterator
from itertools import chain

import httpx

ACCEPT_ENCODING = "gzip, deflate"
MAX_PIECE_BYTES = 2**20
MAX_LAYERS = 5
# zlib copies all unread input at the end of each gzip member, so it is given little input at a time.
_MAX_INPUT_BYTES = 16 * 1024
_GZIP_WBITS = zlib.MAX_WBITS | 16
_ZLIB_WBITS = zlib.MAX_WBITS
_RAW_DEFLATE_WBITS = -zlib.MAX_WBITS
# Python knows these as charsets, but they can spell a secret past the masking, or take minutes to decode.
_UNSAFE_CHARSETS = ("utf-7", "punycode", "idna")

Pieces = Iterator[bytes]


def decoded(pieces: Pieces, content_encoding: str) -> Pieces:
    """Iterate over a body in pieces of bounded size. Raises httpx.DecodingError."""
    names = [name.strip().lower() for name in content_encoding.split(",")]
    decoders = [_DECODERS[name] for name in names if name in _DECODERS]
    if len(decoders) > MAX_LAYERS:
        raise httpx.DecodingError("The reply is compressed too many times.")
    for decoder in reversed(decoders):
        pieces = decoder(pieces)
    return pieces


def ignore_unsafe_charset(response: httpx.Response) -> None:
    """Treat the body as UTF-8 if its Content-Type names a charset that is no way to write text."""
    if "charset" not in response.headers.get("content-type", "").lower():
        return
    try:
        is_unsafe = codecs.lookup(response.encoding or "utf-8").name in _UNSAFE_CHARSETS
    except ValueError:  # The charset's name holds a NUL.
        is_unsafe = True
    if is_unsafe:
        response.encoding = "utf-8"


def _decode_gzip(chunks: Pieces) -> Pieces:
    return _inflate(chunks, _GZIP_WBITS)


def _decode_deflate(chunks: Pieces) -> Pieces:
    """HTTP's `deflate` has a two-byte zlib header, but some servers leave that out."""
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= 2:
            break
    try:
        zlib.decompressobj().decompress(start[:2])
        wbits = _ZLIB_WBITS
    except zlib.error:
        wbits = _RAW_DEFLATE_WBITS
    yield from _inflate(chain([start], chunks), wbits)


def _inflate(chunks: Pieces, wbits: int) -> Pieces:
    inflater = None
    try:
        for data in _small_slices(chunks):
            while data:
                if inflater and inflater.eof:
                    # A gzip body may have several members, and zeros as padding after each.
                    data = data.lstrip(b"\0")
                    if not data:
                        break
                if inflater is None or inflater.eof:
                    inflater = zlib.decompressobj(wbits)
                yield inflater.decompress(data, MAX_PIECE_BYTES)
                data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        if inflater and not inflater.eof:
            yield inflater.flush()
    except zlib.error as error:
        raise httpx.DecodingError(str(error)) from None
    if inflater and not inflater.eof:
        raise httpx.DecodingError("The compressed reply is cut short.")


def _small_slices(chunks: Pieces) -> Pieces:
    for chunk in chunks:
        for start in range(0, len(chunk), _MAX_INPUT_BYTES):
            yield chunk[start : start + _MAX_INPUT_BYTES]


_DECODERS: dict[str, Callable[[Pieces], Pieces]] = {
    "gzip": _decode_gzip,
    "x-gzip": _decode_gzip,
    "deflate": _decode_deflate,
}
