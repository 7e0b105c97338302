"""A stream or a blocking call ends when its caller loses access."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from django.db import OperationalError

from audit.models import Invocation
from dragoman.bundles.apply import remove
from hosted import admission, publishing
from hosted.models import Caller, HostedAgent, Key
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.hosted import functions
from tests.hosted.conftest import COUNTED, Rest, answer, events_of, state, streamed_text
from workflows.models import Run

pytestmark = pytest.mark.usefixtures("open_gate_at_the_end")


@pytest.fixture
def open_gate_at_the_end(shop):
    yield
    functions.gates[shop.slug].set()


@dataclass
class OpenCalls:
    """A blocking send, and a subscription to its task."""

    task_id: str
    blocking: object
    events: object

    def check_cut_off(self, reason):
        last = list(self.events)[-1]["error"]["message"]
        assert reason in last
        assert self.task_id in last
        task = self.blocking.result(10)
        assert task["id"] == self.task_id
        assert state(task) in ("submitted", "working")


@pytest.fixture
def open_calls(shop):
    def open_calls(caller):
        blocking = pool.submit(caller.send, shop.slug)
        task_id = eventually(Run.objects.first).task_id
        events = events_of(caller, "SubscribeToTask", {"id": task_id})
        assert "result" in next(events)
        return OpenCalls(task_id, blocking, events)

    pool = ThreadPoolExecutor()
    yield open_calls
    pool.shutdown(wait=False)


@pytest.mark.parametrize(
    ("withdraw", "reason"),
    [
        pytest.param(lambda shop: publishing.revoke_key(shop.owner, Key.objects.get()), "revoked", id="key"),
        pytest.param(lambda shop: publishing.remove_caller(shop.owner, Caller.objects.get()), "revoked", id="caller"),
        pytest.param(lambda shop: remove(shop.owner, "hosted", "gated"), "no agent", id="agent"),
        pytest.param(lambda shop: shop.set(inbound=False), "switched off", id="inbound"),
    ],
)
def test_losing_access_ends_open_calls_but_not_their_task(shop, open_calls, withdraw, reason):
    calls = open_calls(shop.client("gated"))
    withdraw(shop)
    calls.check_cut_off(reason)
    assert Invocation.objects.filter(status="rejected", caller="default", error__contains=calls.task_id).count() == 2
    functions.gates[shop.slug].set()
    assert shop.finish(Run.objects.get()).output == COUNTED


def test_nothing_that_happens_after_a_revocation_is_sent(shop, open_calls):
    calls = open_calls(shop.client("gated"))
    publishing.revoke_key(shop.owner, Key.objects.get())
    functions.gates[shop.slug].set()
    calls.check_cut_off("revoked")


def test_a_key_that_expires_ends_them(shop, open_calls):
    url = shop.client("gated").url
    _, key = publishing.create_key(shop.owner, HostedAgent.objects.get(name="gated"), expires=3)
    open_calls(Rpc(url, key)).check_cut_off("expired")


def test_a_token_that_expires_ends_them_and_a_new_one_gets_the_task(shop, issuer, open_calls):
    issuer.trust("gated")
    calls = open_calls(issuer.caller("gated", exp=time.time() + 3))
    calls.check_cut_off("expired")
    functions.gates[shop.slug].set()
    shop.finish(Run.objects.get())
    assert answer(issuer.caller("gated").call("GetTask", {"id": calls.task_id})) == [{"text": COUNTED}]


def test_a_token_within_the_leeway_gets_its_answer(issuer):
    assert answer(issuer.caller(exp=time.time() - 5).send("Hi")) == [{"text": "Hi"}]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"callers": {"acme": {}, "beta": {"subject": "robot"}}}, "replaced"),
        ({"callers": {"acme": {}}}, "no caller has its subject"),
        ({"oidc": {"audience": "another"}}, "audience"),
    ],
)
def test_a_token_that_no_longer_stands_for_its_caller_ends_them(issuer, open_calls, change, reason):
    issuer.trust("gated")
    calls = open_calls(issuer.caller("gated"))
    issuer.trust("gated", **change)
    calls.check_cut_off(reason)


def test_an_agent_that_stops_being_public_ends_those_of_strangers(shop, open_calls):
    shop.apply({"hosted": {"gated": {"skills": ["gated"], "public": True}}})
    calls = open_calls(Rpc(shop.client("gated").url))
    shop.apply({"hosted": {"gated": {"skills": ["gated"]}}})
    calls.check_cut_off("Send a key")


def test_an_http_json_stream_ends_with_an_error_event(shop):
    keyed = shop.client("gated")
    gated = Rest(keyed.url, keyed.key)
    events = gated.stream("SendStreamingMessage", {"message": gated.message(shop.slug)})
    next(events)
    publishing.revoke_key(shop.owner, Key.objects.get())
    assert list(events)[-1]["error"]["status"] == "UNAUTHENTICATED"


def test_another_change_and_an_outage_in_checking_it_leave_a_stream_whole(shop, monkeypatch):
    readmit = admission.readmit
    checks = []

    async def failing_once(call):
        checks.append(call)
        if len(checks) == 1:
            functions.gates[shop.slug].set()
            raise OperationalError
        await readmit(call)

    monkeypatch.setattr(admission, "readmit", failing_once)
    shop.client("gated")
    other_key = Key.objects.get()
    gated = shop.client("gated")
    events = gated.stream("SendStreamingMessage", {"message": gated.message(shop.slug)})
    first = next(events)
    publishing.revoke_key(shop.owner, other_key)
    assert streamed_text([first, *events]) == COUNTED
    assert len(checks) == 2
