"""What 0.1.0 stored still opens, and its runs go on. The product is driven only by its commands and over HTTP."""

import base64
import json
import sqlite3
from contextlib import closing

import psycopg
import yaml

from tests.dragoman.server.support import signed_in, state
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.harness.stack import Stack
from tests.upgrade.clients import MEMBER, Management, desk
from tests.upgrade.peer import ACCESS_TOKEN
from tests.upgrade.restore import DATA

POSTGRES_SCHEMA = """
    SELECT table_name::text, concat_ws(' ', column_name, data_type, character_maximum_length, is_nullable,
        column_default, is_identity) FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT tablename::text, indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION SELECT conrelid::regclass::text, conname || pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'public'::regnamespace
"""


def schema_of(stack):
    if stack.kind == "embedded":
        with closing(sqlite3.connect(stack.sqlite_file)) as database:
            return set(database.execute("SELECT name, sql FROM sqlite_master"))
    with psycopg.connect(stack.env["DATABASE_URL"]) as database:
        return set(database.execute(POSTGRES_SCHEMA))


def first_part(task):
    assert state(task) == "completed", task
    return task["artifacts"][0]["parts"][0]


def earlier_message_id(facts, text):
    [message] = [message for message in facts["peer"]["messages"] if message["parts"][0].get("text") == text]
    return message["messageId"]


def test_the_tables_are_those_of_a_new_installation(upgraded):
    with Stack(upgraded.kind) as new:
        if new.kind == "production":  # A stack's tables come from a dump, which respells an index's condition.
            new.env["DATABASE_URL"] = new.postgres.new_database()
            new.run("migrate")
        assert schema_of(upgraded) == schema_of(new)


# Runs that were waiting


def test_an_approval_in_a_loop_is_decided(api, facts, peer):
    run = facts["runs"]["approval"]
    item = api.inbox_item(run)
    assert (item["step"], item["message"]) == ("each/1/review", "Pay 2400?")
    api.call("POST", f"inbox/{item['id']}/approve/", {})
    assert api.output(run) == {"first": "earlier approval", "totals": [12, 2400]}
    assert peer.messages_saying("earlier approval") == []


def test_an_approval_that_lapsed_meanwhile_expires(api, facts):
    assert api.ended(facts["runs"]["lapsing"])["error_code"] == "expired"


def test_a_caller_answers_and_the_run_keeps_its_versions_and_its_webhook(shop, facts, peer):
    task = shop.send({"data": {"net": 40}}, taskId=facts["tasks"]["caller-question"]["task"]["id"])
    assert first_part(task)["data"] == {"total": 48}
    assert peer.messages_saying("earlier caller-question") == []
    eventually(lambda: any(b"TASK_STATE_COMPLETED" in each.body for each in peer.requests_to("/webhook/waiting")))


def test_a_caller_answers_a_remote_agents_question(shop, facts, peer):
    task = shop.send("red", taskId=facts["tasks"]["relayed-question"]["task"]["id"])
    assert first_part(task)["text"] == "painted red"
    [answer] = peer.messages_saying("red")
    assert answer["taskId"] in facts["peer"]["tasks"]
    assert peer.messages_saying("ask the caller") == []


def test_a_member_answers_a_remote_agents_question(api, facts, peer):
    run = facts["runs"]["inbox-question"]
    item = api.inbox_item(run)
    assert item["message"] == "Which colour?"
    api.call("POST", f"inbox/{item['id']}/answer/", {"answer": "blue"})
    assert api.output(run) == "painted blue"
    [answer] = peer.messages_saying("blue")
    assert answer["taskId"] in facts["peer"]["tasks"]
    assert peer.messages_saying("ask the inbox") == []


def test_a_timer_that_is_due_fires(api, facts):
    assert api.output(facts["runs"]["timer"]) == {"earlier": "timer"}


def test_a_timer_that_is_not_due_goes_on_waiting_and_can_be_canceled(api, facts):
    run = facts["runs"]["long-timer"]
    api.call("POST", f"inbox/{api.inbox_item(run)['id']}/approve/", {})
    eventually(lambda: api.steps(run)["both/person/review"] == "completed")
    assert api.steps(run)["both/clock/pause"] == "waiting"
    api.call("POST", f"runs/{run}/cancel/")
    eventually(lambda: api.steps(run)["both/clock/pause"] == "canceled")


def test_a_retry_that_was_backing_off_is_made(api, facts, peer):
    assert api.output(facts["runs"]["retry"]) == "fail and retry"
    assert len(peer.messages_saying("fail and retry")) == 1


def test_a_remote_task_is_followed_to_its_end(api, facts, peer):
    assert api.output(facts["runs"]["remote-task"]) == "at last"
    assert peer.messages_saying("slow report") == []


def test_a_models_tool_loop_goes_on(api, facts, peer):
    assert api.output(facts["runs"]["tool-loop"]) == "Go. / at last"
    assert peer.messages_saying("slow tool") == []


def test_a_send_that_was_cut_off_is_not_repeated(api, facts, peer):
    assert api.ended(facts["runs"]["cut-off"])["error_code"] == "unknown_outcome"
    assert peer.messages_saying("hold the payment") == []


# Runs that had ended


def test_a_failed_run_is_resumed(api, facts, peer):
    resumed = api.call("POST", f"runs/{facts['runs']['failed']}/resume/")
    assert api.output(resumed["id"]) == ["earlier failed", "fail and resume"]
    assert peer.messages_saying("earlier failed") == []


def test_resuming_after_an_unknown_outcome_sends_the_same_message_id(api, facts, peer):
    run = facts["runs"]["unknown-outcome"]
    assert api.ended(run)["error_code"] == "unknown_outcome"
    assert peer.messages_saying("drop the payment") == []
    assert api.output(api.call("POST", f"runs/{run}/resume/")["id"]) == "drop the payment"
    [repeated] = peer.messages_saying("drop the payment")
    assert repeated["messageId"] == earlier_message_id(facts, "drop the payment")
    assert peer.messages_saying("earlier unknown-outcome") == []


def test_a_mended_mapping_uses_the_stored_response(api, facts, peer):
    recipe = api.call("GET", "recipes/order/")["definition"]
    api.call("PUT", "recipes/order/", recipe | {"output": "{{ response.body.number + 1 }}"})
    try:
        resumed = api.call("POST", f"runs/{facts['runs']['unmapped']}/resume/")
    finally:  # another test compares the configuration with its export
        api.call("PUT", "recipes/order/", recipe)
    assert api.output(resumed["id"]) == 8
    assert peer.requests_to("/service/orders") == []


def test_a_completed_task_is_found_by_its_id_and_by_its_message(shop, facts):
    stored = facts["tasks"]["completed"]
    fetched = shop.call("GetTask", {"id": stored["task"]["id"]})
    repeated = shop.call("SendMessage", {"message": stored["message"]})["task"]
    assert repeated["id"] == stored["task"]["id"]
    assert first_part(fetched)["data"] == first_part(repeated)["data"] == {"total": 48}


def test_a_conversation_keeps_its_earlier_turns(shop, facts):
    task = shop.send("Who am I?", contextId=facts["tasks"]["chat"]["task"]["contextId"], metadata={"skillId": "chat"})
    assert first_part(task)["text"] == "My name is Ada. / My name is Ada. / Who am I?"


def test_a_webhook_gets_the_events_that_it_had_missed(upgraded, peer):
    eventually(lambda: any(b"TASK_STATE_COMPLETED" in each.body for each in peer.requests_to("/webhook/behind")))
    requests = peer.requests_to("/webhook/behind")
    artifacts = [each.json["artifactUpdate"]["artifact"] for each in requests if "artifactUpdate" in each.json]
    assert [artifact["parts"][0]["data"] for artifact in artifacts] == [{"total": 48}]
    assert {request.headers["X-A2A-Notification-Token"] for request in requests} == {"sesame"}


# Secrets


def test_credentials_are_sent(api, peer):
    def headers_sent_by(recipe):
        api.output(api.start(recipe))
        return peer.requests_to("/service/headers")[-1].headers

    def basic(login):
        return f"Basic {base64.b64encode(login).decode()}"

    assert headers_sent_by("with-header")["X-Shop-Key"] == "header-secret"
    assert headers_sent_by("with-login")["Authorization"] == basic(b"ada:basic-secret")
    assert headers_sent_by("with-client")["Authorization"] == f"Bearer {ACCESS_TOKEN}"
    assert peer.requests_to("/token")[0].headers["Authorization"] == basic(b"dragoman:client-secret")
    assert api.output(api.call("POST", "agents/peer/call/", {"text": "hello"})["id"]) == "hello"
    [call] = [request for request in peer.requests if b'"hello"' in request.body]
    assert call.headers["Authorization"] == "Bearer agent-secret"


def test_keys_and_tokens_open_what_they_opened(upgraded, facts):
    message = Rpc.message({"data": {"net": 40}}, metadata={"skillId": "vat"})
    replies = {
        name: desk(upgraded, key).post("SendMessage", {"message": message}) for name, key in facts["keys"].items()
    }
    statuses = {name: reply.status_code for name, reply in replies.items()}
    assert statuses == {"shop": 200, "default": 200, "expired": 401, "revoked": 401}
    assert first_part(replies["default"].json()["result"]["task"])["data"] == {"total": 50}

    accounts = {name: Management(upgraded, token).attempt("GET", "account/") for name, token in facts["tokens"].items()}
    assert [accounts[role].json()["role"] for role in ("owner", "viewer")] == ["owner", "viewer"]
    assert accounts["revoked"].status_code == 401


def test_a_member_is_still_signed_in_and_can_sign_in_again(upgraded, facts):
    page = Rpc.http.get(f"{upgraded.url}/admin/", headers=facts["cookies"])
    assert MEMBER in page.text
    assert MEMBER in signed_in(upgraded.url, MEMBER, facts["password"])[1].text


def test_cards_are_signed_with_the_same_key(shop, facts):
    assert Rpc.http.get(f"{shop.url}/.well-known/jwks.json").json() == facts["signing_keys"]


# The audit trail and the exports


def test_the_sealed_trail_grows_and_leads_through_its_earlier_head(upgraded, api, facts):
    api.output(facts["runs"]["remote-task"])  # its record was open at the upgrade
    head = facts["verdict"].split()[-1]
    verdict = upgraded.run("audit", "verify", "--account", "acme", "--head", head)
    assert "The chain is intact" in verdict
    assert head not in verdict

    exported = upgraded.run("audit", "export", "--account", "acme")
    key = DATA / upgraded.kind / "audit-key.json"
    offline = upgraded.run("audit", "verify", "--file", "-", "--key", key, "--head", head, stdin=exported)
    assert "The chain is intact" in offline


def test_an_earlier_audit_export_is_verified(upgraded, facts):
    folder = DATA / upgraded.kind
    verdict = upgraded.run("audit", "verify", "--file", folder / "audit.jsonl", "--key", folder / "audit-key.json")
    assert "The chain is intact" in verdict
    assert verdict.split()[-1] == facts["verdict"].split()[-1]


def test_the_exchange_of_a_failed_call_is_opened(api, facts):
    [call] = api.call("GET", f"invocations/?run={facts['runs']['failed']}&status=failed")["results"]
    exchange = api.call("GET", f"invocations/{call['id']}/exchange/")
    assert "fail and resume" in exchange["request"]
    assert "Out of paper." in exchange["response"]


def test_an_exported_bundle_describes_the_account_and_applies_to_a_new_one(upgraded, api, peer):
    exported = (DATA / upgraded.kind / "export.yaml").read_text()
    assert api.call("GET", "bundle/") == yaml.safe_load(exported)

    secrets = dict.fromkeys(("AGENT_KEY_SECRET", "LOGIN_SECRET", "CLIENT_SECRET"), "another-secret")
    upgraded.run("account", "create", "copy", "--allow-network", "127.0.0.1/32")
    upgraded.run("apply", "-", "--account", "copy", stdin=exported, **peer.variables | secrets)
    assert json.loads(upgraded.run("run", "vat", "--account", "copy", "--input", '{"net": 40}')) == {"total": 50}
