"""What `dragoman inspect` finds, whether at an agent's address or at an MCP server's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from accounts.models import Account
from protocol.errors import CallError
from registry import trust
from registry.models import Peer


@dataclass
class Findings:
    kind: str
    description: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield from self.description
        lists = {"Warnings": self.warnings, "A call needs": self.needs, "Stops a call": self.obstacles}
        for title, items in lists.items():
            if items:
                yield from ["", title, *(f"  - {item}" for item in items)]


def fact(label: str, value: str) -> str:
    return f"{label:11}{value}"


def properties_of(schema: dict[str, Any] | None) -> Iterator[str]:
    properties = (schema or {}).get("properties")
    if properties and isinstance(properties, dict):
        yield f"    takes {', '.join(properties)}"


def policy_findings(findings: Findings, account: Account, peer: Peer) -> None:
    try:
        if trust.needs_approval(account, peer):
            findings.needs.append(f"A member's approval each time, while its trust level is {peer.trust}.")
    except CallError as error:
        findings.obstacles.append(error.message)
