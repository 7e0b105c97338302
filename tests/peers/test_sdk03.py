"""The official SDK 0.3, in an environment of its own."""

import pytest

from hosted import following
from tests.harness.services import eventually
from tests.peers.conftest import called_by, served_by


@pytest.fixture(scope="module")
def mirror():
    with served_by("sdk03") as url:
        yield url


def test_its_client_uses_every_operation_with_keep_alives_between_events(shop, make_server, monkeypatch):
    monkeypatch.setattr(following, "KEEP_ALIVE_SECONDS", 0.02)
    receiver = make_server(lambda request: {})
    seen = called_by("sdk03", shop.client("everything"), receiver.url)
    assert [skill["id"] for skill in seen["card"]["skills"]] == ["total", "count"]
    assert "".join(part["text"] for part in seen["counted"]["artifacts"][0]["parts"]) == "0 1 2 "
    assert seen["asked"]["status"]["state"] == "input-required"
    assert seen["webhook"]["pushNotificationConfig"]["url"] == receiver.url
    assert seen["answered"]["artifacts"][0]["parts"][0] == {"kind": "data", "data": {"total": 48}}
    assert [message["parts"][0]["text"] for message in seen["got"]["history"]] == ["VIS-M6"]
    assert seen["canceled"]["status"]["state"] == "canceled"
    assert (seen["refused"]["code"], "quantity" in seen["refused"]["message"]) == (-32602, True)
    [pushed] = eventually(lambda: [r for r in receiver.requests if r.json["status"]["state"] == "completed"])
    assert pushed.json["artifacts"] == seen["got"]["artifacts"]


@pytest.mark.parametrize("path", ["/streaming", "/plain"])
def test_we_call_its_server(mirror, register, path):
    relay = register(mirror + path, on_input="caller")
    assert relay.send("Hello")["artifacts"][0]["parts"] == [{"text": "Hello yourself."}]
    asked = relay.send("Guess")
    assert asked["status"]["message"]["parts"] == [{"text": "Guess what?"}]
    parts = [{"data": {"id": 2**63 - 1}}, {"text": "This."}, {"raw": "AP8Q", "filename": "a", "mediaType": "a/b"}]
    assert relay.send(*parts, taskId=asked["id"])["artifacts"][0]["parts"] == parts


@pytest.mark.parametrize("path", ["/streaming-rest", "/plain-rest"])
def test_we_call_its_http_json_binding(mirror, register, path):
    relay = register(mirror + path, on_input="caller")
    assert relay.send("Hello")["artifacts"][0]["parts"] == [{"text": "Hello yourself."}]
    asked = relay.send("Guess")
    assert asked["status"]["message"]["parts"] == [{"text": "Guess what?"}]
    parts = [{"data": {"data": "A"}}, {"text": "This."}, {"url": "s3://a/b", "filename": "b", "mediaType": "a/b"}]
    assert relay.send(*parts, taskId=asked["id"])["artifacts"][0]["parts"] == parts
