"""What each kind of subject stands for, and that nothing of it is left."""

import base64
import json

import pytest
from django.core.exceptions import PermissionDenied

from accounts.models import Member
from audit import seal
from audit.models import Change, EdgeTally, Invocation, SpendTally, UsageTally
from dragoman import tenants
from dragoman.erasure import actions, selection
from dragoman.erasure.subjects import Subject
from hosted.models import PushAttempt
from plumbing.errors import Invalid
from protocol.types import Artifact, ArtifactUpdate, Message, Part
from registry.models import Agent, HealthCheck
from tests.dragoman.erasure.conftest import erase, erased_runs, faults, wait_until_idle
from tests.dragoman.erasure.dumps import ADDRESS, columns_holding
from tests.harness.api import Api
from tests.harness.large import noise
from tests.harness.services import eventually
from workflows import definitions
from workflows.models import Definition, Event, ExternalEvent, Run, Version
from workflows.runs import actions as run_actions
from workflows.runs import external_events, inbox, payload_storage, retention
from workflows.runs.events import Entry
from workflows.runs.payloads import Payloads
from workflows.runs.starting import Origin

OTHER = "charles.babbage@example.org"


def file_of(content):
    return {"raw": base64.b64encode(content).decode(), "filename": "notes.txt", "mediaType": "text/plain"}


def test_a_text_is_erased_from_every_table_and_the_rest_is_untouched(shop, make_team, make_agent, receiver):
    peer = make_agent()
    steps = [
        {"id": "call", "agent": "peer", "text": "{{ input }}"},
        {"id": "tell", "notify": {"channel": "ops", "message": "{{ input }}"}},
        {"id": "review", "approval": {"message": "{{ input }}"}},
        {"id": "paid", "event": {"name": "paid", "key": "{{ input }}"}},
    ]
    shop.apply(
        {
            "credentials": {"hook": {"type": "signing_secret", "secret": "s" * 32}},
            "agents": {"peer": {"card": peer.url}},
            "channels": {"ops": {"type": "webhook", "url": receiver.url, "credential": "hook"}},
            "workflows": {"ticket": {"steps": steps}},
            "hosted": {"ticket": {"skills": ["ticket"]}},
        }
    )
    caller = shop.client("ticket")
    task = caller.send(ADDRESS, wait=False, messageId=f"from {ADDRESS}", contextId=ADDRESS)
    caller.call("CreateTaskPushNotificationConfig", {"taskId": task["id"], "url": f"{receiver.url}/?to={ADDRESS}"})
    inbox.approve(shop.owner, shop.inbox()[0], f"Spoke to {ADDRESS}")
    eventually(external_events.open_waits().exists)
    eventually(PushAttempt.objects.exists)
    shop.client("failing").send(ADDRESS + " " * 20_000)
    caller.post("SendMessage", {"message": caller.message(ADDRESS, metadata={"skillId": "unknown"})})
    external_events.send_as_member(shop.owner, "other", ADDRESS, {"by": ADDRESS}, Origin())
    Agent.objects.update(rest_reason=f"No {ADDRESS}", last_error="Down")
    HealthCheck.objects.create(account=shop.account, agent=Agent.objects.get(), latency_ms=1, error=ADDRESS)
    kept = shop.client("failing").send(OTHER)
    neighbour = make_team()
    neighbour.apply({"recipes": {"echo": {"compute": "{{ input }}"}}})
    neighbour.run("echo", ADDRESS)
    wait_until_idle()

    before = columns_holding(shop)
    tables = (
        "Run Event Step Payload InboxItem EventWait ExternalEvent Invocation OutboxMessage Webhook Agent HealthCheck"
    )
    assert {column.partition(".")[0] for column in before} == set(tables.split())
    assert {"Invocation.request", "Invocation.message_id", "InboxItem.comment", "Webhook.config"} <= before
    of_others = columns_holding(shop, OTHER)

    preview = erase(shop, containing=ADDRESS.upper(), dry_run=True)
    assert columns_holding(shop) == before
    assert not Change.objects.filter(action="erased").exists()
    assert preview.unfinished_runs == 1
    assert len(preview.runs) == preview.counts["runs"] == 2

    report = erase(shop, containing=ADDRESS.upper())
    assert not report.pending and not report.stays
    assert columns_holding(shop) == set()
    assert columns_holding(shop, OTHER) == of_others
    assert kept["id"] not in erased_runs()
    assert Agent.objects.values_list("rest_reason", "last_error").get() == ("[erased]", "Down")
    assert columns_holding(neighbour)
    assert faults(shop) == []
    logged = Change.objects.get(action="erased")
    assert (logged.pk, logged.actor, logged.name) == (report.change, shop.owner.name, "text")
    assert logged.after == report.counts | {"unfinished_runs": 1, "forced": False}
    assert erase(shop, containing=ADDRESS).counts == {}
    assert Change.objects.filter(action="erased").count() == 1


def test_a_text_is_found_however_a_message_holds_it(shop, monkeypatch):
    monkeypatch.setattr(selection, "PAGE", 3)
    shop.set(keep_exchanges="never")
    caller = shop.client("ignore")
    filler = "x " * 400  # The preview ends before the address.
    note = f"{filler}{ADDRESS}"
    sent = {
        "a key": caller.send({"data": {"filler": filler, ADDRESS: 1}}),
        "JSON in a text": caller.send(json.dumps(note).replace("@", "\\u0040")),
        "metadata": caller.send("Hi", metadata={"chat_history": [{"role": "user", "text": ADDRESS}]}),
        "a small file": caller.send(file_of(note.encode())),
        "a file in UTF-16": caller.send(file_of(note.encode("utf-16"))),
        "a large file": caller.send(file_of(base64.b64decode(noise(50_000)) + ADDRESS.encode())),
        "a large list": caller.send({"data": [*range(9000), ADDRESS.title()]}),
        "a link": caller.send({"url": f"https://example.com/?to={ADDRESS.replace('@', '%40')}"}),
    }
    caller.send(f"{filler}{OTHER}", file_of(base64.b64decode(noise(50_000))))
    erase(shop, containing=ADDRESS)
    assert {way for way, task in sent.items() if task["id"] not in erased_runs()} == set()
    assert len(erased_runs()) == len(sent)
    assert columns_holding(shop) == set()


def test_a_text_is_found_across_the_chunks_of_a_stream(shop, make_server):
    run = shop.run("ignore")
    for number, chunk in enumerate([ADDRESS[:9], ADDRESS[9:]], 100):
        entry = Entry(artifact=ArtifactUpdate(Artifact("a", [Part(text=chunk)]), append=True))
        entries = json.loads(Payloads(run.account_id, run.pk).pack([entry]))
        Event.objects.create(account=shop.account, run=run, number=number, is_artifact=True, entries=entries)
    Run.objects.update(last_event=101)

    deltas = [{"choices": [{"delta": {"content": chunk}}]} for chunk in (ADDRESS[:9], ADDRESS[9:])]
    stream = "".join(f"data: {json.dumps(delta)}\n\n" for delta in deltas).encode()
    model = make_server(lambda request: (200, stream, {"Content-Type": "text/event-stream"}))
    shop.apply(
        {
            "models": {"default": {"base_url": model.url, "model": "small"}},
            "recipes": {"ask": {"prompt": {"user": "Hi"}}},
            "workflows": {"cut": {"steps": [{"id": "ask", "recipe": "ask"}], "output": "done"}},
        }
    )
    cut_short = shop.run("cut")
    assert columns_holding(shop) == set()
    erase(shop, containing=ADDRESS)
    assert erased_runs() == {str(run.pk), str(cut_short.pk)}


def test_a_run_goes_with_its_resumptions_its_refused_repeats_and_its_event(shop):
    caller = shop.client("failing")
    task = caller.send(ADDRESS, messageId="m1")
    caller.post("SendMessage", {"message": caller.message(f"Again, {ADDRESS}", messageId="m1")})
    resumed = shop.finish(run_actions.resume_run(shop.owner, shop.finish(Run(pk=task["id"]))))
    last = shop.finish(run_actions.resume_run(shop.owner, resumed))
    caller.send(OTHER, contextId=task["contextId"])
    erase(shop, run=str(resumed.pk))
    assert erased_runs() == {task["id"], str(resumed.pk), str(last.pk)}
    assert columns_holding(shop) == set()

    external_events.send_as_member(shop.owner, "paid", "A-1", {"by": ADDRESS}, Origin())
    paid = shop.run("paying", "A-1")
    eventually(lambda: not ExternalEvent.objects.exists())
    erase(shop, run=str(paid.pk))
    assert columns_holding(shop) == set()
    assert faults(shop) == []


def test_a_conversation_is_one_callers(shop):
    acme = shop.client("echo", "acme")
    turns = {acme.send(ADDRESS, contextId="c1")["id"] for _ in range(2)}
    acme.send(OTHER, contextId="c2")
    shop.client("echo", "zeta").send(OTHER, contextId="c1")
    with pytest.raises(Invalid, match="Name the caller or the person too: echo/acme, echo/zeta"):
        erase(shop, context="c1")
    erase(shop, context="c1", caller="acme")
    assert erased_runs() == turns
    assert columns_holding(shop) == set()


def test_a_caller_loses_its_runs_its_refusals_and_its_addresses_but_not_its_name(shop):
    acme = shop.client("echo", "acme")
    task = acme.send(ADDRESS)
    acme.post("SendMessage", {"message": acme.message(ADDRESS, taskId="unknown")})
    elsewhere = shop.client("ignore", "acme").send(OTHER)
    shop.client("echo", "zeta").send(OTHER)
    erase(shop, caller="echo/acme")
    assert erased_runs() == {task["id"]}
    assert columns_holding(shop) == set()
    erase(shop, caller="acme")
    assert erased_runs() == {task["id"], elsewhere["id"]}
    sources = Invocation.objects.values_list("caller", "source_ip")
    assert sorted(sources) == [("acme", "")] * 3 + [("zeta", "127.0.0.1")]
    assert erase(shop, caller="acme").counts == {}
    assert faults(shop) == []


@pytest.mark.parametrize("subject", [{"person": ADDRESS.upper()}, {"person": "u1"}, {"containing": ADDRESS}])
def test_a_person_is_erased_even_from_calls_whose_run_has_been_purged(shop, issuer, subject):
    issuer.trust(callers={"staff": {"claims": {"groups": "support"}}})
    ada = issuer.caller(sub="u1", email=ADDRESS, groups=["support"])
    old = shop.finish(Run(pk=ada.send("Hi")["id"]))
    retention.delete_runs(shop.account, old.ended_at.replace(year=3000))
    task = ada.send("Hi")
    issuer.caller(sub="u11", email=f"x.{OTHER}", groups=["support"]).send("Hi")
    assert {"Run.options", "Run.person", "Invocation.person"} <= columns_holding(shop)
    erase(shop, **subject)
    assert erased_runs() == {task["id"]}
    assert columns_holding(shop) == set()
    assert Invocation.objects.exclude(source_ip="").get().person == f"x.{OTHER} (u11)"
    assert faults(shop) == []


def test_a_name_leaves_the_sums_of_usage_with_the_last_call_that_has_it(shop, issuer, make_agent):
    relay = {"steps": [{"id": "call", "agent": "peer", "text": "Hi"}]}
    shop.apply({"agents": {"peer": {"card": make_agent().url, "price": {"call": 1}}}, "workflows": {"relay": relay}})
    issuer.trust("relay", callers={"support-staff": {"claims": {"groups": "support"}}})
    ada = issuer.caller("relay", sub="u1", email=ADDRESS, groups=["support"])
    first = ada.send("Hi")
    ada.send("Hi")
    issuer.caller("relay", sub="u2", email=OTHER, groups=["support"]).send("Hi")
    by_person = UsageTally.objects.filter(grain="person").values_list("person", "calls")

    erase(shop, run=first["id"])
    assert "UsageTally.person" in columns_holding(shop)
    erase(shop, person="u1")
    seal.seal(shop.account)
    assert dict(by_person) == {"[erased]": 2, f"{OTHER} (u2)": 1}
    assert columns_holding(shop) == set()

    erase(shop, containing="support-staff")
    assert list(by_person.values_list("person", "caller", "calls")) == [("[erased]", "[erased]", 3)]
    assert SpendTally.objects.get(caller="support-staff").cost_nanos == 3 * 10**9
    assert faults(shop) == []


def test_a_members_name_leaves_the_calls_and_the_map_but_stays_in_the_change_log(shop):
    for role in ("owner", "editor"):
        run_actions.start_run(shop.actor(role), "ignore", Message("user", [Part(text="Hi")]), origin=Origin())
    eventually(lambda: Invocation.objects.filter(status="completed").count() == 2)
    tenants.set_member(shop.operator, tenants.get_or_create_user(shop.actor("editor").name), "editor")
    seal.seal(shop.account)
    domain = f"@{shop.slug}.example"
    report = erase(shop, containing=domain)
    assert "The text stays in the change log, under the kind member (1 record)." in report.stays
    assert {column.partition(".")[0] for column in columns_holding(shop, domain)} == {"Change", "Version"}
    assert Member.objects.count() == 1
    assert list(EdgeTally.objects.values_list("source", "calls")) == [("[erased]", 2)] * 2
    assert faults(shop) == []


def test_tests_that_were_saved_from_a_run_go_from_drafts_versions_and_the_change_log(shop):
    run = shop.run("ignore", "Hi")
    tests = [{"name": f"like run {run.pk.hex[:8]}", "input": "Ada", "expect": "Ada"}, {"input": 1, "expect": 1}]
    tests.append({"name": "renamed", "input": ADDRESS, "expect": ADDRESS})
    workflow = {"steps": [{"id": "copy", "set": "{{ input }}"}], "tests": tests}
    shop.apply({"workflows": {"copy": workflow}})
    definitions.save_draft(shop.owner, "copy", "workflow", workflow | {"description": OTHER}, 1)

    assert erase(shop, containing=ADDRESS).counts == {"copies_of_tests": 4}
    assert columns_holding(shop) == set()
    erase(shop, run=str(run.pk))
    stored = Definition.objects.get(name="copy")
    copies = [stored.definition, stored.draft, Version.objects.get(name="copy").definition]
    copies += [change.after for change in Change.objects.filter(name="copy")]
    assert [copy["tests"] for copy in copies] == [tests[1:2]] * 5
    assert len(run_actions.current_catalog(shop.account).runnable("copy").spec.tests) == 1
    assert faults(shop) == []

    report = erase(shop, containing=OTHER)
    assert not report.counts
    assert "The text stays in the workflow copy, outside its tests (1 record)." in report.stays


def test_a_search_does_not_reveal_secrets(shop, receiver):
    caller = shop.client("echo")
    push = {"url": receiver.url, "token": "a-secret-token"}
    caller.call("SendMessage", {"message": caller.message("Hi"), "configuration": {"taskPushNotificationConfig": push}})
    shop.apply({"models": {"default": {"base_url": {"env": "URL", "value": f"{receiver.url}/a-secret"}, "model": "m"}}})
    assert {"Webhook.config", "Invocation.request"} <= columns_holding(shop, "a-secret")
    report = erase(shop, containing="a-secret", dry_run=True)
    assert not report.counts and not report.stays


def test_orphaned_payloads_are_erased_and_damaged_values_are_reported(shop):
    orphan = Payloads(shop.account.pk, Run().pk)
    orphan.pack(ADDRESS + " " * 20_000)
    shop.client("ignore").send("Hi")
    payload_storage.write(shop.account.pk, Run.objects.get().pk, "0" * 64, b"damaged")
    report = erase(shop, containing=ADDRESS)
    assert report.counts == {"payloads": 1}
    assert report.stays == ["Stored values that are damaged or lack their key, and were not searched: 1."]
    assert columns_holding(shop) == set()


@pytest.mark.parametrize(
    ("subject", "problem"),
    [
        ({}, "Name what to erase"),
        ({"caller": " "}, "caller: It is empty"),
        ({"context": "", "caller": "default"}, "context: It is empty"),
        ({"containing": " ab "}, "containing: It is too short"),
        ({"containing": "x" * 501}, "containing: It is longer"),
        ({"containing": "half \ud800"}, "containing: It holds a NUL"),
        ({"containing": ADDRESS, "caller": "acme"}, "Only a context, a caller and a person can be combined"),
        ({"run": "12345678"}, "run: Give the run's whole id"),
    ],
)
def test_a_bad_subject_is_refused(team, closing, subject, problem):
    response = closing(Api(team)).post("erasures/", content=json.dumps(subject))
    assert response.status_code == 400
    assert problem in response.json()["error"]["message"]


def test_only_an_owner_erases_and_only_in_the_own_account(shop, make_team):
    task = shop.client("echo").send(ADDRESS, contextId="c1")
    for role in ("editor", "auditor"):
        with pytest.raises(PermissionDenied):
            actions.erase(shop.actor(role), Subject(run=task["id"]), dry_run=True)
    outsider = make_team()
    with pytest.raises(Invalid, match="This account has no run"):
        erase(outsider, run=task["id"])
    for subject in ({"context": "c1"}, {"caller": "default"}, {"containing": ADDRESS}):
        assert erase(outsider, **subject).counts == {}
