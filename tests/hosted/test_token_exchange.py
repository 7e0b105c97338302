"""Calling the next agent, a gateway's agent or an API as the person who asked."""

import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import jwt
import pytest
from django.core.exceptions import PermissionDenied

from audit.models import Invocation
from plumbing.errors import Invalid
from registry.models import Agent
from tests.harness.agents import task
from tests.harness.mcp_caller import McpCaller
from tests.harness.services import eventually
from tests.harness.tool_servers import ScriptedServer
from tests.hosted.conftest import answer, said, state
from workflows.models import CallerToken, Run
from workflows.runs import actions, inbox

CALLERS = {"staff": {"claims": {"groups": "sales"}}, "cleo": {"subject": "cleo"}}
CALL = {"id": "call", "agent": "crm", "text": "hi"}
HOLD = {"id": "hold", "approval": {"message": "Go on?"}}


@pytest.fixture
def exchange(make_server):
    """A token server that gives `SUBJECT-for-crm-N`. `forms` holds what it was sent."""

    def respond(request):
        form = dict(parse_qsl(request.body.decode()))
        server.forms.append(form)
        given = form.get("subject_token") or form.get("assertion")
        subject = jwt.decode(given, options={"verify_signature": False})["sub"] if given else "dragoman"
        return {"access_token": f"{subject}-for-crm-{len(server.forms)}", "expires_in": 3600}

    server = make_server(respond)
    server.forms = []
    server.credential = {"type": "token_exchange", "token_url": server.url, "client_id": "us", "secret": "s3cret"}
    return server


def expire_stored_token():
    """As if time had passed, which spares a test from waiting. A run reads its token again at its next signal."""
    CallerToken.objects.update(expires_at=1)


@pytest.fixture
def crm(make_agent):
    return make_agent()


@pytest.fixture
def publish(shop, issuer, exchange, crm):
    """Publishes a workflow as the hosted agent `desk`. With no steps, `desk` is a gateway to the CRM."""

    def publish(*steps, credential=None, **more):
        bundle = {
            "credentials": {"as-user": exchange.credential | (credential or {"audience": "crm"})},
            "agents": {"crm": {"card": crm.url, "credential": "as-user"}},
        }
        offer = {"agent": "crm"}
        if steps:
            bundle["workflows"] = {"desk": {"steps": list(steps)}}
            offer = {"skills": ["desk"]}
        oidc = {"issuer": issuer.url, "audience": "shop"}
        shop.apply(bundle | more | {"hosted": {"desk": offer | {"oidc": oidc, "callers": CALLERS}}})

    return publish


@pytest.fixture
def person(issuer):
    return lambda name, seconds=600: issuer.caller("desk", sub=name, groups=["sales"], exp=time.time() + seconds)


def names_seen(server):
    """Whose token each POST carried."""
    headers = [request.headers["Authorization"] for request in server.requests if request.method == "POST"]
    return [header.removeprefix("Bearer ").partition("-for-crm-")[0] for header in headers]


def reaches(caller, started, wanted):
    def look():
        found = caller.call("GetTask", {"id": started["id"]})
        return state(found) == wanted and found

    return eventually(look, what=wanted)


def approve(shop):
    [item] = shop.inbox()
    inbox.approve(shop.owner, item)


def ended(shop, started):
    return shop.finish(Run.objects.get(task_id=started["id"]))


@pytest.mark.parametrize("steps", [[CALL], []], ids=["workflow", "gateway"])
def test_two_people_each_reach_the_next_agent_under_their_own_name(shop, publish, person, crm, exchange, steps):
    publish(*steps)
    people = {name: person(name) for name in ("ann", "bob")}
    sent_as = {}
    respond = crm.respond

    def note(request):
        sent_as[request.json["params"]["message"]["messageId"]] = request.headers["Authorization"]
        text = request.headers["Authorization"].split()[1][:3]
        request.json["params"]["message"]["parts"] = [{"text": text}]
        return respond(request)

    crm.respond = lambda request: note(request) if request.method == "POST" else respond(request)
    order = ["ann", "bob"] * 4
    with ThreadPoolExecutor(4) as threads:
        tasks = list(threads.map(lambda name: people[name].send("hi"), order))
    assert [answer(each)[0]["text"] for each in tasks] == order
    assert len(set(sent_as.values())) == len(exchange.forms) == 2
    assert exchange.forms[0] | {"subject_token": ""} == {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": "",
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "audience": "crm",
    }
    received = "".join(f"{request.headers}{request.body}" for request in crm.requests)
    assert not any(caller.key in received for caller in people.values())
    eventually(lambda: not CallerToken.objects.exists())


def test_an_http_recipe_uses_entras_flow(publish, person, exchange, make_server, shop):
    api = make_server(lambda request: {})
    recipes = {"post": {"http": {"method": "POST", "base_url": api.url, "credential": "as-user"}}}
    credential = {"flow": "on_behalf_of", "scopes": ["api://crm/.default"]}
    publish({"id": "post", "recipe": "post", "input": {}}, credential=credential, recipes=recipes)
    ann = person("ann")
    assert (state(ann.send("hi")), names_seen(api)) == ("completed", ["ann"])
    assert exchange.forms == [
        {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "assertion": ann.key,
            "requested_token_use": "on_behalf_of",
            "scope": "api://crm/.default",
        }
    ]


def test_a_token_is_stored_only_for_a_run_that_can_need_it(shop, publish, person):
    publish(HOLD)
    ann = person("ann")
    ann.send("hi", wait=False)
    assert not CallerToken.objects.exists()
    publish(HOLD, CALL)
    started = ann.send("hi", wait=False)
    assert ann.key.split(".")[2] not in CallerToken.objects.get().token
    ann.call("CancelTask", {"id": started["id"]})
    ended(shop, started)
    assert not CallerToken.objects.exists()


def test_a_run_with_no_person_fails_and_calls_nobody(shop, publish, person, crm, exchange):
    publish(CALL)
    assert state(person("ann").send("hi")) == "completed"  # which leaves her token in the cache
    by_key = shop.client("desk", "robot").send("hi")
    by_member = shop.run("desk")
    assert ended(shop, by_key).error_code == by_member.error_code == "no_person"
    assert "as the person who asked" in by_member.error_message
    assert (names_seen(crm), len(exchange.forms)) == (["ann"], 1)


def test_a_refusal_concerns_one_person_and_one_run(shop, publish, person, crm, exchange):
    publish(CALL)
    respond = exchange.respond
    exchange.respond = lambda request: (400, {"error": "invalid_grant", "error_codes": [65001]})
    run = ended(shop, person("ann").send("hi"))
    assert (run.error_code, run.error_message[-30:]) == ("exchange_refused", " (invalid_grant, AADSTS65001).")
    exchange.respond = respond
    assert shop.finish(actions.resume_run(shop.owner, run)).error_code == "no_person"
    crm.script = lambda message: (403, b"Not for you")
    assert ended(shop, person("bob").send("hi")).error_code == "unauthorized"
    assert (Agent.objects.get(name="crm").healthy, names_seen(crm)) == (True, ["bob"])


def test_the_callers_own_token_is_not_sent_on_even_if_the_server_returns_it(shop, publish, person, crm, exchange):
    publish(CALL)
    ann = person("ann")
    exchange.respond = lambda request: {"access_token": ann.key}
    assert "never sent on" in ended(shop, ann.send("hi")).error_message
    assert crm.messages == []


def test_after_a_long_wait_the_caller_is_asked_once_for_a_fresh_token(shop, publish, person, crm, exchange):
    both = {"id": "both", "parallel": {name: [CALL | {"id": f"call_{name}"}] for name in ("a", "b")}}
    publish(HOLD, both)
    cleo = person("cleo")
    started = cleo.send("hi", wait=False)
    shop.inbox()
    expire_stored_token()
    approve(shop)
    assert "fresh token" in said(reaches(cleo, started, "auth-required"))
    assert crm.messages == []
    eventually(Run.objects.filter(task_id=started["id"], leased=False).exists)

    assert "error" in person("bob").post("SendMessage", {"message": cleo.message("go", taskId=started["id"])}).json()
    assert state(shop.client("desk", "cleo").send("A key will not do.", taskId=started["id"])) == "auth-required"
    assert state(cleo.send("go", taskId=started["id"])) == "completed"
    assert names_seen(crm) == ["cleo"] * 2
    assert [form["subject_token"] for form in exchange.forms] == [cleo.key]
    ended(shop, started)
    assert not CallerToken.objects.exists()
    assert not Invocation.objects.filter(ended_at=None).exists()


@pytest.mark.parametrize("steps", [[CALL], []], ids=["workflow", "gateway"])
@pytest.mark.parametrize("then", ["continue", "cancel"])
def test_a_token_that_expires_while_a_task_is_followed_sends_nothing_twice(shop, publish, person, crm, steps, then):
    publish(*steps)
    crm.script = lambda message: task("working")
    ann = person("ann")
    started = ann.send("hi", wait=False)
    eventually(lambda: crm.tasks)
    expire_stored_token()
    actions.signal_run(Run.objects.get(task_id=started["id"]))
    reaches(ann, started, "auth-required")
    [remote_id] = crm.tasks
    if then == "cancel":
        assert state(ann.call("CancelTask", {"id": started["id"]})) == "canceled"
        ended(shop, started)
        assert crm.canceled == [remote_id]
    else:
        crm.tasks[remote_id] = task("completed", {"text": "done"})
        assert answer(ann.send("go", taskId=started["id"])) == [{"text": "done"}]
    assert (len(crm.messages), set(names_seen(crm))) == (1, {"ann"})


def test_a_token_that_runs_out_during_a_timer_is_not_exchanged(publish, person, crm, exchange):
    publish({"id": "pause", "wait": "3s"}, CALL)
    started = person("ann", seconds=3).send("hi", wait=False)
    reaches(person("ann"), started, "auth-required")
    assert crm.messages == exchange.forms == []


@pytest.mark.parametrize("is_locked", [False, True], ids=["open list", "locked list"])
def test_an_mcp_server_is_called_as_each_person(publish, person, exchange, closing, is_locked):
    tools = closing(ScriptedServer())
    respond = tools.respond
    if is_locked:
        tools.respond = lambda request: respond(request) if request.headers["Authorization"] else (401, b"")
    step = {"id": "use", "mcp": "tools", "tool": "work", "input": {}}
    publish(step, mcp_servers={"tools": {"url": tools.url, "credential": "as-user"}})
    assert [form["grant_type"] for form in exchange.forms] == ["client_credentials"] * is_locked
    tools.requests.clear()
    assert [state(person(name).send("hi")) for name in ("ann", "bob")] == ["completed"] * 2
    assert names_seen(tools) == ["ann", "bob"]


def test_a_caller_over_mcp_or_chat_is_passed_on_too(shop, publish, person, crm):
    publish(CALL)
    assert not McpCaller(f"{shop.url}/mcp/{shop.slug}/desk", person("ann").key).use("desk").get("isError")
    bob = person("bob")
    chat = {"model": "desk", "messages": [{"role": "user", "content": "hi"}]}
    bob.http.post(f"{shop.url}/openai/{shop.slug}/desk/chat/completions", json=chat, headers=bob.headers)
    assert names_seen(crm) == ["ann", "bob"]


def test_an_answer_to_any_question_renews_the_token(publish, person, exchange):
    publish({"id": "ask", "ask": {"message": "Sure?"}}, CALL)
    asked = person("ann").send("hi")
    later = person("ann", seconds=900)
    assert state(later.send("yes", taskId=asked["id"])) == "completed"
    assert [form["subject_token"] for form in exchange.forms] == [later.key]


def test_a_call_as_a_person_cannot_fall_back_to_the_accounts_identity(shop, publish, crm):
    publish(CALL)
    agents = {"crm": {"card": crm.url, "credential": "as-user", "fallback": "spare"}, "spare": {"card": crm.url}}
    with pytest.raises(Invalid, match="its fallback spare must use a token_exchange too"):
        shop.apply({"agents": agents})


def test_only_an_owner_chooses_the_server_that_gets_callers_tokens(shop, exchange):
    editor = shop.actor("editor")
    with pytest.raises(PermissionDenied):
        shop.apply({"credentials": {"as-user": exchange.credential}}, editor)
    shop.apply({"credentials": {"as-user": exchange.credential}})
    shop.apply({"credentials": {"as-user": exchange.credential | {"secret": "renewed"}}}, editor)
    with pytest.raises(PermissionDenied):
        shop.apply({"credentials": {"as-user": exchange.credential | {"token_url": "https://mine.test"}}}, editor)
    wider = exchange.credential | {"scopes": "api://payroll/.default", "secret": None}
    with pytest.raises(Invalid, match="Changing scopes needs the secret"):
        shop.apply({"credentials": {"as-user": wider}}, editor)


def test_a_locked_card_is_read_as_the_client_and_that_token_serves_no_run(shop, publish, person, crm, exchange):
    respond = crm.respond
    crm.respond = lambda request: respond(request) if request.headers["Authorization"] else (401, b"")
    publish(CALL)
    assert exchange.forms == [{"grant_type": "client_credentials", "audience": "crm"}]
    assert shop.run("desk").error_code == "no_person"
    assert (state(person("ann").send("hi")), names_seen(crm)) == ("completed", ["ann"])
