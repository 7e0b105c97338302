"""Callers that are matched by claims, and the people behind them."""

import json
from itertools import cycle

import pytest

from audit import export, verification
from audit.models import Invocation
from hosted import snapshots
from hosted.models import Caller
from plumbing.errors import Invalid
from protocol.claims import Person
from protocol.types import Message
from tests.harness.mcp_caller import TASKS, McpCaller
from tests.harness.services import eventually
from tests.hosted.conftest import refusal, status
from workflows.engine import history
from workflows.engine.leases import Lease
from workflows.models import Run
from workflows.runs.actions import current_catalog
from workflows.runs.intake import RunOptions

STAFF = {"claims": {"groups": "support"}}
WHO = {"recipes": {"who": {"compute": {"caller": "{{ run.caller }}", "person": "{{ run.person }}"}}}}


@pytest.fixture
def person(issuer):
    def person(subject, agent="echo", **claims):
        return issuer.caller(agent, sub=subject, **{"groups": ["all", "support"]} | claims)

    return person


def output_of(task):
    return task["artifacts"][0]["parts"][0]["data"]


def test_two_people_of_one_caller_cannot_reach_each_others_tasks(shop, issuer, person):
    issuer.trust("confirm", callers={"staff": STAFF})
    ada = person("ada", "confirm")
    same_ids = {"messageId": "m1", "contextId": "c1"}
    task = ada.send("Hi", **same_ids)
    for other in (person("bob", "confirm", email="ada@example.com"), shop.client("confirm", "staff")):
        assert other.call("ListTasks", {"contextId": "c1"}).get("tasks", []) == []
        for method in ("GetTask", "CancelTask"):
            assert refusal(other, method, {"id": task["id"]}) == "TASK_NOT_FOUND"
        assert refusal(other, "SendMessage", {"message": other.message("yes", taskId=task["id"])}) == "TASK_NOT_FOUND"
        assert other.send("Hi", **same_ids)["id"] != task["id"]
    with_a_new_token = person("ada", "confirm", email="changed@example.com")
    assert output_of(with_a_new_token.send({"data": True}, taskId=task["id"])) == {"sure": True}


def test_nor_can_they_through_mcp(shop, issuer, person, monkeypatch):
    monkeypatch.setattr("hosted.mcp.replies.QUICK_SECONDS", 0)
    shop.apply({"workflows": {"gate": {"steps": [{"id": "review", "approval": {"message": "Go on?"}}]}}})
    issuer.trust("gate", callers={"staff": STAFF})
    url = f"{shop.url}/mcp/{shop.slug}/gate"
    ada, bob = (McpCaller(url, person(subject).key, capabilities=TASKS) for subject in ("ada", "bob"))
    task = {"taskId": ada.use("gate")["taskId"]}
    assert ada.call("tasks/get", task)["status"] == "working"
    assert bob.error("tasks/get", task)["code"] == -32602
    assert Invocation.objects.get(run_id=Run.objects.get().pk).person == "ada"


def test_nor_can_one_continue_the_others_chat(shop, issuer, person):
    shop.apply({"recipes": {"where": {"compute": "{{ run.person.subject }} {{ run.context }}"}}})
    issuer.trust("where", callers={"staff": STAFF})

    def reply_to(subject, *texts):
        messages = [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), texts)]
        caller = person(subject)
        url = f"{shop.url}/openai/{shop.slug}/where/chat/completions"
        reply = caller.http.post(url, json={"model": "any", "messages": messages}, headers=caller.headers)
        return reply.json()["choices"][0]["message"]["content"]

    first = reply_to("ada", "Hi")
    subject, context = reply_to("bob", "Hi", first, "More").split()
    assert (subject, context in first) == ("bob", False)
    assert reply_to("ada", "Hi", first, "More") == first


def test_the_same_subject_at_another_issuer_is_another_person(shop, issuer):
    namespaces = set()
    for url in (issuer.url, f"{issuer.url}/another"):
        issuer.trust(oidc={"issuer": url}, callers={"staff": STAFF})
        snapshot = snapshots.load(current_catalog(shop.account), "echo")
        namespaces.add(snapshot.principal_for({"sub": "ada", "groups": "support"}).namespace)
    assert len(namespaces) == 2


def test_resumed_runs_keep_two_peoples_conversations_apart(shop, issuer, person):
    """A resumed run has no namespace, so its conversation is found by its caller."""
    issuer.trust(callers={"staff": STAFF})
    for subject in ("ada", "bob"):
        person(subject).send(f"I am {subject}", contextId="c1")
    Run.objects.update(namespace=None)
    options = RunOptions(None, "", person=Person.of({"sub": "bob"}))
    lease = Lease(None, shop.account.pk, "echo", "working", 0, options, caller="staff", context_id="c1")
    turns = history.earlier_turns(lease, Message("user", []))
    assert {part.text for turn in turns for part in turn.parts} == {"I am bob"}


def test_each_person_has_their_own_limit(issuer, person):
    issuer.trust(callers={"staff": STAFF | {"rate_limit": "2/h"}})
    assert [status(person(subject)) for subject in ("ada", "ada", "ada", "bob")] == [200, 200, 429, 200]
    refused = Invocation.objects.get(status="rejected")
    assert (refused.caller, refused.person) == ("staff", "ada")


@pytest.mark.parametrize(
    ("wanted", "matching", "others"),
    [
        ({"g": "a"}, [{"g": "a"}, {"g": ["b", "a"]}], [{}, {"g": "ab"}, {"g": "A"}, {"g": "a b"}, {"g": {"a": 1}}]),
        ({"g": ["a", "b"], "t": "x"}, [{"g": "b", "t": "x"}], [{"g": "a"}, {"g": "c", "t": "x"}]),
        ({"on": True, "n": 1}, [{"on": True, "n": 1}], [{"on": 1, "n": 1}, {"on": True, "n": True}]),
        ({"realm.roles": "a"}, [{"realm": {"roles": ["a"]}}, {"realm.roles": "a"}], [{"realm": "a"}, {"realm": []}]),
        ({"scope": "read"}, [{"scope": "write read"}, {"scope": ["read"]}], [{"scope": "reader"}, {"scope": 1}]),
        (
            {"email": "a@x.test"},
            [{"email": "a@x.test", "email_verified": True}, {"email": "a@x.test", "xms_edov": True}],
            [{"email": "a@x.test", "email_verified": False}, {"email": "a@x.test"}],
        ),
    ],
)
def test_which_tokens_match(issuer, wanted, matching, others):
    issuer.trust(callers={"staff": {"claims": wanted}})
    assert [status(issuer.caller(sub="ada", **claims)) for claims in matching] == [200] * len(matching)
    assert [status(issuer.caller(sub="ada", **claims)) for claims in others] == [403] * len(others)


def test_several_matches_are_decided_by_subject_then_priority_or_else_refused(shop, issuer, person):
    shop.apply(WHO)
    everyone = {"claims": {"groups": "all"}}
    issuer.trust("who", callers={"everyone": everyone, "staff": STAFF, "named": {"subject": "bob"}})
    reply = person("ada", "who").post("ListTasks", {})
    assert (reply.status_code, "several callers: everyone, staff" in reply.text) == (403, True)
    for priority, chosen in [(1, "staff"), (-1, "everyone")]:
        issuer.trust("who", callers={"staff": STAFF | {"priority": priority}})
        assert output_of(person("ada", "who").send("Hi"))["caller"] == chosen
        assert output_of(person("bob", "who").send("Hi")) == {"caller": "named", "person": None}


def test_expressions_see_the_person_and_only_a_verified_address(shop, issuer, person):
    shop.apply(WHO)
    issuer.trust("who", callers={"staff": STAFF})
    for is_verified, email in [(True, "ada@example.com"), (False, None)]:
        caller = person("1", "who", email="ada@example.com", email_verified=is_verified, floor=3)
        seen = output_of(caller.send("Hi"))["person"]
        assert (seen["subject"], seen["name"], seen["email"]) == ("1", "ada@example.com (1)", email)
        assert (seen["claims"]["floor"], "exp" in seen["claims"]) == (3, False)
    with pytest.raises(Invalid, match="emial"):
        shop.apply({"recipes": {"typo": {"compute": "{{ run.person.emial }}"}}})


def test_awkward_claims_are_stored_or_refused(issuer, person):
    issuer.trust(callers={"staff": STAFF})
    assert status(person("a\0b", email=["x"], upn="nul\0", big=10**30)) == 200
    assert Run.objects.get().person == "nul\ufffd (a\ufffdb)"
    assert status(person("ada", deep=json.loads("[" * 40 + "]" * 40))) == 401
    assert status(person("ada", number=float("nan"))) == 401
    assert status(person("")) == 401


def test_the_trail_names_the_person_and_seals_the_name(shop, issuer, person, make_agent):
    steps = [{"id": "call", "agent": "peer", "text": "Hi"}]
    shop.apply({"agents": {"peer": {"card": make_agent().url}}, "workflows": {"relay": {"steps": steps}}})
    issuer.trust("relay", callers={"staff": STAFF})
    person("1", "relay", preferred_username="ada").send("Hi")
    shop.client("relay", "staff").send("Hi")
    eventually(lambda: verification.verify(shop.account).intact and not Invocation.objects.filter(sequence=None))
    lines = [json.loads(line) for line in export.lines(Invocation.objects.all(), "jsonl")]
    assert {(line["direction"], line["person"], line.get("digest_version")) for line in lines} == {
        ("inbound", "ada (1)", 2),
        ("outbound", "ada (1)", 2),
        ("inbound", "", None),
        ("outbound", "", None),
    }


def test_a_webhook_is_held_back_once_its_person_no_longer_matches(shop, issuer, person, make_server):
    shop.set(webhook_networks=["127.0.0.0/8"])
    receiver = make_server(lambda request: {})
    issuer.trust(callers={"staff": STAFF})
    ada = person("ada")
    configuration = {"taskPushNotificationConfig": {"url": receiver.url}}
    ada.call("SendMessage", {"message": ada.message("Hi"), "configuration": configuration})
    eventually(lambda: receiver.requests)

    issuer.trust(callers={"staff": {"claims": {"groups": "sales"}}})
    run = Run.objects.get()
    snapshot = snapshots.load(current_catalog(shop.account), "echo")
    assert not snapshot.is_open_to(run.namespace, Person(**run.options["person"]))


@pytest.mark.parametrize(
    "caller",
    [
        {"claims": {}},
        {"claims": {"groups": []}},
        {"claims": {"groups": ""}},
        {"claims": {"groups": None}},
        {"claims": {"groups": {"a": 1}}},
        STAFF | {"subject": "ada"},
        {"priority": 1},
    ],
)
def test_a_caller_whose_meaning_is_unclear_is_refused(issuer, caller):
    with pytest.raises(Invalid, match=r"^hosted\.echo\.callers\.staff\.(claims|priority)"):
        issuer.trust(callers={"staff": caller})
    assert not Caller.objects.filter(name="staff").exists()
