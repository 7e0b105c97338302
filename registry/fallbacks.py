"""The chain of targets that `fallback` makes, and its check when a bundle is applied."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from plumbing.errors import Problem
from plumbing.validation import suggest
from registry.models import Target

T = TypeVar("T", bound=Target)


def chain(targets: Mapping[str, T], name: str) -> list[T]:
    """The named target, its fallback, that one's fallback and so on. No target comes twice."""
    found: dict[str, T] = {}
    next_name: str | None = name
    while next_name and next_name in targets and next_name not in found:
        found[next_name] = targets[next_name]
        next_name = targets[next_name].spec.fallback
    return list(found.values())


def problems(targets: Mapping[str, Target]) -> Iterator[Problem]:
    for name, target in targets.items():
        fallback = target.spec.fallback
        if fallback is None:
            continue
        if fallback not in targets:
            hint = suggest(fallback, [other for other in targets if other != name])
            message = f"It falls back on {fallback}, and there would be no {target.kind} of that name.{hint}"
            yield Problem(message, (name, "fallback"))
            continue
        links = chain(targets, name)
        if links[-1].spec.fallback == name:
            circle = " → ".join([*(link.name for link in links), name])
            yield Problem(f"These fall back on each other in a circle: {circle}.", (name, "fallback"))
