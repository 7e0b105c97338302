"""Reading and writing YAML and JSON documents. Problems in a document are reported with their line numbers."""

import difflib
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import yaml
from django.conf import settings
from django.utils.functional import cached_property

from plumbing.errors import Invalid, Path, Problem
from plumbing.text import UNSTORABLE
from plumbing.validation import quote

# YAML 1.2's core scalars, except numbers that would lose what was typed, such as 007 or +33612345678.
_KEYWORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,800}|0o[0-7]{1,999}")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]*+)(\.[0-9]++)?|\.[0-9]++)([eE][-+]?[0-9]++)?")
_QUOTE_TEMPLATES = 'A value that starts with {{ or {% must be in quotes, as in "{{ input.name }}".'
_PARSER_HINTS = {
    "cannot start any token": "Put quotes round a value that starts with {%, @ or `.",
    "mapping values are not allowed": "Check the indentation, and put quotes round a value that holds ': '.",
    "did not find expected": "Check the indentation, and that quotes and brackets are closed.",
    "unknown escape": "Inside double quotes, write a backslash twice.",
}

# Invisible or pasted characters. If one is near a fault, its hint says more than the parser's message.
_LINE_HINTS = {
    re.compile("[\xa0\u2007\u202f\u3000\u200b]"): "A no-break or invisible space is on line {}: type a plain one.",
    re.compile(r"^ *\t"): "Indent with spaces, not tabs.",
    re.compile("^\ufeff?```"): "Remove the Markdown fences.",
}


class Document(NamedTuple):
    data: Any
    source: bytes | str

    @contextmanager
    def placing(self) -> Iterator[Any]:
        """Yield the data, and add line numbers to the problems that the block raises about it."""
        try:
            yield self.data
        except Invalid as error:
            raise self.locate(error) from None

    def locate(self, error: Invalid) -> Invalid:
        """Return `error` with a line number for each problem."""
        reader = _Reader(_as_bytes(self.source), settings.LIMIT_BUNDLE_BYTES)
        # Some JSON is not valid YAML. Its lines are known only up to the point where the reader stops.
        with suppress(Invalid):
            reader.read()
        return type(error)(*(reader.with_line(problem) for problem in error.problems))


def load(content: bytes | str) -> Document:
    """Parse JSON or YAML that is to be stored."""
    with Document(parse(content, settings.LIMIT_BUNDLE_BYTES), content).placing() as data:
        return Document(checked_copy(data), content)


def parse(content: bytes | str, max_bytes: int) -> Any:
    """Parse JSON or YAML. The parsers are given bytes, since each detects the encodings of its own format."""
    source = _as_bytes(content)
    if len(source) > max_bytes:
        raise Invalid(f"The document is larger than the limit of {max_bytes} bytes.")
    try:
        # JSON is not quite a subset of what libyaml reads: libyaml refuses an escaped emoji, for example.
        return json.loads(source, object_pairs_hook=_dict_without_duplicates, parse_constant=str)
    except (ValueError, RecursionError):
        return _Reader(source, max_bytes).read()


def checked_copy(value: Any, path: Path = ()) -> Any:
    """Return a deep copy of `value`. Raises Invalid if it is nested too deep or a database would refuse it."""
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise Invalid(Problem("Text cannot hold a NUL character or half of a surrogate pair.", path))
    if isinstance(value, float) and not math.isfinite(value):
        raise Invalid(Problem("The number is too large. If it is text, put it in quotes.", path))
    if not isinstance(value, dict | list):
        return value
    if len(path) >= settings.LIMIT_NESTING:
        raise Invalid(Problem(_too_deep_message(), path))
    if isinstance(value, list):
        return [checked_copy(item, (*path, index)) for index, item in enumerate(value)]
    return {checked_copy(key, (*path, key)): checked_copy(item, (*path, key)) for key, item in value.items()}


def dump(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def diff(before: Any, after: Any) -> str:
    """A unified diff, empty if nothing changed. None stands for an object that does not exist."""
    return "".join(difflib.unified_diff(_dumped_lines(before), _dumped_lines(after), "before", "after"))


def _dumped_lines(data: Any) -> list[str]:
    return [] if data is None else dump(data).splitlines(keepends=True)


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode(errors="surrogatepass") if isinstance(content, str) else content


def _too_deep_message() -> str:
    return f"Nested deeper than the limit of {settings.LIMIT_NESTING} levels."


def _dict_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError  # The YAML reader then reports the key and its line.
    return mapping


def _parse_scalar(text: str) -> Any:
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


class _Reader:
    """Builds data from libyaml's events.

    PyYAML's own composer is not used: it recurses in C without a limit, and knows only YAML 1.1.
    """

    def __init__(self, source: bytes, max_bytes: int) -> None:
        self.source = source
        self.max_bytes = max_bytes
        self.events = yaml.parse(self.source, Loader=yaml.CSafeLoader)
        self.lines: dict[Path, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size = 0
        self.line = 1

    def read(self) -> Any:
        documents: list[Any] = []
        try:
            for event in self._events_until(yaml.StreamEndEvent):
                if isinstance(event, yaml.NodeEvent):
                    value = self._read_node(event, ())
                    if value is not None:
                        documents.append(value)
                elif isinstance(event, yaml.DocumentStartEvent):
                    start = self.line
                if len(documents) > 1:
                    raise Invalid(Problem("A second document starts here. Remove the '---' to make one.", line=start))
        except yaml.MarkedYAMLError as error:
            raise Invalid(_syntax_problem(error, self.hints)) from None
        except yaml.reader.ReaderError as error:
            message = f"Cannot read this character ({error.reason}). Remove it, or save the file as UTF-8."
            line = self.source.count(b"\n", 0, error.position) + 1
            raise Invalid(Problem(message, line=line)) from None
        return documents[0] if documents else None

    def with_line(self, problem: Problem) -> Problem:
        if problem.line:
            return problem._replace(message=problem.message.strip())
        line = self._line_of(problem.path)
        hint = self.hints.get(line, "")
        return problem._replace(line=line, message=f"{problem.message} {hint}".strip())

    def _line_of(self, path: Path) -> int | None:
        """The line of the value at `path`, or else of the nearest value that contains it."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path)

    @cached_property
    def hints(self) -> dict[int | None, str]:
        """A hint for each line, by its number, that matches one of `_LINE_HINTS`."""
        try:
            text = yaml.reader.Reader(self.source).buffer
        except yaml.reader.ReaderError:
            return {}
        hints: dict[int | None, str] = {}
        for number, line in enumerate(re.split("\r\n?|\n", text), 1):
            for pattern, hint in _LINE_HINTS.items():
                if pattern.search(line):
                    hints[number] = hint.format(number)
        return hints

    def _events_until(self, end: type[yaml.Event]) -> Iterator[Any]:
        while not isinstance(event := self._next_event(), end):
            yield event

    def _next_event(self) -> Any:
        event: Any = next(self.events)
        self.line = event.start_mark.line + 1
        return event

    def _error(self, message: str, path: Path) -> Invalid:
        return Invalid(Problem(message, path, self.line))

    def _count_size(self, size: int, path: Path) -> None:
        self.size += size
        if self.size > self.max_bytes:
            raise self._error(f"With its aliases, larger than the limit of {self.max_bytes} bytes.", path)

    def _read_node(self, event: Any, path: Path) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(
                    f"No anchor &{event.anchor} comes before this. If it is text, put it in quotes.", path
                )
            value, size = self.anchors[str(event.anchor)]
            self._count_size(size, path)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(f"Tags such as {quote(event.tag)} are not read. If it is text, put it in quotes.", path)
        before = self.size
        self._count_size(1 + len(getattr(event, "value", "")), path)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _parse_scalar(event.value)
        elif len(path) >= settings.LIMIT_NESTING:
            raise self._error(_too_deep_message(), path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._read_list(path)
        else:
            value = self._read_mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - before)
        return value

    def _read_list(self, path: Path) -> list[Any]:
        items: list[Any] = []
        for event in self._events_until(yaml.SequenceEndEvent):
            place = (*path, len(items))
            self.lines[place] = self.line
            items.append(self._read_node(event, place))
        return items

    def _read_mapping(self, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._events_until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                templated = isinstance(event, yaml.MappingStartEvent)
                raise self._error(_QUOTE_TEMPLATES if templated else "A key must be plain text.", path)
            self._read_node(event, path)
            key = event.value
            place = (*path, event.value)
            if key == "<<" and not event.style:
                sources = self._read_node(self._next_event(), path)
                merged = self._merge_sources(sources, path) | merged
            elif key in own:
                raise self._error(f"{quote(key)} is already given on line {self.lines[place]}. Keep one.", place)
            else:
                self.lines[place] = self.line
                own[key] = self._read_node(self._next_event(), place)
        return merged | own

    def _merge_sources(self, value: Any, path: Path) -> dict[str, Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._error("'<<' takes a mapping, or a list of mappings.", path)
        return {key: item for source in reversed(sources) for key, item in source.items()}


def _syntax_problem(error: yaml.MarkedYAMLError, hints: dict[int | None, str]) -> Problem:
    problem = str(error.problem)
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if "nesting depth" in problem:  # libyaml looks ahead, and may reach its own limit before we see ours
        return Problem(_too_deep_message(), line=line)
    # The parser may notice a fault a few lines after its cause.
    recent_lines = range(line, line - 4, -1) if line else []
    candidates = [hints[number] for number in recent_lines if number in hints]
    candidates += [hint for words, hint in _PARSER_HINTS.items() if words in problem]
    hint = candidates[0] if candidates else ""
    if error.context_mark and error.context_mark.line + 1 != line and "tab" not in problem:
        problem += f" {error.context} that starts on line {error.context_mark.line + 1}"
    return Problem(f"Not valid YAML or JSON: {problem}. {hint}".strip(), line=line)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if _parse_scalar(text) is not text or re.search("[\x85\u2028\u2029]", text):
            style = '"'
        elif "\n" in text:
            style = "|"
        elif "{{" in text and '"' not in text and "\\" not in text:
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
