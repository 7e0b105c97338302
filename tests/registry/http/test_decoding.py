import gzip
import tracemalloc
import zlib

import httpx
import pytest

from protocol.errors import CallError
from registry.http.decoding import MAX_LAYERS, MAX_PIECE_BYTES, decoded
from tests.registry.http.test_transport import client

TEXT = "naïve text, ".encode() * 50


def raw_deflate(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


def pieces(encoding, body, chunk_size=2**30):
    chunks = (body[start : start + chunk_size] for start in range(0, len(body), chunk_size))
    return list(decoded(chunks, encoding))


BODIES = {
    "gzip": ("gzip", gzip.compress(TEXT, mtime=0)),
    "odd case": ("GZip", gzip.compress(TEXT, mtime=0)),
    "several members": ("gzip", gzip.compress(TEXT[:9]) + gzip.compress(b"") + gzip.compress(TEXT[9:])),
    "zero padding": ("gzip", gzip.compress(TEXT[:9]) + b"\0" * 3 + gzip.compress(TEXT[9:]) + b"\0" * 512),
    "deflate": ("deflate", zlib.compress(TEXT)),
    "raw deflate": ("deflate", raw_deflate(TEXT)),
    "two layers": ("deflate, gzip", gzip.compress(raw_deflate(TEXT))),
    "identity": ("identity", TEXT),
    "a charset by mistake": ("UTF-8", TEXT),
}


@pytest.mark.parametrize(("encoding", "body"), BODIES.values(), ids=list(BODIES))
def test_a_body_is_decoded_however_it_is_split(make_server, encoding, body):
    server = make_server(lambda request: (200, body, {"Content-Encoding": encoding}))
    assert client().get(server.url).content == TEXT
    assert server.requests[0].headers["Accept-Encoding"] == "gzip, deflate"
    for chunk_size in (1, 2, 7):
        assert b"".join(pieces(encoding, body, chunk_size)) == TEXT


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_an_empty_body_needs_no_decoding(encoding):
    assert pieces(encoding, b"") == []


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(TEXT, mtime=0)[:-1]),
        ("gzip", gzip.compress(TEXT, mtime=0)[:20]),
        ("gzip", gzip.compress(TEXT, mtime=0) + gzip.compress(TEXT, mtime=0)[:-4]),
        ("gzip", gzip.compress(TEXT, mtime=0) + b"trailing"),
        ("deflate", zlib.compress(TEXT)[:10]),
        ("deflate", raw_deflate(TEXT)[:10]),
    ],
)
def test_a_damaged_body_is_a_bad_reply(make_server, encoding, body):
    server = make_server(lambda request: (200, body, {"Content-Encoding": encoding}))
    with pytest.raises(CallError, match="cannot be decompressed"):
        client().get(server.url)


def test_layers_are_limited():
    body = TEXT
    for _ in range(MAX_LAYERS):
        body = gzip.compress(body, mtime=0)
    assert b"".join(pieces(",".join(["gzip"] * MAX_LAYERS), body)) == TEXT
    with pytest.raises(httpx.DecodingError, match="too many times"):
        pieces(",".join(["gzip"] * (MAX_LAYERS + 1)), gzip.compress(body, mtime=0))


@pytest.mark.parametrize("size", [MAX_PIECE_BYTES, MAX_PIECE_BYTES + 1, 3 * MAX_PIECE_BYTES + 100])
@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", raw_deflate)])
def test_a_large_body_comes_whole_in_bounded_pieces(encoding, compress, size):
    sizes = [len(piece) for piece in pieces(encoding, compress(bytes(size)))]
    assert (sum(sizes), max(sizes)) == (size, MAX_PIECE_BYTES)


def test_the_limit_on_a_reply_holds_before_the_memory_is_spent(make_server, settings):
    settings.LIMIT_REPLY_BYTES = 2**20
    body = gzip.compress(gzip.compress(bytes(2**24)) * 16)
    server = make_server(lambda request: (200, body, {"Content-Encoding": "gzip, gzip"}))
    tracemalloc.start()
    try:
        with pytest.raises(CallError, match="passes the limit"):
            client().get(server.url)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**24


@pytest.mark.parametrize(
    ("content_type", "body", "text"),
    [
        ("text/plain; charset=ISO-8859-1", b"caf\xe9", "café"),
        ("text/plain; charset=UTF7", b"+AGE-", "+AGE-"),
        ("text/plain; charset=punycode", b"caf-dma", "caf-dma"),
        ("text/plain; charset=idna", b"xn--caf-dma", "xn--caf-dma"),
        ("text/plain; charset=unknown", "café".encode(), "café"),
        ("text/plain; charset*=utf-8''a%00b", "café".encode(), "café"),
    ],
)
def test_only_a_real_charset_is_heeded(make_server, content_type, body, text):
    server = make_server(lambda request: (200, body, {"Content-Type": content_type}))
    assert client().get(server.url).text == text
