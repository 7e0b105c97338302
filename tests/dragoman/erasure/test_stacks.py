"""Erasing through the command, in real processes, and looking everywhere afterwards."""

import base64
import json

import pytest
import redis
from joserfc.jwk import ECKey

from audit.offline import verify_export
from tests.dragoman.erasure.dumps import ADDRESS, columns_in_dump, holds
from tests.dragoman.server.support import desk, publish, state
from tests.harness.large import noise
from tests.harness.object_store import BUCKET, Store
from tests.harness.services import eventually
from tests.harness.stack import Stack
from tests.upgrade.peer import Peer
from tests.upgrade.restore import DATA, read_facts, restore

KINDS = ["embedded", "production"]
DO_NOT_WAIT = ["shell", "--command", "from dragoman.erasure import actions; actions.WAIT_SECONDS = 0"]


def bundle_with(peer):
    steps = [
        {"id": "call", "agent": "peer", "text": "{{ message.text }}", "files": "{{ message.files }}"},
        {"id": "crash", "recipe": "crash", "input": {"text": "{{ message.text }}"}, "on_error": "skip"},
        {"id": "review", "approval": {"message": "{{ message.text }}"}},
    ]
    return {
        "agents": {"peer": {"card": peer.url}},
        "recipes": {"crash": {"python": "crash"}},
        "workflows": {"ticket": {"steps": steps}},
    }


def objects_holding(store):
    def content_of(name):
        return store.server.client.get_object(Bucket=BUCKET, Key=f"{store.prefix}/{name}")["Body"].read()

    return [name for name in store.names() if holds(content_of(name), ADDRESS)]


@pytest.mark.parametrize("kind", KINDS)
def test_an_erased_address_is_found_nowhere(kind, make_agent, closing):
    store = closing(Store())
    with Stack(kind, LOG_LEVEL="INFO", **store.env) as stack:
        key = publish(stack, bundle_with(make_agent()))
        caller = desk(stack.start().url, key)
        scan = base64.b64encode(base64.b64decode(noise(300_000)) + ADDRESS.encode()).decode()
        task = caller.send(f"I am {ADDRESS}", {"raw": scan}, wait=False, metadata={"skillId": "ticket"})
        assert state(caller.send({"data": {"text": ADDRESS}}, metadata={"skillId": "crash"})) == "failed"
        caller.post("SendMessage", {"message": caller.message(ADDRESS, taskId="unknown")})
        eventually(lambda: "approval" in json.dumps(caller.call("GetTask", {"id": task["id"]})["status"]))
        assert {"audit_invocation.request", "workflows_step.input", "workflows_run.error_message"} <= columns_in_dump(
            stack
        )
        assert objects_holding(store)

        erase = ["erase", "--account", "acme", "--containing", "-"]
        printed = stack.run_all(erase, ["audit", "verify", "--account", "acme"], stdin=f"{ADDRESS}\n")
        assert "       2  runs" in printed and "The chain is intact." in printed and "Erased: 4," in printed
        assert columns_in_dump(stack) == set()
        assert not store.names()
        assert "ValueError" in stack.logs and not holds(stack.logs + printed, ADDRESS)
        if stack.redis:
            with redis.from_url(stack.redis.url) as client:
                client.config_set("rdbcompression", "no")  # so that a dumped value can be read
                assert not [name for name in client.scan_iter() if holds(name + (client.dump(name) or b""), ADDRESS)]


@pytest.mark.parametrize("kind", KINDS)
def test_what_the_first_release_stored_is_erased_with_no_server_and_still_verifies(kind, closing):
    head = read_facts(kind)["verdict"].split()[-1]
    with Stack(kind) as stack:
        restore(stack, closing(Peer(upgraded=True)).url)
        assert {"audit_invocation.input_preview", "workflows_event.entries"} <= columns_in_dump(stack, "name is Ada")

        # On the embedded default the command does a worker's work. In production it would wait for one in vain.
        erase = ["erase", "--account", "acme", "--caller", "shop"]
        commands = [erase] if kind == "embedded" else [["migrate"], DO_NOT_WAIT, [*erase, "--force"]]
        verify = ["audit", "verify", "--account", "acme", "--head", head]
        printed = stack.run_all(*commands, verify, ["audit", "export", "--account", "acme"])
        assert columns_in_dump(stack, "name is Ada") == set()
        assert "Erased: 7, of which 4 lost sealed fields." in printed

    lines = [line for line in printed.splitlines() if line.startswith("{")]
    offline = verify_export(lines, ECKey.import_key(json.loads((DATA / kind / "audit-key.json").read_text())), head)
    assert (offline.faults, offline.erased) == ([], 7)
