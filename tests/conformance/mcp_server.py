"""Runs the MCP conformance kit against a hosted agent. It is run by hand, since the kit needs Node.js 22.

The first argument is the hosted agent: `skills`, or `gateway` for the scenario that needs several questions at once.
The others are the kit's command line, without `--url`.
"""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import yaml

from tests.conformance.asking_agent import asking_agent
from tests.harness.stack import Stack


def main(agent, *command):
    bundle = yaml.safe_load(Path(__file__).with_name("mcp_tools.yaml").read_text())
    access = {"public": True, "rate_limit": "10000/m"}
    bundle["hosted"] = {
        "skills": {"skills": [*bundle["recipes"], *bundle["workflows"]], "require_mcp_tasks": ["failing_job"]} | access,
        "gateway": {"agent": "asking"} | access,
    }
    with Stack("embedded", PYTHON_RECIPES="tests.conformance.functions=*") as stack, closing(asking_agent()) as asking:
        bundle["agents"] = {"asking": {"card": asking.url}}
        stack.run("account", "create", "conformance")
        stack.run("account", "update", "conformance", "--allow-network", f"127.0.0.1/32:{asking.port}")
        stack.apply("conformance", bundle)
        url = f"{stack.start().url}/mcp/conformance/{agent}"
        return subprocess.run([*command, "--url", url]).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
