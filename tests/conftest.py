"""One database and one server for the whole run. Each test gets accounts of its own, so nothing is cleared between."""

import os
from pathlib import Path

import pytest

from tests.harness import agents, servers, services, tool_servers
from tests.harness.stack import Stack, migrated_database

CORE_FOLDERS = ("tests/audit/", "tests/dragoman/erasure/", "tests/hosted/", "tests/workflows/")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing program skips its tests, except in CI, where any skip is a failure."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(services.Missing):
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] or 0, str(call.excinfo.value))
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


def runs_on_either_database(item):
    """The others have no database, choose their own, or are about the browser: a second run tells nothing new."""
    return {"server", "browse", "stack"} & set(item.fixturenames) == {"server"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(CORE_FOLDERS) and runs_on_either_database(item):
            item.add_marker("core")
    if os.environ.get("TEST_DATABASE") == "postgresql":
        items[:] = [item for item in items if runs_on_either_database(item)]
    else:
        items[:] = [item for item in items if not item.get_closest_marker("postgresql")]


@pytest.fixture(scope="session")
def server(django_db_blocker):
    """The web application with its embedded worker, in this process."""
    from django.conf import settings

    from dragoman.server import startup, web_server

    if settings.DATABASE_URL:
        services.shared_postgres().restore(settings.DATABASE_URL, migrated_database("production"))
    else:
        Path(settings.DATABASES["default"]["NAME"]).write_bytes(migrated_database("embedded"))
    django_db_blocker.unblock()
    startup.prepare()
    port = services.free_port()
    web_server.set_address("127.0.0.1", port)
    running = servers.Asgi(**web_server.uvicorn_options("127.0.0.1", port) | {"timeout_graceful_shutdown": 1})
    yield running
    running.close()


@pytest.fixture
def make_team(server):
    from tests.harness.teams import Team

    made = []

    def make(**settings):
        made.append(Team(server.url, **settings))
        return made[-1]

    yield make
    for team in made:
        team.stop_messages()


@pytest.fixture
def team(make_team):
    """An account that may call loopback. The test runs in its scope."""
    team = make_team()
    with team.scope():
        yield team


@pytest.fixture
def closing():
    """Closes whatever it is given once the test is over."""
    opened = []
    yield lambda thing: opened.append(thing) or thing
    for thing in opened:
        thing.close()


@pytest.fixture
def make_agent(closing):
    return lambda *args, **options: closing(agents.Agent(*args, **options))


@pytest.fixture
def make_mcp_server(closing):
    return lambda *args, **options: closing(tool_servers.ScriptedServer(*args, **options))


@pytest.fixture
def make_server(closing):
    return lambda respond, tls=None: closing(servers.Http(respond, tls))


@pytest.fixture(scope="module", params=["embedded", "production"])
def stack(request):
    """Each stack, in real processes that a module's tests share. A test that stops one makes a Stack of its own."""
    with Stack(request.param) as made:
        yield made.start()


@pytest.fixture
def receiver(make_server):
    """A server that takes whatever a channel posts."""
    return make_server(lambda request: b"ok")


@pytest.fixture
def smtp(closing, settings):
    """The installation's mail server."""
    from tests.harness.smtp import Smtp

    mail_server = closing(Smtp())
    settings.EMAIL_HOST = "127.0.0.1"
    settings.EMAIL_PORT = mail_server.port
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    return mail_server
