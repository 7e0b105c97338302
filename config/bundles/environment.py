"""`{env: NAME}` in a bundle. Only a command may resolve it, never a server."""

from collections.abc import Iterator, Mapping
from typing import Any

_INSIDE = {"recipes": ("http", "base_url"), "hosted": ("oidc", "issuer")}


def references(bundle: Any) -> Iterator[dict[str, Any]]:
    """Each `{env: NAME}` that stands where one may. Anywhere else it is plain data. The bundle is not checked yet."""
    for section in ("credentials", "agents", "models", *_INSIDE):
        for entry in _mapping(_mapping(bundle).get(section)).values():
            places = _mapping(entry).values()
            if section in _INSIDE:
                part, key = _INSIDE[section]
                places = [_mapping(_mapping(entry).get(part)).get(key)]
            yield from (place for place in places if isinstance(_mapping(place).get("env"), str))


def resolve_environment(bundle: Any, environment: Mapping[str, str]) -> None:
    """Put each variable's value beside its name."""
    for reference in references(bundle):
        if reference["env"] in environment:
            reference["value"] = environment[reference["env"]]


def _mapping(value: Any) -> Any:
    return value if isinstance(value, dict) else {}
