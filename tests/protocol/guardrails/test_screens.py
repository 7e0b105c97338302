"""What is found, what is left alone, and that chunks change nothing."""

import base64
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.guardrails import detectors
from protocol.guardrails.rules import Rule
from protocol.guardrails.screens import Guardrails
from protocol.guardrails.streams import TextScreen
from protocol.guardrails.tasks import EventScreen, screened_task
from protocol.types import Artifact, ArtifactUpdate, Message, Part, State, Status, StatusUpdate, Task

CARD = "4111 1111 1111 1111"
MARK = "[redacted card_number]"
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\nAAAB\n-----END RSA PRIVATE KEY-----"
FOUND = {
    "card_number": [
        CARD,
        "4111111111111111",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        "2223003122003222",
        "6011\u00a01111\u00a01111\u00a01117",
        "30569309025904",
        "6205500000000000004",
    ],
    "iban": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "fr14 2004 1010 0505 0001 3m02 606"],
    "email": ["ann@example.com", "o'neil.b+tag@mail.example.co.uk", "josé@exämple.fr"],
    "phone": ["+1 415 555 2671", "+33 6 12 34 56 78", "+442079460958", "+44 (0)20 7946 0958", "(415) 555-2671"],
    "secret": ["sk-proj-" + "a1B2" * 8, "ghp_" + "x7" * 18, "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmVk", KEY],
    "employee": ["EMP-123456"],
}
VALUES = [(kind, value) for kind, values in FOUND.items() for value in values]
HARMLESS = [
    "4111 1111 1111 1112",  # its checksum is wrong
    "1234567812345670",  # its checksum is right, but no network begins so
    "4006381333931",  # a barcode
    "1700000000000004",  # microseconds
    "0.4111111111111111",
    "9f4111111111111111c0ffee00ab12cd34",
    "123e4567-e89b-12d3-a456-426614174000",
    "5e3e45af-4111-1111-1111-1111cafe4000",
    "DE89370400440532013001",
    "2024-01-15T10:00:00+0100 1234567",
    "order 123-456-7890 of 4155552671",
    "logo@2x.png react@18.2.0 @ann",
    "Bearer instrument sk-learn-tutorial-for-beginners eyJwYWdlIjoyLCJzaXplIjo1MH0",
]
ALL = Guardrails(
    [Rule("all", detectors=[*detectors.BUILT_IN.values(), detectors.of_pattern("employee", r"EMP-\d{6}")])]
)


def screen_of(*found_by, blocks=False):
    guardrails = Guardrails([Rule("own", blocks, found_by)]) if found_by else ALL
    return guardrails.new_guard().replies


def encoded(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize("padding", ["", "word " * 200], ids=["short", "long"])
@pytest.mark.parametrize(("kind", "value"), VALUES)
def test_a_value_is_redacted_and_the_words_around_it_stay(kind, value, padding):
    screen = screen_of()
    assert screen.text(f"{padding}\ud800 Use {value} then 12.") == f"{padding}\ud800 Use [redacted {kind}] then 12."
    assert [str(finding) for finding in screen.findings] == [f"all/reply/redacted/{kind}"]


@pytest.mark.parametrize("padding", ["", "word " * 200], ids=["short", "long"])
@pytest.mark.parametrize("text", HARMLESS)
def test_what_only_resembles_a_value_passes(text, padding):
    assert screen_of().text(padding + text) == padding + text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"12 {CARD} 12 29 737", f"12 {MARK} 12 29 737"),
        ("7,4111111111111111,x", f"7,{MARK},x"),
        ("card4111111111111111", f"card{MARK}"),
        ("+33 6 12 34 56 78 2024", "[redacted phone] 2024"),
        ("+1 415 555 2671 (415) 555-2671", "[redacted phone] [redacted phone]"),
        ("postgres://app:hunter2@db/x", "postgres://[redacted secret]@db/x"),
        ("Bearer 0123456789abcdef0123.", "Bearer [redacted secret]."),
        (r'"a\nann@example.com\nDE89370400440532013000"', r'"a\n[redacted email]\n[redacted iban]"'),
        ('{"card": 4111111111111111}', f'{{"card":"{MARK}"}}'),
    ],
)
def test_a_value_is_found_among_its_neighbours(text, expected):
    assert screen_of().text(text) == expected


def test_a_national_number_is_found_only_for_its_region():
    text = "Call 06 12 34 56 78 about 612345678."
    assert screen_of().text(text) == text
    assert screen_of(detectors.national_phone_numbers(["FR"])).text(text) == "Call [redacted phone] about 612345678."


def test_a_mark_is_not_redacted_again():
    screen = screen_of(detectors.of_pattern("word", "[a-z]{8}"))
    assert screen.text(f"{MARK} password") == f"{MARK} [redacted word]"


def test_data_is_searched_in_keys_numbers_and_files():
    file = {"name": "a.txt", "media_type": "text/plain", "bytes": encoded(CARD.encode())}
    data = {
        "a@example.com": 1,
        "b@example.com": [4111111111111111, 4111111111111111.0, True],
        "raw": "4111111111111111",
    }
    before = json.dumps(data)
    assert screen_of().value([data, file]) == [
        {"[redacted email]": 1, "[redacted email] 2": [MARK, MARK, True], "raw": MARK},
        file | {"bytes": encoded(MARK.encode())},
    ]
    assert json.dumps(data) == before


def test_what_is_clean_is_not_copied():
    message = Message("user", [Part(text="a"), Part(text="b"), Part(data={"n": [1, {"m": "x"}]}), Part(raw="AAAA")])
    assert screen_of().message(message) is message


@pytest.mark.parametrize(
    ("charset", "media_type"),
    [("utf-8", ""), ("latin-1", "text/csv"), ("utf-16", "text/plain"), ("utf-8", "image/png")],
)
def test_a_text_file_keeps_its_charset_whatever_it_is_called(charset, media_type):
    file = Part(raw=encoded(f"Zoë;{CARD}".encode(charset)), media_type=media_type, filename="ann@example.com .csv")
    [part] = screen_of().parts([file])
    assert base64.b64decode(part.raw).decode(charset) == f"Zoë;{MARK}"
    assert part.filename == "[redacted email] .csv"


@pytest.mark.parametrize("head", [b"%PDF-1.4\n", b"\x89PNG\r\n\x1a\n\0\0"])
def test_a_binary_file_is_not_damaged(head):
    parts = [Part(raw=encoded(head + CARD.encode()))]
    assert screen_of().parts(parts) is parts


def test_an_address_is_read_as_its_server_would():
    links = [Part(url="https://example.com/?to=ann%40example.com"), Part(url=f"data:;base64,{encoded(CARD.encode())}")]
    assert [part.url for part in screen_of().parts(links)] == [
        "https://example.com/?to=%5Bredacted%20email%5D",
        f"data:;base64,{encoded(MARK.encode())}",
    ]


@pytest.mark.parametrize(
    ("query", "screened"),
    [
        ("card=4111+1111+1111+1111&q=a+b", "card=%5Bredacted%20card_number%5D&q=a%20b"),
        ("to=ann+shop%40example.com", "to=%5Bredacted%20email%5D"),
        ("tel=%2B1+415+555+2671", "tel=%5Bredacted%20phone%5D"),
        ("q=a+b", "q=a+b"),
    ],
)
def test_a_plus_sign_in_a_query_may_be_a_space(query, screened):
    assert screen_of().url(f"https://example.com/a+b?{query}") == f"https://example.com/a+b?{screened}"


def test_a_value_may_lie_across_parts_but_takes_no_word_of_the_next():
    parts = [Part(text=text) for text in ("Pay 4111 11", "11 1111 1111 ann@example.com", "Thanks")]
    assert [part.text for part in screen_of().parts(parts)] == [f"Pay {MARK}", " [redacted email]", "Thanks"]


def test_an_agents_separate_texts_neither_hide_a_value_nor_lose_a_word():
    artifact = Artifact(
        "a", [Part(text=text) for text in ("4111111111111111", "5 items for ann@example.com", "Thanks")]
    )
    [update] = EventScreen(screen_of()).add(ArtifactUpdate(artifact, last_chunk=True))
    task = screened_task(screen_of(), Task("t", "c", Status(State.COMPLETED), [artifact]))
    for screened in (update.artifact, *task.artifacts):
        assert [part.text for part in screened.parts] == [MARK, "5 items for [redacted email]", "Thanks"]


def test_an_error_that_was_cut_keeps_no_half_of_a_value():
    assert screen_of().excerpt("bad " * 120 + CARD[:-2]) == "bad " * 120 + "…"


@pytest.mark.parametrize(
    ("body", "is_kept"),
    [(b'{"a": "b"}', True), (rb'{"a": "\u0034111111111111111"}', False), (b"data: {}", False)],
)
def test_only_clean_json_may_be_kept(body, is_kept):
    assert screen_of().may_keep(body) == is_kept


@pytest.mark.parametrize("unit", ["4111 ", "1", "a@", "@a.", "AB12 ", "+1 ", "://a:", "eyJ", "-----BEGIN PRIVATE KEY"])
def test_the_cost_is_linear_on_texts_that_nearly_match(unit):
    def cost(length):
        began = time.thread_time()
        screen_of().text(unit * (length // len(unit)))
        return time.thread_time() - began

    cost(500)
    assert cost(40_000) < 30 * cost(5000) + 0.02  # its square would be 64 times


# Streams

WORDS = st.sampled_from([value for _, value in VALUES] + HARMLESS + ["Bearer", "and", "12", "4111", "名前", "DE89"])
GAPS = st.sampled_from([" ", "\n", ", ", ". "])


@st.composite
def chunked_texts(draw):
    text = "".join(word + gap for word, gap in draw(st.lists(st.tuples(WORDS, GAPS), min_size=1, max_size=6)))
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=40)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(chunked_texts())
def test_a_text_is_redacted_alike_however_it_is_cut(chunks):
    expected = screen_of().text("".join(chunks))
    stream = TextScreen(screen_of())
    assert "".join(map(stream.write, chunks)) + stream.write("", is_last=True) == expected

    events = EventScreen(screen_of())
    updates = [ArtifactUpdate(Artifact("a", [Part(text=chunk)]), append=True) for chunk in chunks]
    passed = [each for update in updates for each in events.add(update)] + list(events.end())
    assert len(passed) == len(chunks)
    assert "".join(update.artifact.parts[0].text for update in passed) == expected


@pytest.mark.parametrize(("kind", "value"), VALUES)
def test_no_character_of_a_value_is_passed_on_early(kind, value):
    stream = TextScreen(screen_of())
    assert "".join(map(stream.write, f"It is {value}")) == "It is "
    assert stream.write(", yes.", is_last=True) == f"[redacted {kind}], yes."


def test_a_token_keeps_the_word_that_marks_it_while_it_is_held():
    stream = TextScreen(screen_of())
    passed = "".join(map(stream.write, "Bearer 1234567812345670 ")) + stream.write("", is_last=True)
    assert passed == "Bearer [redacted secret] "


def test_a_pattern_with_spaces_is_found_across_chunks():
    stream = TextScreen(screen_of(detectors.of_pattern("project", r"Project\s+Blue Moon")))
    text = "la " * 200 + "Project   Blue Moon" + " la" * 200
    passed = "".join(map(stream.write, text))
    assert passed.startswith("la " * 200 + "[redacted project] la")


def test_an_endless_word_is_not_held_for_ever():
    stream = TextScreen(screen_of())
    assert len("".join(stream.write("x" * 1000) for _ in range(30))) > 20_000


def test_a_stream_stops_once_it_is_blocked():
    stream = TextScreen(screen_of(detectors.BUILT_IN["email"], blocks=True))
    assert [stream.write(chunk) for chunk in ("Ask ", "ann@example.com", " now ", "or later ")] == ["Ask ", "", "", ""]


def test_chunks_that_come_as_messages_wait_but_a_note_does_not():
    def working(text):
        return StatusUpdate(Status(State.WORKING, Message("agent", [Part(text=text)])))

    events = EventScreen(screen_of())
    assert list(events.add(working("Looking it up..."))) == [working("Looking it up...")]
    assert not list(events.add(working("4111 1111 ")))
    assert list(events.add(working("1111 1111 is it "))) == [working(MARK), working(" is it ")]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(["Pay with 4111 1111"], ["Pay with "]), (["Pay ", "with 4111 ", "1111"], ["Pay "])],
)
def test_a_task_that_is_still_writing_shows_no_half_of_a_value(texts, expected):
    half = Message("agent", [Part(text="It is 4111 11")])
    task = Task("t", "c", Status(State.WORKING, half), [Artifact("a", [Part(text=text) for text in texts])])
    screened = screened_task(screen_of(), task)
    assert [part.text for part in screened.artifacts[0].parts] == expected
    assert screened.status.message is None


def test_a_long_word_in_a_stream_is_not_searched_again_for_each_chunk():
    searched = []
    counting = detectors.Detector("counting", lambda text: searched.append(len(text)) or ())
    stream = TextScreen(screen_of(counting, detectors.BUILT_IN["email"]))
    written = [stream.write("x" * 20) for _ in range(1000)]
    written.append(stream.write(" ann@example.com", is_last=True))
    assert "".join(written) == "x" * 20_000 + " [redacted email]"
    assert sum(searched) < 20 * 20_000
