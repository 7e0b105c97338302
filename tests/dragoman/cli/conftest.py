import io
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from tests.harness.api import token_of


@pytest.fixture
def dragoman(server, monkeypatch):
    """Runs a command in this process, and checks its exit code."""

    def run(*words, stdin="", exits=0, out=None):
        out, err, code = out or io.StringIO(), io.StringIO(), 0
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            call_command(*map(str, words), stdout=out, stderr=err)
        except CommandError as error:
            code = error.returncode
            err.write(str(error))
        except SystemExit as error:
            code = error.code
        assert code == exits, err.getvalue()
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

    return run


@pytest.fixture(params=["database", "api"])
def in_account(request, dragoman, team, monkeypatch):
    """Runs a command for the team's account, in each of the two ways."""
    if request.param == "api":
        monkeypatch.setenv("DRAGOMAN_URL", team.url)
        monkeypatch.setenv("DRAGOMAN_TOKEN", token_of(team))
    return lambda *words, **options: dragoman(*words, "--account", team.slug, **options)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in an empty folder, which is the current one."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, text):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return write_file
