"""The manual, the examples and the container files agree with the product."""

import json
import re
import tomllib

import pytest
import yaml
from django.core.management import load_command_class

from dragoman.bundles.environment import resolve_environment
from dragoman.server import data_folder
from plumbing import yaml_io
from registry.http import guard
from tests.harness import manual
from tests.harness.stack import ROOT

BUNDLES = {
    block.place: block.text
    for page in manual.PAGES
    for block in manual.blocks(page)
    if block.language == "yaml" and not block.text.startswith("# fragment")
} | {str(file.relative_to(ROOT)): file.read_text() for file in sorted(ROOT.glob("examples/**/*.yaml"))}
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"][
    "packages"
]


def no_names(host, port):
    raise OSError(f"{host} is not looked up in tests")


@pytest.mark.parametrize("place", BUNDLES)
def test_a_bundle_applies_to_an_empty_account(place, make_team, make_agent, make_mcp_server, monkeypatch, settings):
    """One agent stands in for every card and every `{env: NAME}`, and nothing else can be reached."""
    text = BUNDLES[place]
    settings.PYTHON_RECIPES = ";".join(f"examples.{file.stem}=*" for file in ROOT.glob("examples/*.py"))
    stand_in = make_agent(skills=["work", *set(re.findall(r"\bskill: ([\w-]+)", text))])
    monkeypatch.setattr(guard, "resolve", no_names)
    tool_server = make_mcp_server(tools=set(re.findall(r"\btool: ([\w-]+)", text)))
    team = make_team(allowed_networks=[f"127.0.0.1/32:{server.port}" for server in (stand_in, tool_server)])
    bundle = yaml_io.load(text).data
    for agent in bundle.get("agents", {}).values():
        agent["card"] = stand_in.url
    for server in bundle.get("mcp_servers", {}).values():
        server["url"] = tool_server.url
    resolve_environment(bundle, dict.fromkeys(re.findall(r"\benv: (\w+)", text), stand_in.url))
    assert team.apply(bundle)


def test_the_settings_page_lists_every_variable_that_is_read():
    source = "\n".join(file.read_text() for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    read = set(re.findall(r'(?:\benv\.\w+\(|environ\[|environ\.get\(|getenv\()\s*"([A-Z_]+)"', source))
    listed = set(re.findall(r"^\| `([A-Z_]+)` \|", (ROOT / "docs/reference/settings.md").read_text(), re.M))
    assert listed == (read | set(data_folder.SECRET_COMMANDS)) - {"DJANGO_SETTINGS_MODULE"}


def test_the_containers_run_commands_that_exist():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    commands = [service["command"] for service in services.values() if "build" in service]
    commands.append(json.loads(re.search(r"^CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1]))
    assert [name for name, *_ in commands] == ["migrate", "serve", "worker", "serve"]
    for name, *arguments in commands:
        load_command_class("dragoman.cli", name).create_parser("dragoman", name).parse_args(arguments)


def test_the_image_gets_all_that_the_wheel_is_made_of():
    assert set(PACKAGES) <= set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
