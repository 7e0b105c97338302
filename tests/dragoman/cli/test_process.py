"""What only a real process shows."""

import json
import re
import tomllib

import pytest

from dragoman import name_clashes
from dragoman.cli import main
from tests.dragoman.api.samples import BUNDLE
from tests.harness.api import token_of
from tests.harness.services import eventually
from tests.harness.stack import ROOT, Stack


@pytest.fixture
def fresh():
    with Stack("embedded", empty=True) as stack:
        yield stack


def test_help_leads_with_our_commands_and_loads_nothing(fresh):
    done = fresh.attempt("--help", PYTHONPROFILEIMPORTTIME="1")
    listed = dict(re.findall(r"^  (\S+) +(.*)$", done.stdout, re.MULTILINE))
    assert set(listed) == {path.stem.replace("_", "-") for path in main.COMMANDS.glob("[a-z]*.py")}
    assert all(listed.values()) and next(iter(listed)) == "demo"
    assert " django" not in done.stderr
    assert "--dry-run" in fresh.run("help", "apply")
    assert list(fresh.home.iterdir()) == []


def test_a_pipeline_needs_no_database(fresh, team):
    remote = {"DRAGOMAN_URL": team.url, "DRAGOMAN_TOKEN": token_of(team, "editor"), "DATABASE_URL": "not even read"}
    fresh.run("apply", "-", stdin=BUNDLE, **remote)
    assert fresh.run("run", "echo", "--text", "été", PYTHONIOENCODING="ascii", **remote) == '"été"'
    assert list(fresh.home.iterdir()) == []


def test_with_no_server(fresh):
    fresh.run("account", "create", "acme")
    fresh.run("apply", "-", "--account", "acme", stdin=BUNDLE)
    asked = fresh.attempt("run", "asking", "--account", "acme", "--input", '{"to": "Ana"}')
    assert asked.returncode == 3
    assert fresh.run("answer", json.loads(asked.stdout)["run_id"], "--account", "acme", "--text", "blue") == '"blue"'
    fresh.run("rotate-secrets")


def test_a_file_that_a_recipes_module_keeps_open_is_written_at_exit(tmp_path):
    module = "import sys\nLOG = open(f'{sys.argv[1]}.log', 'w')\nLOG.write('loaded')\ndef note(): ..."
    (tmp_path / "notes.py").write_text(module)
    with Stack("production", PYTHONPATH=tmp_path, PYTHON_RECIPES="notes=*") as stack:
        stack.start()
        stack.run("account", "list")
        eventually(lambda: "Worker started" in stack.logs)
        for process in (*stack.webs, *stack.workers):
            process.stop()
        written = {file.stem: file.read_text() for file in stack.home.glob("*.log")}
    assert written == {"account": "loaded", "serve": "loaded", "worker": "loaded"}


def test_manage_py_names_a_module_that_a_recipe_could_not_import(fresh, tmp_path):
    (tmp_path / "config.py").write_text("RATE = 2")
    (tmp_path / "rates.py").write_text("import config")
    fresh.run("account", "list", PYTHONPATH=str(tmp_path), PYTHON_RECIPES="")

    done = fresh.attempt("account", "list", PYTHONPATH=str(tmp_path), PYTHON_RECIPES="rates=*")
    [sentence] = done.stderr.splitlines()
    assert done.returncode == 1
    assert sentence.startswith(f"{tmp_path / 'config.py'} has the same name")


def test_every_package_of_the_wheel_is_checked_for_a_name_clash():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    # The product never imports `examples`, so a user's module may have that name.
    assert set(packages) - {"examples"} == set(name_clashes.PACKAGES)


def test_an_operators_own_settings_module_is_used(fresh, tmp_path):
    (tmp_path / "site_settings.py").write_text("from config.settings import *\nLIMIT_HOPS = 3")
    variables = {"PYTHONPATH": str(tmp_path), "DJANGO_SETTINGS_MODULE": "site_settings"}
    assert "LIMIT_HOPS = 3" in fresh.run("diffsettings", **variables)


@pytest.mark.parametrize(
    ("module", "reason"),
    [("absent", "cannot be loaded"), ("shop", "another project's"), ("", "not a module's name")],
)
def test_settings_that_are_not_dragomans_are_refused(fresh, tmp_path, module, reason):
    (tmp_path / "shop.py").write_text("INSTALLED_APPS = []")
    done = fresh.attempt("account", "list", PYTHONPATH=str(tmp_path), DJANGO_SETTINGS_MODULE=module)
    [message] = done.stderr.splitlines()
    assert done.returncode == 1
    assert message.startswith("DJANGO_SETTINGS_MODULE") and reason in message
