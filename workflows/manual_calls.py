"""Calling an agent or an MCP server's tool by hand, and answering a question from a run that a member started."""

from typing import Any

from django.db import transaction
from msgspec import UNSET

from accounts.roles import Actor, Right
from audit import changes
from audit.models import Invocation
from plumbing.errors import Conflict, Invalid, Problem
from plumbing.validation import suggest
from protocol.types import Message, data_of
from workflows import definitions
from workflows.catalog import Catalog
from workflows.engine.mcp.arguments import without_refused_nulls
from workflows.models import Kind, Run
from workflows.runs import actions, screening
from workflows.runs.starting import Origin
from workflows.schemas import lenient


def call_agent(actor: Actor, name: str, message: Message, skill: str | None = None, **options: Any) -> Run:
    """Call an agent through a one-step run, so that trust, the audit trail and the address guard apply."""
    actor.require(Right.RUN)
    catalog = actions.current_catalog(actor.account)
    if name not in catalog.agents:
        hint = " It is an MCP server: name a tool." if name in catalog.mcp_servers else suggest(name, catalog.agents)
        raise Invalid(f"There is no registered agent named {name}.{hint}")
    step = {
        "id": "call",
        "agent": name,
        "skill": skill,
        "on_input": "caller",
        "text": "{{ message.text }}",
        "files": "{{ message.files }}",
    }
    if data_of(message.parts) is not UNSET:
        step["input"] = "{{ input }}"
    return _start(actor, catalog, name, step, message, options)


def call_tool(actor: Actor, name: str, tool: str, message: Message, **options: Any) -> Run:
    """Call a tool through a one-step run. Text is read as the tool's arguments, as a caller's would be."""
    actor.require(Right.RUN)
    catalog = actions.current_catalog(actor.account)
    if name not in catalog.mcp_servers:
        raise Invalid(f"There is no registered MCP server named {name}.{suggest(name, catalog.mcp_servers)}")
    if any(part.is_file for part in message.parts):
        raise Invalid("A tool takes arguments, and no files.")
    listed = catalog.mcp_servers[name].listing.tools.get(tool)
    data = data_of(message.parts)
    if listed and data is not UNSET:
        validator = lenient(listed.input_schema)
        problems = validator.problems(without_refused_nulls(data, validator))
        if problems:
            raise Invalid(*problems)
    step = {"id": "call", "mcp": name, "tool": tool, "input": "{{ input }}", "on_input": "caller"}
    return _start(actor, catalog, name, step, message, options)


def _start(
    actor: Actor, catalog: Catalog, name: str, step: dict[str, Any], message: Message, options: dict[str, Any]
) -> Run:
    draft = {"steps": [step]}
    try:
        definitions.check_definition(catalog, name, Kind.WORKFLOW, draft)
    except Invalid as error:
        raise Invalid(*(Problem(problem.message, problem.path[2:]) for problem in error.problems)) from None
    return actions.start_run(actor, f"call {name}"[:64], message, draft=(Kind.WORKFLOW, draft), **options)


def answer(actor: Actor, run: Run, message: Message, origin: Origin | None = None) -> None:
    actor.require(Right.RUN)
    if run.namespace:
        raise Conflict("This run is an A2A task, so only its caller can answer it.")
    columns = {"kind": Invocation.Kind.RUN, "run_id": run.pk}
    screened_by = origin or Origin()
    screening.screen_message(actions.current_catalog(actor.account), message, screened_by, actions.guardrails_of(run))
    screening.record_block(actor.account, screened_by, run.name, actor.name, message.parts, **columns)
    screening.raise_if_blocked(screened_by.guard)
    invocation = origin.accepted(actor.account, run.name, actor.name, message, **columns) if origin else None
    with transaction.atomic():
        actions.answer_run(run.pk, message, invocation)
        changes.log_action(actor, "answered", "run", str(run.pk))
