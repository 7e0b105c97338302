"""Runs the MCP conformance kit against a hosted agent. It is run by hand, since the kit needs Node.js 22.

The arguments are the kit's command line, without `--url`.
"""

import subprocess
import sys
from pathlib import Path

import yaml

from tests.harness.stack import Stack


def main():
    bundle = yaml.safe_load(Path(__file__).with_name("mcp_tools.yaml").read_text())
    skills = [*bundle["recipes"], *bundle["workflows"]]
    bundle["hosted"] = {"kit": {"skills": skills, "public": True, "rate_limit": "10000/m"}}
    with Stack("embedded", PYTHON_RECIPES="tests.conformance.functions=*") as stack:
        stack.run("account", "create", "conformance")
        stack.apply("conformance", bundle)
        url = f"{stack.start().url}/mcp/conformance/kit"
        return subprocess.run([*sys.argv[1:], "--url", url]).returncode


if __name__ == "__main__":
    sys.exit(main())
