"""The client that the MCP conformance kit starts. It has a running Dragoman call the kit's server.

It needs DRAGOMAN_URL, and in DRAGOMAN_TOKEN an owner's token for an account that may call loopback.
"""

import json
import os
import sys
from uuid import uuid4

import httpx

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}

api = httpx.Client(
    base_url=f"{os.environ['DRAGOMAN_URL']}/api/v1/",
    headers={"Authorization": f"Bearer {os.environ['DRAGOMAN_TOKEN']}"},
    timeout=60,
    trust_env=False,
)


def send(method, path, body):
    response = api.request(method, path, json=body)
    if not response.is_success:
        sys.exit(response.text)
    return response.json()


def calls_to_make(tools):
    """The name and arguments of each call that the scenario expects."""
    if "toolCalls" in CONTEXT:
        return [(call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    if SCENARIO == "json-schema-ref-no-deref":
        return []
    if SCENARIO == "json-schema-2020-12-preservation":
        return [("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"]})]
    return [(name, sample_for(schema)) for name, schema in tools.items()]


def sample_for(schema):
    return {name: SAMPLES[field["type"]] for name, field in schema.get("properties", {}).items()}


def main(url):
    path = f"mcp_servers/kit-{uuid4().hex[:8]}/"
    server = send("PUT", path, {"url": url})
    tools = {tool["name"]: tool["input_schema"] for tool in server["tools"]}
    for name, arguments in calls_to_make(tools):
        run = send("POST", f"{path}call/?wait=30", {"tool": name, "input": arguments})
        while run["question"]:
            run = send("POST", f"runs/{run['id']}/answer/?wait=30", {"text": "yes"})
        if run["state"] != "completed":
            sys.exit(f"{name}: {run['state']}: {run['error_message']}")
    send("PUT", path, {"url": url, "enabled": False})


if __name__ == "__main__":
    main(sys.argv[-1])
