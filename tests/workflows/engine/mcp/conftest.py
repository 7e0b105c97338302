import pytest

from tests.harness.sdk_tool_server import SdkServer
from tests.harness.tool_servers import HANDSHAKE, STATELESS


@pytest.fixture(scope="package")
def sdk_servers():
    servers = {version: SdkServer(version) for version in (STATELESS, HANDSHAKE)}
    yield servers
    for server in servers.values():
        server.close()


@pytest.fixture(params=[STATELESS, HANDSHAKE])
def crm(request, sdk_servers):
    """The SDK's server in each generation, with what earlier tests did to it forgotten."""
    server = sdk_servers[request.param]
    for record in (server.requests, server.calls, server.canceled):
        record.clear()
    return server


@pytest.fixture
def flow(team):
    """Registers a server as `crm`, and defines the workflow `flow`, hosted as `front`."""

    def define(server, *steps, entry=None, **more):
        steps = [{"id": "call", "mcp": "crm"} | step if "tool" in step else step for step in steps]
        bundle = {
            "mcp_servers": {"crm": {"url": server.url} | (entry or {})},
            "workflows": {"flow": {"steps": steps, **more}},
            "hosted": {"front": {"skills": ["flow"]}},
        }
        team.apply(bundle)

    return define
