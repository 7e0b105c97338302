import json
from contextlib import suppress
from random import Random

import pytest

from protocol.chat.replies import content_of
from protocol.chat.requests import read_request
from protocol.errors import ProtocolError
from protocol.types import Part
from tests.protocol.a2a import samples


def read_part(part):
    body = json.dumps({"messages": [{"role": "user", "content": [part]}]})
    return read_request(body.encode(), {}, 64).messages[0].parts[0]


def read_picture(url):
    return read_part({"type": "image_url", "image_url": url})


@pytest.mark.parametrize(
    ("url", "raw", "media_type"),
    [
        ("data:image/png;base64,+/8=", "+/8=", "image/png"),
        ("DATA:image/png;name=a.png;base64,%2B/\n8", "+/8=", "image/png"),
        ("data:,a%2C,", "YSws", "text/plain"),
    ],
)
def test_data_urls(url, raw, media_type):
    assert read_picture(url) == Part(raw=raw, media_type=media_type)


@pytest.mark.parametrize(
    "url",
    ["data:image/png;base64", "data:;base64,A", "data:,\ud800", "data:a/b" + ";a=b" * 1000 + ",x"],
    ids=["no comma", "cut short", "no text", "endless parameters"],
)
def test_faulty_data_urls(url):
    with pytest.raises(ProtocolError, match="must be base64, or a data URL"):
        read_picture(url)


def test_a_damaged_part_is_refused_or_can_be_written_back():
    random = Random(1)
    parts = [
        {"type": "input_audio", "input_audio": {"data": "AA==", "format": "mp3"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "AA=="}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
    ]
    written = []
    for _ in range(3000):
        with suppress(ProtocolError):
            written.append(content_of([read_part(samples.damaged(random, random.choice(parts)))]))
    assert "[file](data:audio/%00%3F;base64,AA==)" in written
