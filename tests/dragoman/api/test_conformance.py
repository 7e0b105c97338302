"""schemathesis against the served schema. SCHEMATHESIS_OPTIONS="--max-examples 100" makes it a long run."""

import os
import subprocess

import pytest

from protocol.errors import CallError
from registry.http import connections
from tests.dragoman.api.samples import populate, questioning
from tests.harness.api import token_of
from tests.harness.peers import QUIET, python_of
from tests.harness.stack import ROOT
from tests.harness.tool_servers import ScriptedServer

OPTIONS = os.environ.get("SCHEMATHESIS_OPTIONS", "--phases fuzzing --max-examples 3").split()
CONFIG = (ROOT / "schemathesis.toml").read_text()
# Made-up names would only ever get 404. The hosted agent is not removed, since many paths lie beneath it.
REAL = {
    "/hosted/.*/(callers|keys)/": {"name": "desk"},
    "/hosted/[^/]+/$": {"name": "spare"},
    "/agents/.": {"name": "peer"},
    "/credentials/.": {"name": "key"},
    "/recipes/.": {"name": "echo"},
    "/runs/.*/(answer|steps)/": {"id": "{asking}"},
    "/runs/[^/]+/(resume/)?$": {"id": "{failed}"},
    "/inbox/[^/]+/(approve/|reject/)?$": {"id": "{approval}"},
    "/inbox/.*/answer/": {"id": "{question}"},
}
for paths, parameters in REAL.items():
    CONFIG += f'[[operations]]\ninclude-path-regex = "{paths}"\n'
    CONFIG += "".join(f'parameters."path.{name}" = "{value}"\n' for name, value in parameters.items())


@pytest.fixture
def peers(make_agent, closing, monkeypatch):
    """The only addresses that generated input can make the product reach. No name is even looked up."""
    peers = [make_agent(questioning), closing(ScriptedServer())]

    def only_the_peers(host, port, *_):
        if host != "127.0.0.1" or port not in [peer.port for peer in peers]:
            raise CallError("unreachable", "Not the test's own server.", nothing_ran=True)
        return [host]

    monkeypatch.setattr(connections, "permitted_addresses", only_the_peers)
    return peers


def test_no_fault_is_found(team, api, peers, tmp_path):
    api.ok("GET", "schema/")  # the first request builds it, which may take longer than schemathesis waits
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(**vars(populate(team, *peers))))
    command = [python_of("schemathesis").with_name("schemathesis"), "run", f"{team.url}/api/v1/schema/", *OPTIONS]
    command += ["--header", f"Authorization: Bearer {token_of(team)}", "--checks", "all", "--seed", "1"]
    command += ["--generation-database", "none", "--suppress-health-check", "all", "--no-shrink", "--no-color"]
    command += ["--request-timeout", "60"]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | QUIET).returncode == 0
