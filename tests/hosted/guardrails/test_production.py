"""A planted card number is found nowhere on the production stack."""

import base64
import random
import re
from contextlib import closing as closed

import redis

from accounts.encryption import decrypt
from plumbing.blobs import Blob
from tests.harness.object_store import BUCKET, Store
from tests.harness.rpc import Rpc
from tests.harness.stack import Stack
from tests.hosted.conftest import answer, streamed_text
from tests.hosted.guardrails.conftest import CARD, MARK, PLAIN_CARD, StreamingAgent, encoded

CANARY = "canary-5f1c"  # It goes where the card goes, and so shows that the search can see there.
ACCOUNT_ID = 1


def bundle_for(agent):
    return {
        "guardrails": {"cards": {"find": ["card_number"]}, "stop": {"find": ["card_number"], "action": "block"}},
        "agents": {"peer": {"card": agent.url}},
        "recipes": {"echo": {"compute": "{{ message.text }}", "files": "{{ message.files }}"}},
        "hosted": {
            "desk": {"skills": ["echo"], "guardrails": ["cards"]},
            "gate": {"agent": "peer", "guardrails": ["cards"]},
            "strict": {"skills": ["echo"], "guardrails": ["stop"]},
        },
    }


def places_in_database(stack):
    dump = stack.postgres.dump(stack.env["DATABASE_URL"], "--data-only").decode()
    calls = dump.partition("COPY public.audit_invocation ")[2].partition("\n\\.\n")[0]
    exchanges = re.findall(r"\t([0-9a-f]{8}\.[A-Za-z0-9+/]{38,}=*)(?=\t)", calls)
    compressed = re.findall(r"\\x([0-9a-f]{2}28b52ffd[0-9a-f]+)", dump)
    return {
        "dump": dump.encode(),
        "exchanges": b"".join(decrypt(exchange, ACCOUNT_ID) for exchange in exchanges),
        "payloads": b"".join(Blob.decompress(bytes.fromhex(digits)).body for digits in compressed),
    }


def contents_of(store):
    objects = [store.server.client.get_object(Bucket=BUCKET, Key=f"{store.prefix}/{name}") for name in store.names()]
    return b"".join(Blob.decompress(each["Body"].read()).body for each in objects)


def all_commands(monitor, client):
    """Every command that Redis has had since the monitor began, which covers what it has forgotten since."""
    client.echo("the end")
    commands = iter(lambda: monitor.next_command()["command"], "ECHO the end")
    return "\n".join(commands).encode(errors="replace")


def test_a_planted_card_number_is_stored_nowhere(closing, settings):
    agent = closing(StreamingAgent(f"{CANARY} 4242 42", "42 4242 4242"))
    text = f"{CANARY} {CARD} "
    noise = base64.b64encode(random.Random(1).randbytes(400_000)).decode()  # too large to stay in the database
    file = {"raw": encoded(text + noise), "filename": f"{PLAIN_CARD}.txt", "mediaType": "text/plain"}
    parts = [text + "x" * 20_000, {"data": {"card": int(PLAIN_CARD)}}, file]

    with closed(Store()) as store, Stack("production", LOG_LEVEL="DEBUG", **store.env) as stack:
        settings.ENCRYPTION_KEYS = [base64.urlsafe_b64decode(stack.env["ENCRYPTION_KEYS"])]
        stack.run("account", "create", "acme", "--allow-network", "127.0.0.1/32")
        stack.apply("acme", bundle_for(agent))
        keys = stack.run_all(
            ("account", "update", "acme", "--keep-exchanges", "always"),
            *(("key", "create", name, "--account", "acme") for name in ("desk", "gate", "strict")),
        ).split()[-3:]
        with redis.Redis.from_url(stack.redis.url) as client, client.monitor() as monitor:
            stack.start()
            desk, gate, strict = (
                Rpc(f"{stack.url}/a2a/acme/{name}", key)
                for name, key in zip(("desk", "gate", "strict"), keys, strict=True)
            )
            task = desk.send(*parts, metadata={"note": text})
            assert answer(task)[0]["text"].startswith(f"{CANARY} {MARK}")
            streamed = gate.stream("SendStreamingMessage", {"message": gate.message(text)})
            assert streamed_text(streamed) == f"{CANARY} {MARK}"
            assert "error" in strict.post("SendMessage", {"message": strict.message(text)}).json()
            stack.run("audit", "verify", "--account", "acme")
            places = places_in_database(stack) | {"store": contents_of(store)}
            assert not [name for name, content in places.items() if CANARY.encode() not in content]
            places |= {"redis": all_commands(monitor, client), "logs": stack.logs.encode()}

    assert b"PUBLISH" in places["redis"]
    assert task["id"].encode() in places["logs"]
    traces = [b"4242 42", PLAIN_CARD.encode(), encoded(text)[:40].encode()]
    assert not [(name, trace) for name, content in places.items() for trace in traces if trace in content]
    assert b"cards/request/redacted/card_number" in places["dump"]
