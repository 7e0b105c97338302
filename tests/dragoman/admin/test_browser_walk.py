"""Every page and every action of the admin in a browser. The routes come from the URL configuration."""

from collections import Counter
from pathlib import Path

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.auth.models import User
from django.core.handlers.base import BaseHandler

from dragoman import admin, tenants
from dragoman.admin import addresses
from registry.models import Guardrail
from tests.dragoman.admin.walking import World, routes

ADDRESSES_ON_PAGE = """() => [...document.querySelectorAll("[href], [action], [formaction], [data-reloads-as]")]
    .filter((element) => !element.closest("[title='Switch account'] + .choices"))
    .flatMap((element) => ["href", "action", "formaction", "data-reloads-as"].map((name) => element.getAttribute(name)))
    .filter((address) => address !== null)
    .map((address) => new URL(address, location.href).pathname)"""
FORMS_WITHOUT_TOKEN = """() => [...document.querySelectorAll("form[method=post]")]
    .filter((form) => !form.querySelector("[name=csrfmiddlewaretoken]"))
    .map((form) => form.outerHTML)"""
SEND_TWICE = """async (path) => {
    const token = document.querySelector("[name=csrfmiddlewaretoken]").value;
    const fields = {csrfmiddlewaretoken: token, name: "made", email: "guest@example.com", role: "viewer"};
    if (path.endsWith("/erase/")) Object.assign(fields, {context: "unknown", confirmed: "yes"});
    async function send() {
        const reply = await fetch(path, {method: "POST", body: new URLSearchParams(fields), redirect: "manual"});
        return [reply.status, await reply.text()];
    }
    return Promise.all([send(), send()]);
}"""


@pytest.fixture
def world(make_team, make_agent):
    return World(make_team(), make_agent(), "otter")


@pytest.fixture
def page(world, browse):
    page = browse(world.team)
    User.objects.filter(username=world.team.owner.name).update(is_superuser=True)
    return page


def paths_in_account(world, method):
    found = [addresses.parse(route.path(world)) for route in routes() if method in route.methods]
    return [address._replace(slug=world.team.slug).path for address in found if address and not address.is_public]


def test_every_page_keeps_to_its_account_while_another_tab_is_in_another(world, page, make_team):
    other = make_team()
    with other.scope():
        tenants.set_member(other.operator, tenants.get_or_create_user(world.team.owner.name), "owner")
    pages_seen = 0
    for path in paths_in_account(world, "GET"):
        page.request.get(addresses.home_of(other.slug), headers={"Accept": "text/html"})
        reply = page.request.get(path)
        if not reply.ok or not reply.headers["content-type"].startswith("text/html"):
            continue  # It is a download, or data for a script.
        page.goto(path, wait_until="domcontentloaded")
        pages_seen += 1
        assert addresses.home_of(world.team.slug) in page.url
        assert page.text_content("#current-account") == str(world.team.account), path
        for address in map(addresses.parse, page.evaluate(ADDRESSES_ON_PAGE)):
            assert not address or address.is_public or address.slug == world.team.slug, f"{path}: {address}"
        assert page.evaluate(FORMS_WITHOUT_TOKEN) == [], path
    assert pages_seen > 40


def test_every_action_that_is_sent_twice_at_once_acts_once(world, page, monkeypatch):
    views_run = Counter()
    resolve_request = BaseHandler.resolve_request

    def count_view(handler, request):
        views_run[request.method, request.path] += 1
        return resolve_request(handler, request)

    # Removing a factor that does not exist is refused, and a refusal is not remembered.
    factors = User.objects.get(username=world.team.owner.name).authenticator_set
    factors.create(type=Authenticator.Type.TOTP, data={})
    world.values["pk"] = factors.create(type=Authenticator.Type.WEBAUTHN, data={"name": "Laptop"}).pk

    monkeypatch.setattr(BaseHandler, "resolve_request", count_view)
    read_only = (addresses.home_of(world.team.slug), "/jsi18n/", "/security/", "/security/codes/")
    read_only += (f"/guardrail/{world.objects[Guardrail].pk}/change/",)  # A trial must not be stored.
    actions = [path for path in paths_in_account(world, "POST") if not path.endswith(read_only)]
    # Removals go last, and that of a part goes before that of the whole.
    actions.sort(key=lambda path: (path.endswith("/remove/"), -path.count("/")))
    for path in actions:
        first, second = page.evaluate(SEND_TWICE, path)
        assert first == second, path
        assert views_run["POST", path] == 1, f"{path} gave {first[0]}"
    assert len(actions) > 50


def test_scripts_make_requests_only_through_the_shared_function():
    scripts = (Path(admin.__file__).parent / "static/dragoman").rglob("*.js")
    assert [script.name for script in scripts if "fetch(" in script.read_text()] == ["base.js"]
