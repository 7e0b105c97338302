"""Guardrails as they are applied, and finding what several of them look for in one text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from plumbing.text import storable
from protocol.guardrails.detectors import ACCENTED_LETTERS, BEARER, Detector, Pattern

REQUEST = "request"
REPLY = "reply"
REDACTED = "redacted"
BLOCKED = "blocked"
JUDGE = "judge"  # the kind of a finding that a recipe has made

LONGEST_HELD = 8192  # characters of a stream, which is room for a token or a private key

_MARK = re.compile(r"\[redacted [\w-]+\]")
_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1))) + ACCENTED_LETTERS
_LONGEST_UNFINISHED = 64


@dataclass(frozen=True)
class Rule:
    """One guardrail. It has detectors, or else a recipe that is its judge."""

    name: str
    blocks: bool = False
    detectors: Sequence[Detector] = ()
    recipe: str = ""
    directions: Sequence[str] = (REQUEST, REPLY)


class Finding(NamedTuple):
    """That a guardrail has fired. It holds nothing of the value."""

    guardrail: str
    direction: str
    action: str
    kind: str

    def __str__(self) -> str:
        return "/".join(self)


def findings_text(findings: Iterable[Finding]) -> str:
    """Findings as an audit record holds them."""
    return " ".join(sorted(map(str, findings)))


def read_findings(text: str) -> list[Finding]:
    return [Finding(*word.split("/")) for word in text.split()]


class Match(NamedTuple):
    start: int
    end: int
    findings: tuple[Finding, ...]  # several, if their values overlap

    @property
    def mark(self) -> str:
        """What takes the value's place."""
        return f"[redacted {self.findings[0].kind}]"


class Finder:
    """The rules that apply in one direction. It holds no state, so calls share it."""

    def __init__(self, rules: Iterable[Rule], direction: str) -> None:
        self.direction = direction
        self.rules = [rule for rule in rules if direction in rule.directions]
        self.judges = [rule for rule in self.rules if rule.recipe]
        self._findings: dict[Detector, tuple[Finding, ...]] = {}
        for rule in self.rules:
            for detector in rule.detectors:
                finding = Finding(rule.name, direction, BLOCKED if rule.blocks else REDACTED, detector.kind)
                self._findings[detector] = (*self._findings.get(detector, ()), finding)
        self.detectors = list(self._findings)
        self._unhinted = [detector for detector in self.detectors if not detector.hint]
        hints = [detector.hint for detector in self.detectors if detector.hint]
        self._hint = Pattern("|".join(hints)) if hints else None

    def matches(self, text: str) -> list[Match]:
        """In order, and with no overlaps."""
        if not text.isascii():
            text = storable(text)  # RE2 refuses a lone surrogate. Each character keeps its place.
        detectors = self.detectors if self._hint and self._hint.is_in(text) else self._unhinted
        found = [Match(*span, self._findings[detector]) for detector in detectors for span in detector.find(text)]
        return _merged(_outside_marks(found, text)) if found else found

    def settled_length(self, text: str, matches: list[Match]) -> int:
        """How much of an unfinished text stays as it is, whatever follows. `matches` are the text's own."""
        last_word = _word_start(text, len(text))
        length = min(last_word, max(0, len(text) - max(detector.reach for detector in self.detectors)))
        for detector in self.detectors:
            if detector.unfinished:
                unfinished = detector.unfinished.search(text, max(0, last_word - _LONGEST_UNFINISHED), last_word)
                length = min(length, unfinished.start() if unfinished else length)
        length = _cut_before(text, length)
        for match in reversed(matches):
            if match.start < length and (match.end > length or match.end == len(text)):
                length = _cut_before(text, match.start)
        return length


def _cut_before(text: str, position: int) -> int:
    """The start of the word at this position, or of the word before it that marks it as a token."""
    cut = _word_start(text, position)
    return _word_start(text, cut - len(BEARER)) if text.endswith(BEARER, 0, cut) else cut


def _word_start(text: str, position: int) -> int:
    earliest = max(0, position - 2 * LONGEST_HELD)
    return earliest + len(storable(text[earliest:position]).rstrip(_WORD_CHARACTERS))


def _outside_marks(matches: list[Match], text: str) -> list[Match]:
    """A text may pass several guardrails, and a pattern must not find anything in the mark of an earlier one."""
    if "[redacted " not in text:
        return matches
    marked = bytearray(len(text))
    for mark in _MARK.finditer(text):
        marked[mark.start() : mark.end()] = b"\1" * len(mark[0])
    return [match for match in matches if not all(marked[match.start : match.end])]


def _merged(matches: list[Match]) -> list[Match]:
    merged: list[Match] = []
    for match in sorted(matches, key=attrgetter("start")):
        if merged and match.start < merged[-1].end:
            last = merged[-1]
            findings = tuple(dict.fromkeys(last.findings + match.findings))
            merged[-1] = Match(last.start, max(last.end, match.end), findings)
        else:
            merged.append(match)
    return merged


def redacted(text: str, matches: Iterable[Match], offset: int = 0) -> str:
    """A piece of a text, which begins at `offset` in it. A value's mark goes into the piece where the value begins."""
    pieces = []
    position = 0
    for match in matches:
        start = match.start - offset
        if start >= len(text):
            break
        if start >= 0:
            pieces += [text[position:start], match.mark]
        position = max(position, match.end - offset)
    return "".join([*pieces, text[position:]])
