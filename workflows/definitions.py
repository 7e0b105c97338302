"""Drafts and versions of recipes and workflows, and what depends on what."""

from collections import defaultdict
from typing import Any

from django.db import transaction

from accounts.roles import Actor, Right
from audit import changes
from audit.models import Change
from plumbing import validation
from plumbing.errors import Conflict, Invalid, Problem, errors_at
from workflows import checks
from workflows.catalog import Catalog, Runnable
from workflows.functions import functions_of
from workflows.models import Definition


def parse_definition(catalog: Catalog, name: str, kind: str, data: Any) -> Runnable:
    """Parse a definition and check its structure. Its references are not checked."""
    checks.parse(kind, data)
    return Runnable(catalog.account, name, kind, data)


def known_to(catalog: Catalog) -> checks.Known:
    servers = catalog.mcp_servers.items()
    return checks.Known(
        definitions={name: catalog.runnable(name).spec for name in catalog.versions},
        agents={name: agent.card for name, agent in catalog.agents.items()},
        mcp_servers={name: server.listing.tools if server.reading else None for name, server in servers},
        models=catalog.models.keys(),
        credentials=catalog.credentials.keys(),
        channels=catalog.channels.keys(),
        functions=None if catalog.is_offline else functions_of(catalog.account.slug).keys(),
        guardrails=catalog.guardrails.keys(),
    )


def check_definition(catalog: Catalog, name: str, kind: str, data: Any) -> Runnable:
    """Parse a definition, and check its structure and its references to the rest of the account."""
    runnable = parse_definition(catalog, name, kind, data)
    problems = checks.check_references(name, runnable.spec, known_to(catalog))
    if problems:
        raise Invalid(*problems)
    return runnable


def users_of(catalog: Catalog, kind: str, name: str) -> list[str]:
    """The live definitions that depend on an agent, definition, model or credential."""
    return [user for user in catalog.versions if (kind, name) in checks.uses(catalog.runnable(user).spec)]


def users_at_any_depth(catalog: Catalog, names: set[str]) -> set[str]:
    """These definitions, and the live ones that use any of them, directly or not."""
    users = defaultdict(set)
    for user in catalog.versions:
        for kind, used in checks.uses(catalog.runnable(user).spec):
            if kind == "definition":
                users[used].add(user)
    found = list(names)
    for each in found:
        found += users[each].difference(found)
    return set(found)


def tools_in_use(catalog: Catalog, server: str) -> set[str]:
    """The names of an MCP server's tools that live definitions use. An empty name stands for all of them."""
    uses = {use for name in catalog.versions for use in checks.uses(catalog.runnable(name).spec)}
    tools = (name.partition("/") for kind, name in uses if kind == "tool")
    return {tool for owner, _, tool in tools if owner == server}


def locked(definition: Definition) -> Definition:
    """Read a definition again under the account's lock, which the caller's transaction then holds.

    It is found by its id, since its name may by now belong to another definition.
    """
    changes.lock_account(definition.account_id)
    stored = Definition.objects.filter(pk=definition.pk).first()
    if stored is None:
        raise Conflict(f"Someone has removed {definition.name} since you opened it.")
    return stored


@transaction.atomic
def save_draft(actor: Actor, name: str, kind: str, data: Any, edits: int = 0) -> Definition:
    """Save a draft, valid or not. If `data` is None, discard the draft.

    `edits` is the edit count that the editor started from. Another count means that someone else has saved since.
    """
    actor.require(Right.BUILD)
    with errors_at("name"):
        validation.read(name, validation.Name)
    changes.lock_account(actor.account.pk)
    definition = Definition.named(actor.account, name)
    if definition.pk and (definition.kind != kind or not edits):
        raise Invalid(Problem(f"There is a {definition.kind} named {name} already.", ("name",)))
    if definition.edits != edits:
        raise Conflict(f"Someone else has changed {name} since you opened it.")
    before = definition.draft
    previous_author = definition.drafted_by
    definition.kind = kind
    if before is None:
        definition.draft_base = definition.version.number if definition.version else 0
    definition.drafted_by = actor.name
    definition.draft = None if repr(data) == repr(definition.definition) else data
    definition.edits += 1
    definition.save()
    # The editor saves at every pause, so only a new draft, a discarded draft or a new author is logged.
    is_created_or_discarded = (before is None) != (definition.draft is None)
    if is_created_or_discarded or previous_author != actor.name:
        changes.log_action(actor, "drafted", kind, name, before, definition.draft)
    return definition


def check_no_draft_of_other_kind(definition: Definition, kind: str) -> None:
    """Refuse to move a name between a recipe and a workflow while the name has a draft of the old kind."""
    if definition.draft is not None and definition.kind != kind:
        raise Conflict(
            f"Recipes and workflows share one set of names, and a {definition.kind} with an unreleased draft has "
            "this one. Choose another name, or remove that draft in the admin."
        )


def withdraw(actor: Actor, definition: Definition) -> Change:
    """Remove the live version, and keep any draft. The caller must hold the account's lock."""
    if definition.draft is None:
        return changes.delete_and_log(actor, definition, definition.kind)
    change = changes.log_change(actor, "removed", definition.kind, definition.name, definition.comparable_state())
    definition.version = None
    definition.definition = None
    definition.edits += 1
    definition.save()
    return change


def remove(actor: Actor, definition: Definition) -> Change:
    """Remove a definition and its draft, and log the draft's text. The caller must hold the account's lock."""
    if definition.draft is not None:
        changes.log_action(actor, "drafted", definition.kind, definition.name, definition.draft, None)
    return changes.delete_and_log(actor, definition, definition.kind)
