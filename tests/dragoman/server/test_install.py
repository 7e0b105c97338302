"""Dragoman as a newcomer meets it: installed from its wheel, and used from another folder."""

import json
import os
import re
import subprocess
import sys

import pytest

from dragoman.name_clashes import PACKAGES
from tests.dragoman.server.support import http, signed_in
from tests.harness import manual
from tests.harness.agents import Agent
from tests.harness.services import PRODUCT_VARIABLES, Process, eventually, free_port, program
from tests.harness.stack import ROOT


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of commands in an environment that has the wheel, and only what the wheel asks for."""
    folder, uv = tmp_path_factory.mktemp("installed"), [sys.executable, "-m", "uv", "--quiet"]
    output_of(*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    output_of(*uv, "venv", "--python", sys.executable, folder / "venv")
    pins = ["--constraints", ROOT / "requirements/base.txt"]
    output_of(*uv, "pip", "install", "--python", folder / "venv/bin/python", *pins, *folder.glob("*.whl"))
    return folder / "venv/bin"


@pytest.fixture
def newcomer(installed, tmp_path):
    """Options for their processes."""
    env = {name: value for name, value in os.environ.items() if name not in (*PRODUCT_VARIABLES, "PYTHONPATH")}
    path = f"{installed}:{env['PATH']}"
    return {"cwd": tmp_path, "env": env | {"PATH": path, "HOME": str(tmp_path), "no_proxy": "127.0.0.1"}}


def test_the_demo_runs_again_and_its_curl_lines_and_login_work(newcomer):
    program("curl")
    for _ in range(2):
        done = output_of("dragoman", "demo", "--exit", "--port", str(free_port()), **newcomer)
        assert "500 x VIS-M6 at 0.08: net 40.00, VAT 8.00, total 48.00." in done.stdout
        assert re.findall(r"(\w+) +(inbound|outbound) +(\w+) +completed", done.stdout) == [
            ("sales", "inbound", "orders"),
            ("sales", "outbound", "stock"),
            ("logistics", "inbound", "stock"),
        ]
        assert done.stderr == ""

    demo = Process(["dragoman", "demo", "--port", free_port()], **newcomer)
    try:
        eventually(lambda: "Serving" in demo.output or demo.popen.poll() is not None, 90)
        commands = re.findall("curl .*", demo.output)
        direct, gateway, mcp = (output_of("sh", "-c", command, **newcomer).stdout for command in commands)
        assert "Only 800 of 2000 are in stock, so we offer a partial delivery." in direct
        assert "VIS-M6 (M6 screw): 1200 available at 0.08 each." in gateway
        assert json.loads(mcp)["result"]["structuredContent"]["total"] == 48

        url, email, password = re.search(r"(http\S+)/admin/ as (\S+), with the password (\S+)", demo.output).groups()
        pages = http.get(f"{url}/admin/login/").text + signed_in(url, email, password)[1].text
        static = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', pages))
        assert {"unfold", "dragoman"} <= {path.split("/")[2] for path in static}
        assert {path: http.get(url + path).status_code for path in static} == dict.fromkeys(static, 200)
        assert demo.stop() == 0
        assert demo.output.endswith("Press Ctrl+C to stop.\n")
    finally:
        demo.kill()


def test_the_tutorial_works_as_written(newcomer):
    """But for the port, and the installing, which is done. What it says that a block prints must be printed."""
    program("curl")
    script, expected = ["set -eu"], []
    for block in manual.blocks("docs/tutorial.md"):
        if block.language == "yaml":
            (newcomer["cwd"] / re.search(r"as `(\S+)`:\s*$", block.lead_in)[1]).write_text(block.text)
        elif block.language == "text":
            expected[-1] += block.text.splitlines()
        elif block.heading != "Install":
            script += [block.text, "echo END OF BLOCK"]
            expected.append([])
    port = free_port()
    text = "\n".join([*script, "wait"]).replace(":8000", f":{port}").replace("serve &", f"serve --port {port} &")
    reader = Process([program("bash"), "-c", f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{text}"], **newcomer)
    try:
        assert reader.popen.wait(300) == 0, reader.output
    finally:
        reader.kill()
    for printed, lines in zip(reader.output.split("END OF BLOCK")[:-1], expected, strict=True):
        assert [line for line in lines if line not in printed] == [], printed


def test_the_readmes_gateway_works_as_written(newcomer, closing):
    """But for the two ports."""
    program("curl")
    agent = closing(Agent())
    _install, bundle, commands = manual.under("README.md", "Dragoman")
    (newcomer["cwd"] / "gateway.yaml").write_text(bundle)
    port = free_port()
    text = commands.replace(":9000", f":{agent.port}").replace(":8000", f":{port}")
    text = text.replace("serve &", f"serve --port {port} &")
    done = output_of(program("bash"), "-ec", f"trap 'kill $(jobs -p)' EXIT\n{text}", **newcomer)
    assert '"parts":[{"text":"Hello"}]' in done.stdout
    assert len(agent.messages) == 1


def test_the_wheel_keeps_its_templates_inside_the_package(installed):
    [packages] = installed.parent.glob("lib/python*/site-packages")
    assert (packages / "dragoman/templates/404.html").is_file()
    assert not (packages / "templates").exists()


def refusal_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 1
    [sentence] = done.stderr.splitlines()
    return sentence


@pytest.mark.parametrize("name", PACKAGES)
def test_a_module_that_hides_one_of_our_packages_is_named(newcomer, tmp_path, name):
    (tmp_path / f"{name}.py").write_text("RATE = 2")
    newcomer["env"]["PYTHONPATH"] = "."
    sentence = refusal_of("dragoman", "account", "list", **newcomer)
    assert f"{name}.py has the same name as Dragoman's own package `{name}`" in sentence


def test_celery_names_a_package_in_the_current_folder_that_hides_ours(newcomer, tmp_path):
    (tmp_path / "audit").mkdir()
    (tmp_path / "audit/__init__.py").touch()
    sentence = refusal_of("celery", "-A", "config", "worker", **newcomer)
    assert sentence.startswith(f"{tmp_path / 'audit'} has the same name")


def test_what_hides_nothing_is_left_alone(newcomer, tmp_path):
    (tmp_path / "config.py").touch()  # The current folder is not on the command's path.
    (tmp_path / "recipes/audit").mkdir(parents=True)  # This folder is no package.
    (tmp_path / "recipes/templates.py").touch()
    newcomer["env"] |= {"PYTHONPATH": "recipes", "PYTHON_RECIPES": "templates=*"}
    assert "Created" in output_of("dragoman", "account", "create", "acme", **newcomer).stderr


def test_a_payload_store_without_its_extra_stops_the_start(newcomer):
    newcomer["env"]["PAYLOAD_STORE_URL"] = "s3://payloads"
    command = ["dragoman", "serve", "--port", str(free_port())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **newcomer)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "needs Dragoman's `s3` extra" in done.stderr
