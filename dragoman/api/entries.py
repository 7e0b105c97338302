"""How the API shows the entries of a bundle's sections."""

from functools import cache
from typing import Any

from rest_framework import serializers

from accounts.models import Configured
from dragoman.api.openapi import field_of
from dragoman.bundles.credential_uses import addresses_in_use
from dragoman.bundles.format import entry_of
from dragoman.bundles.sections.base import Section
from hosted.models import Trigger
from hosted.specs import HostedSpec
from hosted.trigger_specs import TriggerSpec
from hosted.triggers import schedules
from registry import binding, cards, mcp_servers
from registry.credential_types import CredentialSpec
from registry.guardrail_specs import GuardrailSpec
from registry.models import Agent, Credential, McpServer, Target, Trust
from registry.specs import AgentSpec, Env, McpServerSpec
from workflows.expressions.times import time_text
from workflows.runs.actions import current_catalog
from workflows.specs import AnyRecipe, Workflow


class EntrySerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    updated_at = serializers.DateTimeField()

    def to_representation(self, obj: Configured) -> dict[str, Any]:
        return super().to_representation(obj) | {"definition": entry_of(obj)}


class CredentialEntry(EntrySerializer):
    definition = field_of(CredentialSpec, help_text="Its secret is never shown.")
    addresses = serializers.SerializerMethodField(
        help_text="It is sent only to these addresses and those beneath them.",
    )
    secret_set_at = serializers.DateTimeField()
    secret_set_by = serializers.CharField()

    _in_use: dict[str | None, list[str | Env]] | None = None  # It is read once for a whole list.

    def get_addresses(self, credential: Credential) -> list[str]:
        if self._in_use is None:
            self._in_use = addresses_in_use(current_catalog(credential.account))
        return binding.display_names(credential.addresses, self._in_use[credential.name])


class TargetEntry(EntrySerializer):
    resting = serializers.BooleanField(source="is_resting", help_text="It kept failing, so only probes are sent.")


class AgentEntry(TargetEntry):
    definition = field_of(AgentSpec)
    title = serializers.CharField(source="card.name")
    dialect = serializers.CharField(source="interface.dialect")
    binding = serializers.CharField(source="interface.binding")
    skills = serializers.SerializerMethodField()
    trust = serializers.ChoiceField(Trust.values)
    held = serializers.SerializerMethodField(help_text="Why a newer card is held, and its digest.")
    held_diff = serializers.SerializerMethodField(
        help_text="A unified diff from the accepted card to the held one.",
    )
    healthy = serializers.BooleanField()
    last_error = serializers.SerializerMethodField()
    checked_at = serializers.DateTimeField()

    def get_skills(self, agent: Agent) -> list[str]:
        return [skill.id for skill in agent.card.skills]

    def get_held(self, agent: Agent) -> list[str]:
        return cards.held_summary(agent)

    def get_held_diff(self, agent: Agent) -> str:
        return agent.hide("\n".join(cards.difference(agent)))

    def get_last_error(self, agent: Agent) -> str:
        return agent.hide(agent.last_error)


class ToolSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    description = serializers.CharField()
    input_schema = serializers.DictField()
    output_schema = serializers.DictField(allow_null=True)


class McpServerEntry(TargetEntry):
    definition = field_of(McpServerSpec)
    title = serializers.CharField(source="listing.name")
    protocol_version = serializers.CharField(source="listing.protocol_version")
    tools = ToolSerializer(source="listing.in_order", many=True, help_text="As they were accepted.")
    trust = serializers.ChoiceField(Trust.values)
    held = serializers.SerializerMethodField(help_text="Why changes to its tools are held, and their digest.")
    held_diff = serializers.SerializerMethodField(help_text="A unified diff from the accepted tools to the held ones.")
    healthy = serializers.BooleanField()
    last_error = serializers.CharField()
    checked_at = serializers.DateTimeField()

    def get_held(self, server: McpServer) -> list[str]:
        return mcp_servers.held_summary(server)

    def get_held_diff(self, server: McpServer) -> str:
        return server.hide("\n".join(mcp_servers.difference(server)))


class VersionedEntry(EntrySerializer):
    version = serializers.IntegerField(source="version.number")


class HostedEntry(EntrySerializer):
    definition = field_of(HostedSpec)
    path = serializers.CharField(help_text="Where it takes A2A calls.")


class GuardrailEntry(EntrySerializer):
    definition = field_of(GuardrailSpec)
    looks_for = serializers.CharField(source="spec.looks_for")
    blocks = serializers.BooleanField(source="spec.blocks", help_text="Otherwise it redacts.")


class SkippedTimesSerializer(serializers.Serializer[Any]):
    first = serializers.DateTimeField()
    count = serializers.IntegerField()
    reason = serializers.CharField()


class TriggerEntry(EntrySerializer):
    TIMES_SHOWN = 5

    definition = field_of(TriggerSpec)
    path = serializers.SerializerMethodField(help_text="Where a webhook takes deliveries. Null for a schedule.")
    next_times = serializers.SerializerMethodField(help_text="A schedule's coming times, in its zone.")
    last_run = serializers.UUIDField(allow_null=True, help_text="The run that a schedule started last.")
    skipped = SkippedTimesSerializer(source="skipped_times", many=True, help_text="Newest first.")

    def get_path(self, trigger: Trigger) -> str | None:
        return trigger.path if trigger.spec.webhook else None

    def get_next_times(self, trigger: Trigger) -> list[str]:
        return [time_text(moment) for moment in schedules.next_times(trigger, self.TIMES_SHOWN)]


class RecipeEntry(VersionedEntry):
    definition = field_of(AnyRecipe)


class WorkflowEntry(VersionedEntry):
    definition = field_of(Workflow)


# The sections whose entries show facts beside their definition.
SERIALIZERS: dict[str, type[EntrySerializer]] = {
    "credentials": CredentialEntry,
    "agents": AgentEntry,
    "mcp_servers": McpServerEntry,
    "recipes": RecipeEntry,
    "workflows": WorkflowEntry,
    "hosted": HostedEntry,
    "triggers": TriggerEntry,
    "guardrails": GuardrailEntry,
}


@cache  # the schema allows one class for each name
def serializer_for(section: Section) -> type[EntrySerializer]:
    """The section's own serializer, or one with only the name, the time and the definition."""
    if section.name in SERIALIZERS:
        return SERIALIZERS[section.name]
    name = section.spec.__name__.removesuffix("Spec") + "Entry"
    base = TargetEntry if issubclass(section.model, Target) else EntrySerializer
    return type(name, (base,), {"definition": field_of(section.spec)})
