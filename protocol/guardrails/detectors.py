"""The kinds of value that a guardrail can find in a text.

A cheap pattern finds candidates, and only those are checked further. `phonenumbers` and `stdnum` are imported when a
first candidate needs them, since they would add a tenth of a second to every command.
"""

import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import re2

from plumbing import secret_shapes

Span = tuple[int, int]
Confirm = Callable[[str, int, int], Iterable[Span]]

# Python's engine costs less for a call, and RE2 less for a character. Only RE2 is sure to take linear time.
SHORT_TEXT = 400
LONGEST_SPACED_MATCH = 256  # characters of a stream that are held back for a pattern which may match a space
ACCENTED_LETTERS = "".join(map(chr, range(0xC0, 0x250))) + "\ufffd"  # the last is a letter that was not in UTF-8

# JSON inside a text writes a line break as `\n`, which must not count as the first letter of a word.
_WORD_START = r"(?:\b|\\[nrt])"


class Pattern:
    """One of our own patterns, which must mean the same to both engines."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._for_short_texts = re.compile(source, re.ASCII)
        self._for_long_texts = re2.compile(source)

    def is_in(self, text: str) -> bool:
        engine = self._for_short_texts if len(text) <= SHORT_TEXT else self._for_long_texts
        return engine.search(text) is not None

    def spans(self, text: str) -> Iterator[Span]:
        engine = self._for_short_texts if len(text) <= SHORT_TEXT else self._for_long_texts
        return (match.span() for match in engine.finditer(text))


@dataclass(frozen=True)
class Detector:
    kind: str
    find: Callable[[str], Iterable[Span]]
    hint: str = ""  # a `Pattern` that every text with such a value matches. Without one, each text is searched
    # A stream holds back its last word, the words before it that match `unfinished`, and `reach` characters.
    unfinished: re.Pattern[str] | None = None
    reach: int = 0


def _built_in(kind: str, candidates: str, confirm: Confirm, unfinished: str = "") -> Detector:
    find = partial(_confirmed, Pattern(candidates), confirm)
    return Detector(kind, find, candidates, re.compile(rf"(?:{unfinished})\Z") if unfinished else None)


def _confirmed(candidates: Pattern, confirm: Confirm, text: str) -> Iterator[Span]:
    covered = 0
    for start, end in candidates.spans(text):
        if end > covered:
            for span in confirm(text, start, end):
                covered = max(covered, span[1])
                yield span


def _is_alphanumeric_at(text: str, position: int) -> bool:
    return 0 <= position < len(text) and text[position].isascii() and text[position].isalnum()


# Card numbers

_GAP = "[ .\u00a0\u202f\u2010-\u2013-]"
_CARD_LAYOUTS = [
    re.compile(rf"(?<![0-9])(?=({layout})(?![0-9]))")
    for layout in (
        "[2-68][0-9]{13,18}",
        rf"[2-68][0-9]{{3}}(?:{_GAP}[0-9]{{4}}){{3}}",
        rf"[3-68][0-9]{{3}}(?:{_GAP}[0-9]{{4}}){{3}}{_GAP}[0-9]{{3}}",
        rf"3[0-9]{{3}}{_GAP}[0-9]{{6}}{_GAP}[0-9]{{4,5}}",
        rf"3[47][0-9]{{2}}(?:{_GAP}[0-9]{{4}}){{2}}{_GAP}[0-9]{{3}}",
    )
]
# One number in ten passes the checksum, so its first digits and its length must be a card network's too.
_ISSUED = re.compile(
    "|".join(
        [
            r"4\d{15}(\d{3})?",  # Visa
            r"(5[1-5]|2[2-7])\d{14}",  # Mastercard and Mir
            r"3[47]\d{13}",  # American Express
            r"3[0689]\d{12}(\d{2})?",  # Diners Club
            r"(35|5[06-8]|6\d|8[12])\d{14}(\d{3})?",  # JCB, Maestro, Discover, UnionPay and RuPay
        ]
    )
)
_NOT_A_DIGIT = re.compile("[^0-9]")
_DECIMAL_POINT = re.compile(r"[0-9]\.")
_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
UUID_LENGTH = 36
SHORTEST_DIGEST = 24


def _card_numbers(text: str, start: int, end: int) -> Iterator[Span]:
    from stdnum import luhn

    for layout in _CARD_LAYOUTS:
        for match in layout.finditer(text, start, end):
            digits = _NOT_A_DIGIT.sub("", match[1])
            is_plain = digits == match[1]
            if not _ISSUED.fullmatch(digits) or (is_plain and _is_part_of_another_number(text, *match.span(1))):
                continue
            if luhn.is_valid(digits) and not _is_in_a_uuid(text, *match.span(1)):
                yield match.span(1)


def _is_in_a_uuid(text: str, start: int, end: int) -> bool:
    return _UUID.search(text, max(0, end - UUID_LENGTH), start + UUID_LENGTH) is not None


def _is_part_of_another_number(text: str, start: int, end: int) -> bool:
    """Whether these digits follow a decimal point, or lie inside a hexadecimal digest."""
    if start >= 2 and _DECIMAL_POINT.match(text, start - 2):
        return True
    before = text[max(0, start - SHORTEST_DIGEST) : start]
    after = text[end : end + SHORTEST_DIGEST]
    beside = len(before) - len(before.rstrip(string.hexdigits)) + len(after) - len(after.lstrip(string.hexdigits))
    return end - start + beside >= SHORTEST_DIGEST


# IBANs

_IBAN = re.compile("[A-Za-z]{2}[0-9]{2}(?:[ \u00a0\u202f]?[A-Za-z0-9]){11,30}")
_IBAN_HEAD_LENGTH = 4
SHORTEST_IBAN = 15


def _ibans(text: str, _: int, head_end: int) -> Iterator[Span]:
    start = head_end - _IBAN_HEAD_LENGTH
    match = _IBAN.match(text, start)
    if match is None:
        return
    from stdnum import iban

    # The words that follow an IBAN look like more of its groups.
    for end in range(start + SHORTEST_IBAN, match.end() + 1):
        ends_a_group = text[end - 1].isalnum() and not _is_alphanumeric_at(text, end)
        if ends_a_group and iban.is_valid("".join(text[start:end].split()), check_country=False):
            yield start, end
            return


# Email addresses

_MAILBOX_CHARACTERS = string.ascii_letters + string.digits + "._%+'-" + ACCENTED_LETTERS
_LABEL = "[A-Za-z0-9\u00c0-\u024f-]{1,63}"
_DOMAIN = re.compile(rf"@(?![0-9]x\.)(?:{_LABEL}\.){{1,8}}(?:xn--[a-z0-9-]+|[A-Za-z]{{2,24}})")  # not `logo@2x.png`
LONGEST_MAILBOX = 64


def _email_addresses(text: str, at_sign: int, _: int) -> Iterator[Span]:
    domain = _DOMAIN.match(text, at_sign)
    if domain is None:
        return
    before = text[max(0, at_sign - LONGEST_MAILBOX) : at_sign]
    mailbox = before[len(before.rstrip(_MAILBOX_CHARACTERS)) :].lstrip(".'")
    start = at_sign - len(mailbox)
    if start and text.startswith((r"\n", r"\r", r"\t"), start - 1):
        start += 1
    if start < at_sign:
        yield start, domain.end()


# Phone numbers

_PHONE_CHARACTER = "[0-9 ()./\u00a0\u202f-]"
_UNFINISHED_PHONE_NUMBER = f"[+(0-9]{_PHONE_CHARACTER}{{0,28}}"
_COUNTRY_CODE = r"\+\(?[1-9]"  # A longer candidate could swallow the start of the next number.
_INTERNATIONAL = re.compile(f"{_COUNTRY_CODE}{_PHONE_CHARACTER}{{5,24}}[0-9]")
_NORTH_AMERICAN = r"(?:\([0-9]{3}\) ?|[2-9][0-9]{2}[ .-])[0-9]{3}[ .-][0-9]{4}"
_NATIONAL = f"[(0-9]{_PHONE_CHARACTER}{{5,}}[0-9]"
_DIGITS = re.compile("[0-9]+")
FEWEST_UNLISTED_DIGITS = 10  # for a number that has a plausible length, but is in no range that is known to be in use


def _phone_numbers(text: str, start: int, end: int) -> Iterator[Span]:
    if text[start] == "+":
        return _international_numbers(text, start)
    return _north_american_numbers(text, start, end)


def _north_american_numbers(text: str, start: int, end: int) -> Iterator[Span]:
    """Three groups of digits may be an order's number, unless they have brackets or are in a range that is in use."""
    import phonenumbers

    stands_alone = not (_is_alphanumeric_at(text, start - 1) or _is_alphanumeric_at(text, end))
    if text[start] == "(" or (stands_alone and phonenumbers.is_valid_number(phonenumbers.parse(text[start:end], "US"))):
        yield start, end


def _international_numbers(text: str, start: int) -> Iterator[Span]:
    match = _INTERNATIONAL.match(text, start)
    if match is None or (start and text[start - 1].isdigit()):  # a sum, or a time's zone
        return
    import phonenumbers

    plausible = []
    for group in reversed(list(_DIGITS.finditer(text, start, match.end()))):  # another number may follow it
        written = text[start : group.end()]
        try:
            number = phonenumbers.parse(written)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            yield start, group.end()
            return
        if phonenumbers.is_possible_number(number) and sum(map(str.isdigit, written)) >= FEWEST_UNLISTED_DIGITS:
            plausible.append((start, group.end()))
    yield from plausible[:1]


def _national_numbers(regions: Sequence[str], text: str, start: int, end: int) -> Iterator[Span]:
    from phonenumbers import PhoneNumberMatcher

    offset = max(0, start - 1)  # the matcher looks at the character on each side
    for region in regions:
        for match in PhoneNumberMatcher(text[offset : end + 1], region):
            may_be_an_order = match.raw_string.isdigit() and not match.raw_string.startswith("0")
            if not may_be_an_order:
                yield offset + match.start, offset + match.end


def national_phone_numbers(regions: Sequence[str]) -> Detector:
    """Phone numbers as people write them inside these countries, with no country code."""
    return _built_in("phone", _NATIONAL, partial(_national_numbers, regions), _UNFINISHED_PHONE_NUMBER)


def known_regions() -> set[str]:
    from phonenumbers import SUPPORTED_REGIONS

    return SUPPORTED_REGIONS


# Secrets

_PRIVATE_KEY_END = re.compile(r"-----END [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,20}-----")
_RANDOM_LOOKING = re.compile("[A-Za-z0-9]{16}")
SHORTEST_TOKEN = 16
BEARER = "Bearer "


def _secrets(text: str, start: int, end: int) -> Iterator[Span]:
    if text[start] == "\\":
        start += 2
    if text.startswith(BEARER, start):
        start += len(BEARER)
    if text.startswith("-----BEGIN", start):
        key_end = _PRIVATE_KEY_END.search(text, end)
        yield start, key_end.end() if key_end else len(text)
        return
    if text.startswith("://", start):
        yield start + len("://"), end - len("@")
        return
    token = text[start:end].rstrip(".")
    is_only_words = token.startswith(("sk", "rk")) and not _RANDOM_LOOKING.search(token)
    is_only_json = token.startswith("eyJ") and token.count(".") < 2  # in base64, such as a page's cursor
    if len(token) >= SHORTEST_TOKEN and not (is_only_words or is_only_json):
        yield start, start + len(token)


_SECRET = "|".join(
    [
        f"{_WORD_START}(?:{secret_shapes.TOKEN})",
        secret_shapes.PRIVATE_KEY_START,
        f"://{secret_shapes.USER_AND_PASSWORD}@",
    ]
)

BUILT_IN = {
    detector.kind: detector
    for detector in (
        _built_in("card_number", f"[0-9](?:{_GAP}?[0-9]){{13,}}", _card_numbers, f"(?:[0-9]{{4,6}}{_GAP}){{1,4}}"),
        _built_in("iban", _WORD_START + "[A-Za-z]{2}[0-9]{2}", _ibans, r"[A-Za-z]{2}[0-9]{2}[A-Za-z0-9\s]{0,40}"),
        _built_in("email", "@", _email_addresses),
        _built_in("phone", f"{_COUNTRY_CODE}|{_NORTH_AMERICAN}", _phone_numbers, _UNFINISHED_PHONE_NUMBER),
        _built_in("secret", _SECRET, _secrets, "-----BEGIN [A-Z ]*"),
    )
}


# An account's own patterns

# A pattern that is made only of these cannot match a space, so a stream need hold back only its last word.
_WITHOUT_SPACES = re.compile(r"(?:\\[dwb.+*?()|/-]|\[(?![:^])|[A-Za-z0-9_\]{}(),|+*?:#/@=-])*")


def of_pattern(kind: str, source: str) -> Detector:
    """Raises ValueError, with a sentence for the user, if the pattern cannot be used."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 1 << 20
    try:
        compiled = re2.compile(source, options)
    except re2.error as error:
        raise ValueError(f"This is not a regular expression: {error.args[0].decode(errors='replace')}.") from None
    if compiled.search(""):
        raise ValueError("This pattern matches an empty text, and so would be found everywhere.")

    def find(text: str) -> Iterator[Span]:
        return (match.span() for match in compiled.finditer(text) if match.end() > match.start())

    return Detector(kind, find, reach=0 if _WITHOUT_SPACES.fullmatch(source) else LONGEST_SPACED_MATCH)
