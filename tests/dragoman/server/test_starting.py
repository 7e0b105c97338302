"""What stops a start says why."""

import runpy
import socket
import subprocess
import sys

import pytest
import uvicorn
from django.core.exceptions import ImproperlyConfigured

from config.settings import environment, services
from dragoman.server.web_server import CheckedServer
from plumbing.errors import Invalid
from tests.harness.services import free_port, made_secrets
from tests.harness.stack import ROOT, Stack


@pytest.fixture(scope="module")
def production():
    with Stack("production") as stack:
        stack.run("account", "create", "acme")
        yield stack


def refusal(stack, how, **env):
    commands = {
        "serve": stack.command("serve", "--port", free_port()),
        "celery": [sys.executable, "-m", "celery", "-A", "config", "worker"],
    }
    command = commands.get(how) or stack.command(how)
    done = subprocess.run(command, env=stack.env | env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("how", ["serve", "celery"])
def test_a_missing_secret_stops_the_start(production, how):
    said = refusal(production, how, ENCRYPTION_KEYS="")
    assert "ENCRYPTION_KEYS must be set" in said
    assert 'export ENCRYPTION_KEYS="$(python3' in said


@pytest.mark.parametrize("how", ["serve", "worker", "doctor"])
def test_a_wrong_key_stops_the_start(production, how):
    assert "ENCRYPTION_KEYS lacks the key" in refusal(production, how, **made_secrets())


def test_a_database_that_is_not_migrated_stops_the_start(production):
    assert "dragoman migrate" in refusal(production, "serve", DATABASE_URL=production.postgres.new_database())


def test_a_database_out_of_reach_is_named_without_its_password(production):
    said = refusal(production, "migrate", DATABASE_URL=production.postgres.url("absent").replace("@", ":hush@"))
    assert 'database "absent" does not exist' in said
    assert "hush" not in said


def test_the_doctor_names_each_thing_that_is_amiss(production, make_server):
    stranger = make_server(lambda request: b"Welcome")
    said = refusal(production, "doctor", REDIS_URL=f"redis://127.0.0.1:{stranger.port}", PUBLIC_URL=stranger.url)
    assert "Amiss: Redis, workers, PUBLIC_URL." in said
    assert "dragoman worker" in said


@pytest.mark.parametrize(
    ("read", "value", "said"),
    [
        (lambda name: environment.number(name, 8), "16MB", "a whole number"),
        (lambda name: environment.number(name, 8), "0", "at least 1"),
        (lambda name: environment.number(name, 15.0), "nan", "a number"),
        (lambda name: environment.choice(name, "text", ["json", "text"]), "xml", "one of json, text"),
        (lambda name: environment.url(name, "https"), "agents.example.com", "a URL such as https://"),
        (lambda name: environment.url(name, "https"), "https://", "a URL such as https://"),
        (lambda name: environment.url(name, "postgresql"), "postgresql://me:hu/sh@db/name", "percent-encoded"),
        (environment.networks, "127.0.0.1, proxy", "addresses or networks"),
    ],
)
def test_a_bad_value_is_named_and_not_repeated(monkeypatch, read, value, said):
    monkeypatch.setenv("SETTING", value)
    with pytest.raises(ImproperlyConfigured, match=f"SETTING must be .*{said}") as refused:
        read("SETTING")
    assert "hu/sh" not in str(refused.value)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({"REDIS_URL": ""}, "REDIS_URL is not set"),
        ({"REDIS_URL": "redis://127.0.0.1/first"}, "must be a database's number"),
        ({"WORKER_RUNS": "many"}, "WORKER_RUNS must be a whole number"),
        ({"PUBLIC_URL": "https://example.com/agents"}, "PUBLIC_URL must be a URL with no path"),
    ],
)
def test_a_worker_refuses_a_bad_setting_in_one_line(production, setting, said):
    [line] = refusal(production, "worker", **setting).splitlines()
    assert said in line


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"OIDC_REQUIRED": "true"}, "needs all of"),
        ({"OIDC_ISSUER": "http://id.example.com", "OIDC_CLIENT_ID": "a", "OIDC_CLIENT_SECRET": "b"}, "https URL"),
    ],
)
def test_single_sign_on_that_is_incomplete_or_unsafe_is_refused(monkeypatch, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=said):
        runpy.run_path(ROOT / "config/settings/sign_in.py")


def test_an_old_sqlite_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(ImproperlyConfigured, match=r"needs SQLite 3\.35 or later"):
        services.sqlite_database(tmp_path / "database")


def test_a_database_url_may_have_several_hosts():
    database = services.postgresql_database("postgresql://me:a%2Cb@one,[::1]:6432,three:5433/name?sslmode=require")
    assert (database["HOST"], database["PORT"], database["PASSWORD"]) == ("one,::1,three", ",6432,5433", "a,b")
    assert database["OPTIONS"]["target_session_attrs"] == "read-write"
    with pytest.raises(ImproperlyConfigured, match="DATABASE_URL must be"):
        services.postgresql_database("postgresql://one,two:port/name")


@pytest.mark.parametrize(("disabled", "is_exporting"), [("TRUE", "False"), ("false", "True")])
def test_otel_sdk_disabled_turns_the_export_off(production, make_server, disabled, is_exporting):
    collector = make_server(lambda request: b"")
    script = (
        "import sys; from dragoman.server import startup; startup.prepare(); "
        "print('dragoman.server.traces' in sys.modules)"
    )
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_SDK_DISABLED": disabled}
    assert production.run("shell", "--no-imports", "--command", script, **settings) == is_exporting


def test_a_server_that_loses_its_port_while_it_starts_says_so():
    config = uvicorn.Config(lambda *_: None, port=free_port(), lifespan="off", log_config=None)
    with (
        config.bind_socket() as listener,
        socket.create_server((config.host, config.port)),
        pytest.raises(Invalid, match=f"Cannot listen on 127.0.0.1:{config.port}"),
    ):
        CheckedServer(config).run([listener])
