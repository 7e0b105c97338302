from contextlib import ExitStack

import pytest
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from accounts.roles import Role
from dragoman import tenants
from tests.dragoman.admin.editing import SHOP, Editor, address, stored
from tests.harness.services import program
from workflows import definitions

PASSWORD = "a long enough password"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PLAIN = ["--disable-gpu", "--disable-software-rasterizer"]  # emulating a graphics card costs a quarter of the time
# In any other zone than UTC, the first page would load twice.
BROWSER_DEFAULTS = {"viewport": {"width": 1440, "height": 900}, "timezone_id": "UTC"}

expect.set_options(timeout=30_000)  # as long as a click waits, so that a busy machine fails no test


def member(team, role=Role.OWNER):
    user = tenants.get_or_create_user(team.actor(role).name, PASSWORD)
    with team.scope():
        tenants.set_member(team.operator, user, role)
    return user


@pytest.fixture
def sign_in(server):
    """Django's test client, as a member of a team."""

    def client_of(team, role=Role.OWNER):
        client = Client()
        client.force_login(member(team, role))
        return client

    return client_of


@pytest.fixture
def console_errors():
    """What the browser's console has reported. A test that expects an error takes it out."""
    return []


@pytest.fixture
def edit(team, browse):
    team.apply(SHOP)

    def editor_of(name, draft=None, role=Role.EDITOR):
        if draft is not None:
            thing = stored(name)
            definitions.save_draft(team.owner, name, thing.kind, draft, thing.edits)
        return Editor(browse(team, role, address(name)))

    return editor_of


class SharedChromium(ExitStack):
    """One browser for tests that follow each other. While it is open, Playwright runs an event loop in this thread."""

    _browser = None

    def browser(self):
        if self._browser is None or not self._browser.is_connected():
            self.close()
            path = program("chromium-headless-shell")
            self.enter_context(pytest.MonkeyPatch.context()).setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
            playwright = self.enter_context(sync_playwright())
            self._browser = self.enter_context(playwright.chromium.launch(executable_path=path, args=QUIET + PLAIN))
        return self._browser


@pytest.fixture(scope="module")
def chromium():
    with SharedChromium() as shared:
        yield shared


@pytest.fixture(autouse=True)
def close_unwanted_browser(request, chromium):
    if "browse" not in request.fixturenames:
        chromium.close()


@pytest.fixture
def browse(server, chromium, sign_in, console_errors):
    """A Chromium page, signed in as a member of a team if one is given. An error in its console fails the test."""
    browser = chromium.browser()

    def page_of(team, role=Role.OWNER, at="/admin/", **options):
        context = browser.new_context(base_url=server.url, **BROWSER_DEFAULTS | options)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        if team:
            session = sign_in(team, role).session.session_key
            page.context.add_cookies([{"name": "sessionid", "value": session, "url": server.url}])
        page.goto(at)
        return page

    yield page_of
    for context in browser.contexts:
        context.close()
    assert not console_errors
