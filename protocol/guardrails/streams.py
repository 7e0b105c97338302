"""Screening a text that comes in chunks. Its end is held back for as long as a value may be beginning there."""

from collections import deque

from protocol.guardrails.rules import LONGEST_HELD, Match, redacted
from protocol.guardrails.screens import Screen

LONG_WORD = 512  # characters that are held back, such as those of a file in base64


class TextScreen:
    """One stream's text. `add` takes chunks, and `take` gives the same text redacted, as far as it is settled."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._unsettled = ""
        self._settled = 0  # the length of the text before that
        self._taken = 0
        self._next_search = 0  # the length that the unsettled text must reach first
        self._matches: deque[Match] = deque()  # in the text that is settled but not taken
        self._untaken = ""  # for `write`

    def add(self, chunk: str) -> None:
        self._unsettled += chunk
        if len(self._unsettled) < self._next_search:
            return
        matches = self._screen.finder.matches(self._unsettled)
        length = self._screen.finder.settled_length(self._unsettled, matches)
        if len(self._unsettled) - length > LONGEST_HELD:
            length = _outside(matches, len(self._unsettled) - LONGEST_HELD // 2)
        self._settle(length, matches)

    def end(self) -> None:
        """What is added later begins a new text."""
        self._settle(len(self._unsettled), self._screen.finder.matches(self._unsettled))

    @property
    def ends_in_a_value(self) -> bool:
        return bool(self._screen.finder.matches(self._unsettled))

    def _settle(self, length: int, matches: list[Match]) -> None:
        final = [match for match in matches if match.end <= length]
        self._screen.note(final)
        self._matches += (Match(self._settled + start, self._settled + end, found) for start, end, found in final)
        self._settled += length
        self._unsettled = self._unsettled[length:]
        # Searching a long word again for each chunk would cost the square of its length.
        held = len(self._unsettled)
        self._next_search = min(held + held // 4, LONGEST_HELD) if held > LONG_WORD else 0

    @property
    def ready(self) -> int:
        """How many characters can be taken."""
        return self._settled - self._taken

    def take(self, text: str) -> str:
        """Redact the next characters that were added, which must be `ready`."""
        result = redacted(text, self._matches, self._taken)
        self._taken += len(text)
        while self._matches and self._matches[0].end <= self._taken:
            self._matches.popleft()
        return result

    def write(self, chunk: str, *, is_last: bool = False) -> str:
        """Add a chunk, and take all that is ready. Nothing more is given once a guardrail has blocked."""
        self._untaken += chunk
        self.add(chunk)
        if is_last:
            self.end()
        ready = self._untaken[: self.ready]
        self._untaken = self._untaken[len(ready) :]
        result = self.take(ready)
        return "" if self._screen.blocker else result


def _outside(matches: list[Match], position: int) -> int:
    """The position, or the end of the match that it lies in."""
    return next((match.end for match in matches if match.start < position < match.end), position)
