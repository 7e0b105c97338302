"""The results of `test` and `recipe test`, as lines for a person and as JUnit XML."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from dragoman.cli.console import printable
from plumbing.errors import Invalid
from workflows.expectations import Result

Status = Literal["passed", "failed", "skipped", "error"]
LABELS = {"passed": "ok", "failed": "FAIL", "skipped": "skip"}
JUNIT_ELEMENTS = {"failed": "failure", "skipped": "skipped", "error": "error"}
JUNIT_COUNTS = {"failed": "failures", "skipped": "skipped", "error": "errors"}
_NOT_IN_XML = re.compile("[\ufffe\uffff]")  # besides what `printable` escapes


@dataclass
class Case:
    subject: str  # the recipe or workflow
    name: str
    status: Status
    message: str = ""
    file: str = ""
    line: int | None = None

    @classmethod
    def of(cls, subject: str, result: Result) -> "Case":
        if result.is_skipped:
            return cls(subject, result.name, "skipped", "It would make a call.")
        return cls(subject, result.name, "failed" if result.fault else "passed", result.fault)

    def __str__(self) -> str:
        if self.status == "error":
            return printable(self.message)
        text = f"{LABELS[self.status]:4} {self.subject}: {self.name}. {self.message}".rstrip()
        if self.status == "failed" and self.line:
            text += f" ({self.file}, line {self.line})"
        return printable(text)


@dataclass
class Suite:
    """The tests of one bundle. A bundle that is not valid has one case instead, whose status is `error`."""

    name: str
    cases: list[Case] = field(default_factory=list)
    seconds: float = 0


def summary(cases: list[Case]) -> str:
    counts = Counter(case.status for case in cases)
    text = f"Tests: {counts['passed']} passed and {counts['failed']} failed."
    if counts["skipped"]:
        text += f" Skipped: {counts['skipped']}."
    return text


def write_junit(path: str, suites: list[Suite]) -> None:
    root = ElementTree.Element("testsuites", _totals([case for suite in suites for case in suite.cases]))
    for suite in suites:
        attributes = {"name": _xml_text(suite.name), "time": f"{suite.seconds:.3f}"} | _totals(suite.cases)
        ElementTree.SubElement(root, "testsuite", attributes).extend([_case_element(case) for case in suite.cases])
    ElementTree.indent(root)
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise Invalid(f"{path} cannot be written: {error.strerror}.") from None


def _totals(cases: list[Case]) -> dict[str, str]:
    counts = Counter[str](case.status for case in cases)
    return {"tests": str(len(cases))} | {name: str(counts[status]) for status, name in JUNIT_COUNTS.items()}


def _case_element(case: Case) -> ElementTree.Element:
    element = ElementTree.Element("testcase", classname=_xml_text(case.subject), name=_xml_text(case.name))
    if case.line:
        element.set("file", _xml_text(case.file))
        element.set("line", str(case.line))
    if case.status != "passed":
        message = _xml_text(case.message)
        ElementTree.SubElement(element, JUNIT_ELEMENTS[case.status], message=message).text = message
    return element


def _xml_text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", printable(text))
