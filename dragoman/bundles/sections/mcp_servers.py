from collections.abc import Iterable
from typing import Any

from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse
from dragoman.bundles.sections.peers import Peers
from registry import mcp_servers
from registry.models import McpServer
from registry.specs import McpServerSpec
from workflows import definitions
from workflows.catalog import Catalog


class McpServers(Peers):
    name = McpServer.section
    kind = McpServer.kind
    spec = McpServerSpec
    model = McpServer

    def objects_in(self, catalog: Catalog) -> dict[str, McpServer]:
        return catalog.mcp_servers

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> McpServer:
        in_use = definitions.tools_in_use(proposal.before, name)
        return mcp_servers.prepare(proposal.actor, proposal.after, name, entry, in_use)

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        for name, server in objects.items():
            yield CredentialUse(name, server.spec.credential, server.spec.url)
