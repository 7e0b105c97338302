"""A bundle: one document that describes an account's objects by name."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from accounts.models import Account
from accounts.shapes import Name
from hosted.models import HostedAgent
from hosted.specs import HostedSpec
from registry.models import Agent, Credential, LanguageModel
from registry.specs import AgentSpec, CredentialSpec, ModelSpec
from workflows.models import Definition, Kind
from workflows.specs import Recipe, Workflow

# Each section's kind in the change log, in the order that they depend on one another.
SECTIONS = {
    "credentials": "credential",
    "agents": "agent",
    "models": "model",
    "recipes": "recipe",
    "workflows": "workflow",
    "hosted": "hosted agent",
}
WITH_REFERENCES = ("credentials", "agents", "models")  # where {env: NAME} may stand


class Bundle(Struct, forbid_unknown_fields=True):
    dragoman: Literal[1] = 1
    credentials: dict[Name, CredentialSpec] | None = None
    agents: dict[Name, AgentSpec] | None = None
    models: dict[Name, ModelSpec] | None = None
    recipes: dict[Name, Recipe] | None = None
    workflows: dict[Name, Workflow] | None = None
    hosted: dict[Name, HostedSpec] | None = None


def stored(section: str) -> Any:
    """The account's objects in a section. Recipes and workflows that are only drafts are among them."""
    if section in ("recipes", "workflows"):
        return Definition.objects.filter(kind=Kind(SECTIONS[section]))
    models: dict[str, Any] = {
        "credentials": Credential,
        "agents": Agent,
        "models": LanguageModel,
        "hosted": HostedAgent,
    }
    return models[section].objects.all()


def entry_of(thing: Any) -> Any:
    """An object as a bundle describes it. It holds no secret, and no value that came from the environment."""
    if isinstance(thing, HostedAgent):
        callers = {caller.name: caller.definition for caller in thing.callers.all()}
        return thing.definition | ({"callers": callers} if callers else {})
    if isinstance(thing, Definition):
        return thing.definition
    return {key: {"env": value["env"]} if isinstance(value, dict) else value for key, value in thing.definition.items()}


def export(account: Account) -> dict[str, Any]:
    bundle: dict[str, Any] = {"dragoman": 1}
    for section in SECTIONS:
        things = stored(section).filter(account=account).exclude(definition=None)
        if entries := {thing.name: entry_of(thing) for thing in things}:
            bundle[section] = entries
    return bundle


def resolve_environment(bundle: Any, environment: Mapping[str, str]) -> None:
    """Put each variable's value beside its `{env: NAME}`. Only a command may call this, never a server."""
    for section in WITH_REFERENCES:
        entries = bundle.get(section) if isinstance(bundle, dict) else None
        for entry in entries.values() if isinstance(entries, dict) else ():
            for value in entry.values() if isinstance(entry, dict) else ():
                if isinstance(value, dict) and isinstance(value.get("env"), str) and value["env"] in environment:
                    value["value"] = environment[value["env"]]
