"""Every route of the admin, the API and A2A, tried by outsiders and by each role, with both accounts' ids."""

import re
from itertools import product

import httpx

from accounts.roles import Role
from dragoman import tenants
from protocol.a2a.requests import METHODS
from protocol.a2a.server import _ROUTES
from tests.dragoman.admin.walking import PAYLOAD, SECRET, World, routes

# What each role may send other than a GET. This is written apart from the product's own table of rights.
PERSONAL = r"/admin/(login|logout|password_change|set_password|security|invitation)/|/yaml/$"
WRITES = {
    Role.VIEWER: "$^",
    Role.AUDITOR: r"/(exchange|wire|seal)/$",
    Role.APPROVER: r"/inbox(item)?/",
    Role.EDITOR: r"/registry/(?!listing|.*/trust/)|/hosted/|/workflows/(?!.*/wire/)|/import/|/api/",
    Role.OWNER: "(?<!/accounts/new/)$",
}
TABLES = {
    Role.VIEWER: set(),
    Role.AUDITOR: {"Change"},
    Role.APPROVER: {"Change", "InboxItem", "Run"},
}
OWNERS_TABLES = {"Account", "Member", "Token", "Invitation", "Listing"}
# These go last, since little is left to try after them.
ENDINGS = ["/approve/", "/reject/", "/cancel/", "/revoke/", "/remove/", "DELETE", "/logout/"]
FORM = {"role": "owner", "email": "guest@example.com", "name": "made", "action": "self_hosted", "answer": "Yes"}
FORM |= {"card": "general", "keep_exchanges": "never"}
BODIES = {"answer": {"answer": "Yes"}, "call": {"text": "Hi"}}
CSRF = "c" * 32
AS_SCRIPT = {"Accept": "application/json"}  # a refusal is then data, which is quicker than a page


class Visitor:
    def __init__(self, url, session=None, token=None):
        cookies = {"csrftoken": CSRF} | ({"sessionid": session} if session else {})
        headers = {"X-CSRFToken": CSRF, "Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)
        self.close = self.http.close

    def ask(self, method, path, **options):
        if method != "GET" and "json" not in options:
            body = BODIES.get(path.rstrip("/").rpartition("/")[2], {})
            options |= {"data": FORM} if path.startswith("/admin/") else {"json": body}
        if method != "GET":
            options.setdefault("headers", AS_SCRIPT)
        with self.http.stream(method, path, **options) as reply:
            endless = reply.headers.get("Content-Type", "").startswith("text/event-stream")
            reply.said = (next(reply.iter_bytes(), b"") if endless else reply.read()).decode()
        reply.asked = f"{method} {reply.url} gave {reply.status_code}"
        assert reply.status_code < 500, reply.asked
        assert SECRET not in reply.said, reply.asked
        return reply


def requests(world, *, only_with_ids=False):
    found = [
        (method, route.path(world))
        for route in routes()
        if "<" in route.pattern.replace("<format>", "") or not only_with_ids
        for method in route.methods
    ]
    return sorted(
        found, key=lambda request: [end in " ".join(request) for end in ENDINGS[::-1]] + [request[0] != "GET"]
    )


def refused(reply):
    return reply.status_code in (401, 403, 404, 405) or "/admin/login/" in reply.headers.get("Location", "")


def check_sealed(reply, theirs):
    """What was sent may be said back."""
    sent = theirs.name in str(reply.url) or theirs.name.encode() in reply.request.content
    assert theirs.mark not in (reply.said.replace(theirs.name, "") if sent else reply.said), reply.asked


def a2a_requests(world, task):
    rpc = world.rpc
    message = rpc.message("Hi", taskId=task, metadata={"skillId": f"{world.name}-recipe"})
    params = {"id": task, "taskId": task, "message": message, "url": rpc.url}
    for dialect, methods in METHODS.items():
        for method in methods:
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            yield "POST", rpc.url, {"json": body, "headers": {"A2A-Version": dialect.value}}
    for verbs, pattern, _ in _ROUTES:
        for verb in verbs:
            yield verb, f"{rpc.url}/{re.sub(r'[(].*?[)]', task, pattern.pattern)}", {"json": params}


def walk_as_outsider(visitor, theirs):
    for method, path in requests(theirs):
        if "logout" not in path:
            query = {"account": theirs.team.slug} if path.startswith("/admin/") else {}
            check_sealed(visitor.ask(method, path, params=query), theirs)
    for method, url, options in a2a_requests(theirs, theirs.task):
        assert visitor.ask(method, url, **options).status_code == 401, url


def walk_other_accounts_ids(visitor, ours, theirs):
    for method, path in requests(theirs, only_with_ids=True):
        reply = visitor.ask(method, path, headers=AS_SCRIPT)
        check_sealed(reply, theirs)
        assert reply.status_code >= 400, reply.asked
    for method, path in requests(ours):
        if method == "GET" and path.startswith("/admin/") and path.count("/") <= 5:  # the lists and forms
            check_sealed(visitor.ask(method, path, params=theirs.filters), theirs)
    for path, name in product(["/api/v1/runs/", "/api/v1/invocations/"], theirs.filters):
        check_sealed(visitor.ask("GET", path, params={name: theirs.filters[name]}), theirs)


def walk_own_account(visitor, role, ours, theirs):
    before, seen = ours.state(), ""
    for method, path in requests(ours):
        reply = visitor.ask(method, path)
        check_sealed(reply, theirs)
        seen += reply.said
        if method != "GET" and not re.search(f"{PERSONAL}|{WRITES[role]}", path) and path not in ("/", "/api/v1/"):
            assert refused(reply), f"{role}: {reply.asked}"
        if role == Role.VIEWER:
            assert PAYLOAD not in reply.said, reply.asked
    assert ours.mark in seen
    assert role in (Role.VIEWER, Role.APPROVER) or PAYLOAD in seen
    changed = {table for table, rows in ours.state().items() if rows != before[table]}
    if role in TABLES:
        assert changed == TABLES[role], role
    else:
        assert changed >= {"HostedAgent", "Key"}
        assert changed & OWNERS_TABLES == (OWNERS_TABLES if role == Role.OWNER else set())


def test_no_route_shows_another_account_or_allows_a_forbidden_write(server, make_team, make_agent, sign_in, closing):
    theirs = World(make_team(), make_agent(), "zebra")
    untouched = theirs.state()
    walk_as_outsider(closing(Visitor(server.url)), theirs)
    for role in WRITES:
        ours = World(make_team(), make_agent(), "otter")
        with ours.team.scope():
            token = tenants.create_token(ours.team.owner, role)[1]
        visitor = closing(Visitor(server.url, sign_in(ours.team, role).session.session_key, token))
        if role == Role.OWNER:
            walk_as_outsider(visitor, theirs)
            caller = closing(Visitor(server.url, token=ours.rpc.key))
            for method, url, options in [*a2a_requests(ours, theirs.task), *a2a_requests(theirs, theirs.task)]:
                check_sealed(caller.ask(method, url, **options), theirs)
        walk_other_accounts_ids(visitor, ours, theirs)
        walk_own_account(visitor, role, ours, theirs)
        assert theirs.state() == untouched, role
