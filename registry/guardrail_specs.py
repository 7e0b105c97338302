"""A guardrail's entry, and the rule that it stands for."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from plumbing.errors import Problem
from plumbing.validation import Name, quote
from protocol.guardrails import detectors
from protocol.guardrails.rules import REPLY, REQUEST, Rule

BuiltIn = Literal["card_number", "iban", "email", "phone", "secret"]


class PatternSpec(Struct, forbid_unknown_fields=True):
    pattern: Annotated[str, Meta(min_length=1, max_length=2000)]  # in RE2's syntax
    name: Name = "pattern"  # what its mark and the audit trail call it


class GuardrailSpec(Struct, forbid_unknown_fields=True):
    description: str = ""
    find: Annotated[list[BuiltIn | PatternSpec], Meta(max_length=50)] = []
    regions: Annotated[list[str], Meta(max_length=10)] = []  # whose phone numbers are found without a country code too
    recipe: Name | None = None  # in place of `find`: the judge, whose output has `allow` and `reason`
    action: Literal["redact", "block"] | None = None  # by default, `find` redacts and a judge blocks
    direction: Literal["both", "request", "reply"] = "both"
    everywhere: bool = False  # it holds for the whole account, without being named

    @property
    def blocks(self) -> bool:
        return self.action == "block" or self.recipe is not None

    @property
    def looks_for(self) -> str:
        if self.recipe:
            return f"what {self.recipe} refuses"
        return ", ".join(wanted if isinstance(wanted, str) else wanted.pattern for wanted in self.find)

    def problems(self) -> Iterator[Problem]:
        if not (self.find or self.recipe):
            yield Problem("Say what to find, or name a 'recipe' to be the judge.", ("find",))
        if self.find and self.recipe:
            yield Problem("A guardrail has 'find' or a 'recipe', but not both. Make two guardrails.", ("recipe",))
        if self.recipe and self.action == "redact":
            yield Problem("A judge cannot redact: it allows or blocks.", ("action",))
        if self.regions and "phone" not in self.find:
            yield Problem("Regions are for finding 'phone'.", ("regions",))
        for index, region in enumerate(self.regions):
            if region not in detectors.known_regions():
                yield Problem(f"{quote(region)} is not a country's code, such as US, GB or FR.", ("regions", index))
        for index, wanted in enumerate(self.find):
            try:
                _detector_for(wanted)
            except ValueError as error:
                yield Problem(str(error), ("find", index, "pattern"))

    def rule(self, name: str) -> Rule:
        found_by = [_detector_for(wanted) for wanted in self.find]
        if self.regions:
            found_by.append(detectors.national_phone_numbers(self.regions))
        directions = (REQUEST, REPLY) if self.direction == "both" else (self.direction,)
        return Rule(name, self.blocks, found_by, self.recipe or "", directions)


def _detector_for(wanted: str | PatternSpec) -> detectors.Detector:
    if isinstance(wanted, str):
        return detectors.BUILT_IN[wanted]
    return detectors.of_pattern(wanted.name, wanted.pattern)
