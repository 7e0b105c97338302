import base64
import json

import pytest
from django.apps import apps

from accounts.encryption import decrypt
from audit.models import Invocation
from plumbing.blobs import Blob
from tests.harness.agents import Agent
from tests.harness.services import eventually
from workflows.models import Payload

CARD = "4242 4242 4242 4242"
PLAIN_CARD = CARD.replace(" ", "")
MARK = "[redacted card_number]"
GUARDRAILS = """
guardrails:
  cards: {find: [card_number]}
  no-cards: {find: [card_number], action: block}
  tone: {recipe: screen}
recipes:
  screen: {compute: {allow: "{{ 'rude' not in input.text }}", reason: "Be polite."}}
  echo: {compute: "{{ input }}", files: "{{ message.files }}"}
"""


@pytest.fixture
def guarded(team):
    """An account that has guardrails, none of which is in use yet, and that keeps every exchange."""
    team.set(keep_exchanges="always")
    team.apply(GUARDRAILS)
    return team


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def all_stored():
    """Every row of the account in scope, with its exchanges decrypted and its payloads decompressed."""
    eventually(lambda: not Invocation.objects.filter(ended_at=None).exists())
    models = [model for model in apps.get_models() if hasattr(model, "account") and not model._meta.proxy]
    texts = [repr(list(model.objects.values())) for model in models]
    for call in Invocation.objects.all():
        texts += [repr(decrypt(body, call.account_id)) for body in (call.request, call.response) if body]
    texts += [repr(Blob.decompress(bytes(payload.content)).body) for payload in Payload.objects.all()]
    return "\n".join(texts)


def assert_no_card_is_stored():
    stored = all_stored()
    assert not [trace for trace in ("4242 42", "42424242", encoded(CARD)[:12]) if trace in stored]


def fired(direction):
    calls = Invocation.objects.filter(direction=direction).order_by("started_at")
    return list(calls.values_list("guardrails", flat=True))


class StreamingAgent(Agent):
    """It streams an artifact in these chunks. A chunk that is a function is called between two others."""

    def __init__(self, *chunks, artifact_name=""):
        super().__init__(capabilities={"streaming": True})
        self.chunks = chunks
        self.artifact_name = artifact_name

    def _respond(self, request):
        if request.method == "GET" or request.json["method"] != "SendStreamingMessage":
            return super()._respond(request)
        self.messages.append(request.json["params"]["message"])
        self.tasks["t"] = {"status": {"state": "TASK_STATE_WORKING"}}
        envelope = {"jsonrpc": "2.0", "id": request.json["id"]}
        lines = (f"data: {json.dumps(envelope | {'result': event})}\n\n".encode() for event in self._events())
        return 200, lines, {"Content-Type": "text/event-stream"}

    def _events(self):
        ids = {"taskId": "t", "contextId": "c"}
        yield {"task": {"id": "t", "contextId": "c"} | self.tasks["t"]}
        for index, chunk in enumerate(self.chunks):
            if callable(chunk):
                chunk()
            else:
                artifact = {"artifactId": "a", "name": self.artifact_name, "parts": [{"text": chunk}]}
                yield {"artifactUpdate": ids | {"artifact": artifact, "append": index > 0}}
        yield {"statusUpdate": ids | {"status": {"state": "TASK_STATE_COMPLETED"}}}
