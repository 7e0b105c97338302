"""Every operation, tried with each role, with another account's owner and with nobody."""

import re

import pytest

from accounts.models import Token
from accounts.roles import Role
from dragoman import tenants
from dragoman.api.reference import openapi_schema
from tests.dragoman.api.samples import SECRET_WORD, populate, questioning
from tests.harness.api import token_of
from tests.harness.tool_servers import ScriptedServer

ALL = "owner editor approver auditor viewer"
BUILDERS = "owner editor"
ENTRIES = {
    "credentials/key": {"type": "bearer"},
    "agents/peer": {"card": "PEER"},
    "mcp_servers/crm": {"url": {"env": "CRM_URL"}},
    "models/default": {"base_url": "PEER", "model": "large"},
    "channels/ops": {"type": "email", "to": ["ops@example.com"]},
    "guardrails/cards": {"find": ["card_number", "iban"]},
    "recipes/echo": {"compute": "{{ input }}"},
    "workflows/failing": {"steps": [{"id": "only", "set": 1}]},
    "hosted/desk": {"skills": ["echo"]},
    "hosted/desk/callers/acme": {},
    "triggers/daily": {"every": "2d", "run": "echo"},
}
OPENAPI = {"document": "{openapi: 3.1.0, paths: {/ping: {get: {}}}}"}
TARGETS = [path for path in ENTRIES if path.startswith(("agents/", "models/", "mcp_servers/"))]
TARGET_ACTIONS = ("disable", "enable", "end-rest")
TABLE = [
    ("GET", "account/", None, ALL),
    ("PUT", "account/budget/", {"budget": None}, "owner"),
    *(("GET", path, None, ALL) for path in ("usage/", "usage/export/", "budgets/")),
    ("GET", "bundle/", None, ALL),
    ("POST", "bundle/", {}, BUILDERS),
    ("POST", "openapi/operations/", OPENAPI, BUILDERS),
    ("POST", "openapi/convert/", OPENAPI, BUILDERS),
    *(("GET", f"{path.rpartition('/')[0]}/", None, ALL) for path in ENTRIES),
    *(("GET", f"{path}/", None, ALL) for path in ENTRIES),
    *(("PUT", f"{path}/", entry, BUILDERS) for path, entry in ENTRIES.items()),
    *(("POST", f"{path}/{action}/", None, BUILDERS) for path in TARGETS for action in TARGET_ACTIONS),
    *(("GET", f"versions/echo/{rest}", None, ALL) for rest in ("", "1/", "1/diff/")),
    ("POST", "versions/echo/1/rollback/", None, BUILDERS),
    ("POST", "replays/", {"name": "echo"}, BUILDERS),
    ("POST", "hosted/desk/disable/", None, BUILDERS),
    ("POST", "hosted/desk/enable/", None, BUILDERS),
    ("GET", "hosted/desk/keys/", None, ALL),
    ("POST", "hosted/desk/keys/", {}, BUILDERS),
    ("DELETE", "hosted/desk/keys/{key}/", None, BUILDERS),
    ("POST", "triggers/daily/run/", None, BUILDERS),
    ("GET", "triggers/daily/deliveries/", None, ALL),
    ("GET", "events/", None, ALL),
    ("POST", "events/", {"name": "paid", "key": 1}, BUILDERS),
    ("DELETE", "events/{event}/", None, BUILDERS),
    ("GET", "event-waits/", None, ALL),
    ("GET", "runs/", None, ALL),
    ("POST", "runs/", {"name": "echo"}, BUILDERS),
    ("POST", "agents/peer/accept/", {"held": []}, BUILDERS),
    ("POST", "agents/peer/call/", {"text": "hello"}, BUILDERS),
    ("POST", "mcp_servers/crm/accept/", {"held": []}, BUILDERS),
    ("POST", "mcp_servers/crm/call/", {"tool": "work"}, BUILDERS),
    *(("GET", f"runs/{{{run}}}/", None, ALL) for run in ("done", "failed", "asking")),
    *(("GET", f"runs/{{{run}}}/steps/", None, ALL) for run in ("done", "failed", "relay")),
    ("GET", "invocations/", None, ALL),
    ("GET", "invocations/{call}/", None, ALL),
    ("GET", "invocations/{call}/exchange/", None, "owner auditor"),
    ("GET", "invocations/export/", None, "owner editor auditor"),
    ("GET", "changes/", None, ALL),
    ("GET", "changes/{change}/", None, ALL),
    ("GET", "changes/export/", None, "owner auditor"),
    ("GET", "outbox/", None, ALL),
    ("GET", "outbox/{message}/", None, ALL),
    ("POST", "outbox/{message}/retry/", None, BUILDERS),
    ("POST", "guardrails/cards/try/", {"text": "Hello"}, BUILDERS),
    ("POST", "channels/ops/test/", None, BUILDERS),
    ("POST", "channels/ops/retry/", None, BUILDERS),
    ("GET", "inbox/", None, ALL),
    ("GET", "inbox/{approval}/", None, ALL),
    ("POST", "inbox/{approval}/approve/", {}, "owner approver"),
    ("POST", "inbox/{approval}/reject/", {}, "owner approver"),
    ("POST", "inbox/{question}/answer/", {"answer": "blue"}, "owner editor approver"),
    ("POST", "inbox/{question}/reject/", {}, "owner editor approver"),
    ("POST", "runs/{asking}/answer/", {"text": "blue"}, BUILDERS),
    ("POST", "runs/{failed}/resume/", None, BUILDERS),
    ("POST", "runs/{review}/cancel/", None, BUILDERS),
    ("POST", "erasures/", {"containing": "found nowhere"}, "owner"),
    *(("DELETE", f"{path}/", None, BUILDERS) for path in reversed(ENTRIES)),
]


def test_the_table_covers_the_whole_api():
    operations = [(method.upper(), path) for path, methods in openapi_schema()["paths"].items() for method in methods]
    tried = [f"{method} /api/v1/{path}" for method, path, _, _ in TABLE]
    for method, path in operations:
        assert any(re.fullmatch(f"{method} {re.sub('{[^}]*}', '[^/]+', path)}", row) for row in tried), (method, path)


@pytest.mark.parametrize("role", Role.values)
def test_each_role(team, make_api, make_agent, role, closing):
    peer = make_agent(questioning)
    ids, api = vars(populate(team, peer, closing(ScriptedServer()))), make_api(team, role)
    for method, path, body, allowed in TABLE:
        body = body and {key: peer.url if value == "PEER" else value for key, value in body.items()}
        response = api.request(method, path.format(**ids), json=body)
        if role not in allowed.split():
            assert response.status_code == 403, (method, path)
        elif not response.is_success:  # decided by an earlier row, or still in use
            assert response.status_code == 409, (path, response.text)
        if role == "viewer" or (role == "approver" and "inbox" not in path) or "credentials" in path:
            assert SECRET_WORD not in response.text, path
        elif method == "GET" and re.match("runs|inbox|outbox|events|invocations/({call}/|export/)?$", path):
            assert SECRET_WORD in response.text, path


def test_an_outsider_finds_nothing_and_nobody_gets_in(team, make_team, make_api, make_agent, closing):
    ids = vars(populate(team, make_agent(questioning), closing(ScriptedServer())))
    outsider, nobody = make_api(make_team()), make_api(team, token="dgt_wrong")
    for method, path, body, _ in TABLE:
        path = path.format(**ids)
        assert nobody.refused(401, method, path, body)["code"] == "unauthenticated"
        if (method == "PUT" and "callers" not in path) or (method, path) == ("POST", "events/"):
            continue  # that would make one of its own
        response = outsider.request(method, path, json=body)
        if path.count("/") > 1 and not re.search("export|openapi", path):
            assert response.status_code == 404, (method, path)
        assert not re.search(f"{SECRET_WORD}|{team.slug}|peer.*card|{ids['done']}.*state", response.text), path
        if path == "usage/":
            assert response.json()["results"][0]["calls"] == 0
            continue
        assert (
            response.status_code != 200 or path.endswith(("export/", "changes/")) or not response.json().get("results")
        )


def test_a_token_ends(team, make_api):
    expired = make_api(team, token=token_of(team, expires=0))
    assert expired.get("account/").headers["WWW-Authenticate"] == "Bearer"
    secret = token_of(team, "auditor", name="reports")
    api, token = make_api(team, token=secret), Token.objects.get(name="reports")
    assert api.ok("GET", "account/") == {
        "slug": team.slug,
        "name": "",
        "role": "auditor",
        "actor": f"token {token.hint} reports",
    }
    token.refresh_from_db()
    assert token.last_used_at and secret not in str(vars(token))
    tenants.revoke(team.owner, token)
    api.refused(401, "GET", "account/")
