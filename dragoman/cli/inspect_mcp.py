"""What `dragoman inspect` says of an MCP server."""

from collections.abc import Iterator

from accounts.models import Account
from dragoman.cli.inspection import Findings, fact, policy_findings, properties_of
from protocol.errors import CallError
from protocol.mcp.client.tools import ToolList
from registry import mcp_servers, trust
from registry.directory import Directory
from registry.models import McpServer


def inspect_server(account: Account, url: str) -> Findings:
    findings = Findings(McpServer.kind)
    try:
        listing = mcp_servers.preview(Directory(account), url)
    except CallError as error:
        if error.code != "unauthorized":
            raise
        findings.description = [f"It does not list its tools without a credential. {error.message}"]
        findings.needs.append("A credential.")
    else:
        findings.description = [*_description(url, listing), *_tools(listing)]
        findings.warnings = listing.warnings
        if not listing.tools:
            findings.obstacles.append("It has no tools.")
    server = McpServer(name="this server", definition={"url": url}, url=url)
    server.trust = trust.level_of(server)
    policy_findings(findings, account, server)
    return findings


def _description(url: str, listing: ToolList) -> Iterator[str]:
    yield f"{listing.name} {listing.version}".strip()
    yield from listing.instructions.splitlines()
    yield ""
    yield fact("Endpoint", f"{url} (MCP {listing.protocol_version})")


def _tools(listing: ToolList) -> Iterator[str]:
    if listing.tools:
        yield ""
        yield "Tools"
    for tool in listing.in_order:
        yield f"  {tool.name}: {' '.join(tool.description.split())}".removesuffix(": ")
        yield from properties_of(tool.input_schema)
