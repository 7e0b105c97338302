"""Registering MCP servers, and deciding which changes to their tools must wait for someone to accept them."""

import difflib
import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
from django.conf import settings
from django.db import transaction

from accounts.roles import Actor, Right
from audit import changes
from plumbing import validation
from plumbing.errors import Conflict, Invalid, Problem
from plumbing.validation import quote, suggest
from protocol.errors import CallError
from protocol.mcp.client.tools import Tool, ToolList
from registry import delegation, trust
from registry.agents import bind
from registry.directory import Directory
from registry.http.connections import Deadline, deadline_in
from registry.mcp_client import McpClient
from registry.models import McpServer, digest_of
from registry.specs import McpServerSpec, check_fixed_headers, origin_at, value_of, with_known_addresses

TIMEOUT_SECONDS = 20
ALL_TOOLS = ""  # among the names of the tools in use: a prompt offers whatever tools the server has
# What a model or a workflow relies on, by the field of `Tool`.
GUARDED_FIELDS = {"description": "description", "input_schema": "input schema", "output_schema": "output schema"}


class HeldTools(msgspec.Struct):
    """Changes that wait to be accepted. `McpServer.held` stores this by field name."""

    tools: dict[str, Tool | None]  # None for a tool that the server has dropped
    reasons: list[str]


def fetch_listing(directory: Directory, server: McpServer) -> ToolList:
    """A credential that acts for a person is used, as its own client, only if the server wants one for its list."""
    deadline = deadline_in(TIMEOUT_SECONDS)
    if directory.acts_for_person(server.spec.credential):
        without_credential = McpServer(definition=server.definition | {"credential": None}, reading=server.reading)
        try:
            return _list_tools(directory, without_credential, deadline)
        except CallError as error:
            if error.code != "unauthorized":
                raise
    with delegation.discovering():
        return _list_tools(directory, server, deadline)


def _list_tools(directory: Directory, server: McpServer, deadline: Deadline) -> ToolList:
    with McpClient(directory, server, deadline) as client:
        return client.list_tools(settings.LIMIT_TOOL_LIST_BYTES)


def preview(directory: Directory, url: str) -> ToolList:
    """What the server at this address lists to someone who has no credential."""
    origin_at("url", url)
    return fetch_listing(directory, McpServer(definition={"url": url}))


def prepare(actor: Actor, directory: Directory, name: str, data: Any, in_use: Collection[str]) -> McpServer:
    """The server as it would be after this change. This lists its tools, so call it outside a transaction."""
    validation.read(data, McpServerSpec)
    server = McpServer.named(actor.account, name)
    before = msgspec.convert(server.definition, McpServerSpec) if server.definition else None
    server.definition = with_known_addresses(data, server.definition)
    spec = server.spec
    url = value_of(spec.url)
    moved = url != server.url
    trust.check_right_to_declare(actor, before.trust if before else "unknown", spec.trust, moved=moved)
    check_fixed_headers(spec.headers)
    origin_at("url", url)
    bind(actor, directory, spec.credential, url)

    if directory.is_offline:
        if moved:
            server.reading = None
        return server
    if moved or before is None:
        try:
            listing = fetch_listing(directory, server)
        except CallError as error:
            raise Invalid(Problem(error.message, ("url",))) from error
        server.url = url
        server.healthy = True
        accept_or_hold(server, listing, in_use=())
    elif spec.enabled:
        with suppress(CallError):  # The accepted tools still hold, so an outage does not stop the change.
            accept_or_hold(server, fetch_listing(directory, server), in_use)
    if before is None or before.idempotent != spec.idempotent:
        _check_idempotent_tools(server)
    server.trust = trust.level_of(server)
    return server


def _check_idempotent_tools(server: McpServer) -> None:
    names = server.spec.idempotent
    for index, name in enumerate(names if isinstance(names, list) else []):
        if name not in server.listing.tools:
            message = f"The server has no tool {quote(name)}.{suggest(name, server.listing.tools)}"
            raise Invalid(Problem(message, ("idempotent", index)))


def accept_or_hold(server: McpServer, fetched: ToolList, in_use: Collection[str]) -> None:
    """Take a newer list of the server's tools, except for the changes to tools in use, which are held."""
    accepted = server.listing.tools
    held = HeldTools({}, [])
    for name in sorted(accepted.keys() | fetched.tools.keys()):
        reason = _reason_to_hold(name, accepted.get(name), fetched.tools.get(name), in_use)
        if reason:
            held.tools[name] = fetched.tools.get(name)
            held.reasons.append(server.hide(reason))
    _store_listing(server, fetched, {name: accepted.get(name) for name in held.tools})
    server.held = msgspec.to_builtins(held) if held.tools else None


def _reason_to_hold(name: str, old: Tool | None, new: Tool | None, in_use: Collection[str]) -> str:
    if new is None:
        return f"It drops the tool {name}, which is in use." if name in in_use else ""
    if name not in in_use and ALL_TOOLS not in in_use:
        return ""
    if old is None:
        return f"It adds the tool {name}, which is in use as soon as it is accepted."
    changed = [words for field, words in GUARDED_FIELDS.items() if _differs(getattr(old, field), getattr(new, field))]
    return f"It changes the {' and the '.join(changed)} of the tool {name}, which is in use." if changed else ""


def _differs(old: Any, new: Any) -> bool:
    """Compared as JSON, in which `true` is not 1 and the order of keys means nothing."""
    return _json_lines(old) != _json_lines(new)


def _store_listing(server: McpServer, listing: ToolList, replacements: dict[str, Tool | None]) -> None:
    tools = {name: tool for name, tool in sorted((listing.tools | replacements).items()) if tool}
    server.listing = msgspec.structs.replace(listing, tools=tools)
    server.reading = msgspec.to_builtins(server.listing)


def _held_tools(server: McpServer) -> dict[str, Tool | None]:
    return msgspec.convert(server.held, HeldTools).tools if server.held else {}


def difference(server: McpServer) -> list[str]:
    """The lines of a unified diff from the accepted tools to the held ones. Each hunk names its tool."""
    hunks: list[str] = []
    for name, held in _held_tools(server).items():
        lines = list(difflib.unified_diff(_json_lines(server.listing.tools.get(name)), _json_lines(held), lineterm=""))
        hunks += [f"{line} {json.dumps(name)}" if line.startswith("@@") else line for line in lines[2:]]
    return ["--- accepted", "+++ held", *hunks] if hunks else []


def _json_lines(value: Any) -> list[str]:
    """Characters outside ASCII are escaped, so that text which a person cannot see shows in a diff."""
    if value is None:
        return []
    return json.dumps(msgspec.to_builtins(value), indent=2, sort_keys=True).splitlines()


def held_summary(server: McpServer) -> list[str]:
    """The reasons for the hold, and a line that identifies the held tools. Whoever accepts them must quote these."""
    if not server.held:
        return []
    return [*server.held["reasons"], f"The held tools have the digest {digest_of(server.held['tools'])}."]


@transaction.atomic
def accept_held_tools(actor: Actor, name: str, seen: Any) -> None:
    """Replace a server's tools with the held ones. `seen` is the `held_summary` that the actor was shown."""
    actor.require(Right.BUILD)
    changes.lock_account(actor.account.pk)
    server = McpServer.objects.filter(name=name).first()
    if not server or not server.held or held_summary(server) != seen:
        raise Conflict("The tools have changed again. Look at them once more.")
    _store_listing(server, server.listing, _held_tools(server))
    server.held = None
    changes.save_and_log(actor, server, server.kind)
