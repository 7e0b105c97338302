import base64
import json
import random
import time
from urllib.parse import quote_plus

import pytest

from plumbing.text_search import Needle

NAME = "Zoë Straße"
NOTE = f"Dear team, please call {NAME} today."


def attached(content):
    return json.dumps({"raw": base64.b64encode(content).decode()})


SPELLINGS = {
    "capitals": NOTE.upper(),
    "decomposed": NOTE.replace("ë", "e\u0308"),
    "a line break": NOTE.replace("ë ", "ë\r\n"),
    "a space that does not break": NOTE.replace(" ", "\u00a0"),
    "JSON": json.dumps(NOTE),
    "JSON in JSON in JSON": json.dumps(json.dumps(json.dumps(NOTE))),
    "a form": f"text={quote_plus(json.dumps(NOTE))}",
    "HTML": "<p>Zo&euml;&#32;Stra&#xdf;e</p>",
    "Latin-1": NOTE.encode("latin-1"),
    "a file": attached(NOTE.encode()),
    "a file in Latin-1": attached(NOTE.encode("latin-1")),
    "a file in UTF-16": attached(NOTE.encode("utf-16")),
    "a file of JSON": attached(json.dumps(NOTE).encode()),
    "escaped slashes": attached(b"???" + NOTE.encode()).replace("/", "\\/"),
    "a data URL": f"![](data:text/plain;base64,{base64.b64encode(NOTE.encode()).decode()})",
    "an attached mail": attached(b"Subject: Hi\r\n\r\n" + base64.encodebytes(b"x" * 30 + NOTE.encode())),
    "a binary file": attached(random.Random(0).randbytes(5000) + NOTE.encode()),
    "beside bad escapes": f"\\ud800 \\x %zz &#{'9' * 5000}; \ud800 {json.dumps(NOTE)}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_text_is_found_in_each_spelling(spelling):
    assert Needle(NAME).is_in(SPELLINGS[spelling])
    assert not Needle("Zoë Strand").is_in(SPELLINGS[spelling])


def test_no_character_has_a_special_meaning():
    text = r"a.b*(c)\n+%41"
    assert Needle(text).is_in(json.dumps(text))
    assert not Needle("ada.lovelace").is_in("ada-lovelace")


def test_a_short_text_must_be_a_word_and_is_not_found_by_chance():
    assert all(Needle("Anna").is_in(value) for value in ("anna_b", json.dumps("Hi\nAnna."), attached(b"to Anna")))
    assert Needle("李明").is_in("请联系李明先生")
    assert not Needle("Anna").is_in("Johanna")
    assert not Needle("10425").is_in('"2027-01-02T11:22:31.810425Z"')
    assert not Needle("Anna").is_in(attached(b"\0 anna \0"))
    assert not Needle("Anna").is_in(f"{'x' * 300}/anNA+{'x' * 300}")


@pytest.mark.parametrize("unit", ["a", "a ", "\\", "%25", "&amp;", "\u0301\u0323", "QUFB\n"])
def test_no_text_makes_a_search_quadratic(unit):
    started = time.process_time()
    assert not Needle("a " * 200 + "é").is_in(unit * (300_000 // len(unit)))
    assert time.process_time() - started < 10  # a quadratic search would take minutes
