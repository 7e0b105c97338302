"""`{env: NAME}` in a bundle. Only a command may resolve it, never a server."""

from collections.abc import Mapping
from typing import Any

WITH_REFERENCES = ("credentials", "agents", "models")


def resolve_environment(bundle: Any, environment: Mapping[str, str]) -> None:
    """Put each variable's value beside its `{env: NAME}`."""
    for section in WITH_REFERENCES:
        entries = bundle.get(section) if isinstance(bundle, dict) else None
        for entry in entries.values() if isinstance(entries, dict) else ():
            for value in entry.values() if isinstance(entry, dict) else ():
                if isinstance(value, dict) and isinstance(value.get("env"), str) and value["env"] in environment:
                    value["value"] = environment[value["env"]]
