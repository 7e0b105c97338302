"""The table of a bundle's sections. See docs/internals/adding-a-bundle-section.md."""

from dragoman.bundles.sections.agents import Agents
from dragoman.bundles.sections.base import Section
from dragoman.bundles.sections.channels import Channels
from dragoman.bundles.sections.credentials import Credentials
from dragoman.bundles.sections.definitions import Recipes, Workflows
from dragoman.bundles.sections.guardrails import Guardrails
from dragoman.bundles.sections.hosted_agents import HostedAgents
from dragoman.bundles.sections.language_models import LanguageModels
from dragoman.bundles.sections.mcp_servers import McpServers
from dragoman.bundles.sections.triggers import Triggers

# Sections are stored and exported in this order. Each comes after the sections that it refers to.
ALL: list[Section] = [
    Credentials(),
    Guardrails(),
    Agents(),
    McpServers(),
    LanguageModels(),
    Channels(),
    Recipes(),
    Workflows(),
    HostedAgents(),
    Triggers(),
]
BY_NAME = {section.name: section for section in ALL}
