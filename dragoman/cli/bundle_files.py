"""Reading a bundle from several files and folders, and finding the file and line of each problem."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.conf import settings

from dragoman.cli.console import read_file
from plumbing import yaml_io
from plumbing.errors import Invalid, Path, Problem
from plumbing.validation import quote

STANDARD_INPUT = "-"
SUFFIXES = (".yaml", ".yml", ".json")
SCHEMA_SUFFIX = ".schema.json"  # The manual has readers keep the output of `dragoman schema` beside their bundles.
# Sections whose entries share their names with those of another section.
SHARED_NAMES = {"workflows": "recipes"}


class File(NamedTuple):
    name: str
    document: yaml_io.Document

    def with_lines(self, problems: Sequence[Problem]) -> list[Problem]:
        return self.document.locate(Invalid(*problems)).problems

    def place_of(self, path: Path) -> str:
        [problem] = self.with_lines([Problem("", path)])
        return f"{self.name}, line {problem.line}" if problem.line else self.name


class Source(NamedTuple):
    """A file, or a folder with the sources in it."""

    name: str
    files: list[File]  # at any depth
    parts: list["Source"]


class Located(NamedTuple):
    file: str  # empty if the problem is about an entry that no file holds
    problem: Problem

    def __str__(self) -> str:
        if self.file in ("", STANDARD_INPUT):
            return str(self.problem)
        return f"{self.file}: {self.problem}"


def read(paths: Sequence[str]) -> Source:
    """Read files, and the bundle files at any depth in folders. Raises Invalid with the problems of them all."""
    reader = _Reader()
    parts = reader.read_all(paths)
    if reader.problems:
        raise Invalid(*reader.problems)
    for part in parts:
        if not part.files:
            raise Invalid(f"{part.name} holds no file whose name ends in {', '.join(SUFFIXES)}.")
    return _joined(" ".join(paths), parts)


def _joined(name: str, parts: list[Source]) -> Source:
    # A file is read once, however many paths and links lead to it.
    files = {id(file): file for part in parts for file in part.files}
    return Source(name, list(files.values()), [part for part in parts if part.files])


class _Reader:
    """Anything that cannot be read is a problem, since a prune would remove the entries that it holds."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._sources: dict[str, Source] = {}  # by real path

    def read_all(self, paths: Sequence[str]) -> list[Source]:
        sources = []
        for path in paths:
            try:
                sources.append(self._read_once(path))
            except Invalid as error:
                self.problems.append(str(error))
        return sources

    def _read_once(self, path: str) -> Source:
        real_path = os.path.realpath(path)
        if real_path not in self._sources:
            self._sources[real_path] = Source(path, [], [])  # A link may lead back to a folder that is being read.
            if path != STANDARD_INPUT and os.path.isdir(path):
                self._sources[real_path] = _joined(path, self.read_all(_paths_in(path)))
            else:
                self._sources[real_path] = Source(path, [_read_file(path)], [])
        return self._sources[real_path]


def _paths_in(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise Invalid(f"{folder} cannot be read: {error.strerror}.") from None
    paths = [os.path.join(folder, name) for name in names if not name.startswith(".")]
    return [path for path in paths if _may_hold_entries(path)]


def _may_hold_entries(path: str) -> bool:
    is_broken_link = not os.path.exists(path)
    if is_broken_link or os.path.isdir(path):
        return True
    return path.lower().endswith(SUFFIXES) and not path.lower().endswith(SCHEMA_SUFFIX)


def _read_file(path: str) -> File:
    content = read_file(path, "LIMIT_BUNDLE_BYTES")
    try:
        document = yaml_io.load(content)
        if document.data is None:
            raise Invalid("The bundle is empty.")
        if not isinstance(document.data, dict):
            raise Invalid(f"Expected a mapping, not {quote(document.data)}.")
    except Invalid as error:
        raise Invalid(*(str(Located(path, problem)) for problem in error.problems)) from None
    return File(path, document)


class Bundle:
    """The entries of several files, as one bundle."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.data: dict[str, Any] = {}
        self.clashes: list[Located] = []  # of what is defined twice
        self._owners: dict[Path, File] = {}  # the file that gives each section first, and each entry
        self._names: dict[Path, Path] = {}  # the entry that has each name
        for file in source.files:
            for key, value in file.document.data.items():
                self._add_section(file, key, value)

    def _add_section(self, file: File, key: str, value: Any) -> None:
        if self.data.get(key) is None:
            self._owners[(key,)] = file
            self.data[key] = {} if isinstance(value, dict) else value
        if isinstance(value, dict) and isinstance(self.data[key], dict):
            for name, entry in value.items():
                self._add_entry(file, key, name, entry)
        elif value is not None and repr(value) != repr(self.data[key]):
            self._add_clash(file, (key,), "This does not agree with", (key,))

    def _add_entry(self, file: File, section: str, name: str, entry: Any) -> None:
        first = self._names.setdefault((SHARED_NAMES.get(section, section), name), (section, name))
        if self._owners.get(first, file) is file:
            self._owners[section, name] = file
            self.data[section][name] = entry
        else:
            self._add_clash(file, (section, name), "This name is already defined in", first)

    def _add_clash(self, file: File, path: Path, words: str, other: Path) -> None:
        problem = Problem(f"{words} {self._owners[other].place_of(other)}.", path)
        self.clashes.append(Located(file.name, file.with_lines([problem])[0]))

    def locate(self, problems: Sequence[Problem]) -> list[Located]:
        """Each problem with its file and line, in the same order."""
        located = [Located("", problem) for problem in problems]
        positions_by_file = defaultdict(list)
        for position, problem in enumerate(problems):
            if problem.path[:2] in self._owners:
                positions_by_file[self._owners[problem.path[:2]].name].append(position)
        for file in self.source.files:
            positions = positions_by_file[file.name]
            if positions:
                with_lines = file.with_lines([problems[position] for position in positions])
                for position, problem in zip(positions, with_lines, strict=True):
                    located[position] = Located(file.name, problem)
        return located

    @contextmanager
    def placing(self) -> Iterator[dict[str, Any]]:
        """Yield the data, and add files and lines to the problems that the block raises about it."""
        if self.clashes:
            raise Invalid(*map(str, self.clashes))
        limit = settings.LIMIT_BUNDLE_BYTES
        if sum(len(file.document.source) for file in self.source.files) > limit:
            raise Invalid(f"Together, the files pass the limit of {limit} bytes (LIMIT_BUNDLE_BYTES).")
        try:
            yield self.data
        except Invalid as error:
            raise Invalid(*map(str, self.locate(error.problems))) from None


def separate_bundles(source: Source) -> Iterator[Bundle]:
    """The source as one bundle. If it defines a name twice and each of its parts declares a bundle, those bundles."""
    bundle = Bundle(source)
    parts = source.parts
    if bundle.clashes and parts and (len(parts) == 1 or all(map(_declares_a_bundle, parts))):
        for part in parts:
            yield from separate_bundles(part)
    else:
        yield bundle


def _declares_a_bundle(source: Source) -> bool:
    return any("dragoman" in file.document.data for file in source.files)
