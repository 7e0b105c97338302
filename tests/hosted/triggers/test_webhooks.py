"""Deliveries are signed here by each sender's own library, or taken from its documentation."""

import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from random import Random

import httpx
import pytest
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook
from stripe import WebhookSignature

from audit.models import Invocation
from dragoman.bundles.apply import remove
from plumbing.errors import Conflict
from protocol.webhooks.schemes import SCHEMES
from protocol.webhooks.signatures import BadSignature
from tests.harness.services import eventually
from workflows.models import EventWait, Run
from workflows.runs import external_events

SECRET = "whsec_" + "c2lnbmluZyBrZXkgZm9yIHRlc3RzIG9ubHkgIQ=="
BEARER = {"Authorization": f"Bearer {SECRET}"}
DEFINITIONS = {
    "recipes": {
        "echo": {"compute": "{{ input }}"},
        "typed": {"compute": 1, "input_schema": {"required": ["n"]}},
        "files": {"compute": ["{{ input }}", "{{ message.files }}"]},
    },
    "workflows": {"order": {"steps": [{"id": "paid", "event": {"name": "paid", "key": "{{ input.order }}"}}]}},
}


def standard(secret, text, at, number):
    signature = Webhook(secret).sign(f"msg_{number}", datetime.fromtimestamp(at, UTC), text)
    return {"webhook-id": f"msg_{number}", "webhook-timestamp": str(at), "webhook-signature": signature}


def github(secret, text, at, number):
    digest = hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()
    return {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": str(number)}


def stripe(secret, text, at, number):
    return {"Stripe-Signature": WebhookSignature.generate_signature_header(text, secret, at) + ",v1=00,v0=11"}


def slack(secret, text, at, number):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=text)
    return {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": signature}


def token(secret, text, at, number):
    return {"Authorization": f"Bearer {secret}", "Idempotency-Key": str(number)}


class Hook:
    def __init__(self, team, http):
        self.team = team
        self.http = http
        self.url = f"{team.url}/hooks/{team.slug}/inbound"

    def define(self, signature="token", secret=SECRET, webhook=None, **entry):
        webhook = {"signature": signature, "credential": "hook"} | (webhook or {})
        entry = {"webhook": webhook} | ({} if "event" in entry else {"run": "echo"}) | entry
        credentials = {"hook": {"type": "signing_secret", "secret": secret}}
        self.team.apply(DEFINITIONS | {"credentials": credentials, "triggers": {"inbound": entry}})

    def post(self, headers=BEARER, **options):
        return self.http.post(self.url, headers=headers, **options)

    def output(self, reply):
        assert reply.status_code == 202, reply.text
        return self.team.finish(Run.objects.get(pk=reply.json()["run_id"])).output


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def hook(team, http):
    return Hook(team, http)


def records(*columns):
    return list(Invocation.objects.order_by("started_at").values_list(*columns, flat=len(columns) == 1))


@pytest.mark.parametrize("sign", [standard, github, stripe, slack, token])
def test_a_signed_delivery_starts_one_run(hook, sign):
    hook.define(sign.__name__, input={"body": "{{ request.body }}", "headers": "{{ request.headers }}"})
    now = int(time.time())

    def deliver(number, at=now, secret=SECRET, tamper="", **more):
        text = json.dumps({"id": f"evt_{number}", "event_id": f"Ev{number}", "name": "Zoë", **more}, ensure_ascii=False)
        return hook.post(sign(secret, text, at, number), content=text + tamper)

    first = deliver(1)
    output = hook.output(first)
    assert output["body"]["name"] == "Zoë"
    assert [name for name in output["headers"] if "signature" in name or name == "authorization"] == []
    assert deliver(1, at=now + 60, attempt=2).json() == first.json()
    assert hook.output(deliver(2))["body"]["id"] == "evt_2"

    refused = [deliver(3, secret="whsec_b3RoZXI="), hook.post({}, json={})]
    if sign is not token:
        refused += [deliver(3, tamper=" "), hook.post(BEARER, json={})]
    if sign not in (token, github):
        refused += [deliver(3, at=now - 400), deliver(3, at=now + 400)]
        assert "timestamp" in refused[-1].text
    assert {reply.status_code for reply in refused} == {401}
    assert Run.objects.count() == 2
    assert records("status") == ["completed", "ignored", "completed", *["rejected"] * len(refused)]
    assert set(records("direction", "caller", "source_ip")) == {("inbound", "trigger inbound", "127.0.0.1")}
    assert not Invocation.objects.exclude(request="").exists()  # a stranger's request is never kept


@pytest.mark.parametrize("sign", [standard, github, stripe, slack, token])
def test_damaged_headers_raise_only_bad_signature_and_prove_no_other_secret(sign):
    scheme, random, now = SCHEMES[sign.__name__], Random(1), 1_800_000_000
    signed = {name.lower(): value for name, value in sign(SECRET, "{}", now, 1).items()}
    pieces = ["", " ", ",", "=", ".", "-", "t=", "v1=", "v1,", "\x00", "\xa0", "é", "²", "9" * 5000]
    refused = 0
    for _ in range(2000):
        name = random.choice(list(signed))
        start, end = sorted(random.choices(range(len(signed[name]) + 1), k=2))
        headers = signed | {name: signed[name][:start] + random.choice(pieces) + signed[name][end:]}
        with pytest.raises(BadSignature):
            scheme.verify("whsec_b3RoZXI=", headers, b"{}", now)
        try:
            scheme.verify(SECRET, headers, b"{}", now)
        except BadSignature:
            refused += 1
        else:
            scheme.delivery_id(headers, b"{}", {})
    assert 800 < refused < 2000


def test_githubs_documented_signature_its_form_and_its_ping(hook):
    secret = "It's a Secret to Everybody"
    hook.define("github", secret, **{"if": "request.body.action == 'opened'"})
    documented = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert "must be JSON or a form" in hook.post(documented, content="Hello, World!").text
    assert hook.post(documented, content="Hello, World?").status_code == 401

    form = "payload=%7B%22action%22%3A%22opened%22%7D"
    headers = github(secret, form, 0, 1) | {"Content-Type": "application/x-www-form-urlencoded"}
    assert hook.output(hook.post(headers, content=form)) == {"action": "opened"}
    assert hook.post(github(secret, "{}", 0, 2) | {"X-GitHub-Event": "ping"}, content="{}").status_code == 200
    assert Run.objects.count() == 1


def test_slack_gets_its_challenge_back(hook):
    hook.define("slack")
    text = json.dumps({"type": "url_verification", "challenge": "3eZb"})
    reply = hook.post(slack(SECRET, text, int(time.time()), 0), content=text)
    assert (reply.status_code, reply.json(), Run.objects.count()) == (200, {"challenge": "3eZb"}, 0)
    assert hook.post({}, content=text).status_code == 401


def test_bodies(hook):
    hook.define()
    as_form = BEARER | {"Content-Type": "application/x-www-form-urlencoded"}
    assert hook.output(hook.post(data={"name": "Zoë", "tag": ["a", "b"]})) == {"name": "Zoë", "tag": ["a", "b"]}
    assert hook.output(hook.post(as_form, content='{"n": 1}')) == {"n": 1}
    assert hook.output(hook.post(json=["{{ 1 + 1 }}"])) == ["{{ 1 + 1 }}"]
    assert hook.output(hook.post()) == {}
    large = {"text": "x" * 600_000}
    assert hook.output(hook.post(json=large)) == large

    hook.define(run="files")
    fields, [file] = hook.output(hook.post(data={"a": "1"}, files={"scan": ("a.txt", b"hi", "text/plain")}))
    assert (fields, file["name"], file["bytes"]) == ({"a": "1"}, "a.txt", "aGk=")
    for headers, content in [
        (BEARER, "{"),
        (BEARER, "[" * 100 + "]" * 100),
        (BEARER, b"\xff\xfe\x00"),
        (as_form, "a=1&" * 2000),
        (BEARER | {"Content-Type": "multipart/form-data"}, "x"),
    ]:
        assert hook.post(headers, content=content).status_code == 400, content[:9]


def test_a_condition_filters_and_a_refusal_says_why(hook):
    mapping = "{{ request.body.issue | chain(request.query) }}"
    hook.define(run="typed", input=mapping, **{"if": "request.body.action == 'opened'"})
    closed = hook.post(json={"action": "closed"})
    assert (closed.status_code, closed.json()["run_id"]) == (200, None)
    assert hook.output(hook.post(json={"action": "opened", "issue": {}}, params={"n": 1})) == 1
    for body in ({}, {"action": "opened"}, {"action": "opened", "issue": {}}):
        assert hook.post(json=body).status_code == 400
    filtered, _, *errors = records("output_preview", "error")
    assert filtered == ("The condition did not hold.", "")
    assert "if: 'request.body.action' is undefined" in errors[0][1]
    assert "input: 'request.body.issue' is undefined" in errors[1][1]
    assert "'n'" in errors[2][1]
    assert Invocation.objects.exclude(request="").count() == 3


def test_copies_that_come_at_once_start_one_run(hook):
    hook.define(webhook={"id": "{{ request.body.id }}"})
    with ThreadPoolExecutor(6) as senders:
        replies = list(senders.map(lambda _: hook.post(json={"id": 0}), range(6)))
    assert {(reply.status_code, reply.json()["run_id"]) for reply in replies} == {(202, str(Run.objects.get().pk))}
    assert hook.post(json={"id": None}).status_code == 400
    hook.define()
    assert len({hook.post(json={"id": 0}).json()["run_id"] for _ in range(2)}) == 2


def test_switches_and_limits(hook, team, make_team, settings):
    hook.define(enabled=False)
    assert "switched off" in hook.post().text
    hook.define(rate_limit="1/d")
    assert hook.post({}).status_code == 401  # and uses up nothing
    assert hook.post().status_code == 202
    limited = hook.post()
    assert (limited.status_code, int(limited.headers["Retry-After"]) > 3600) == (429, True)
    hook.define()
    team.set(max_queued=0)
    assert hook.post().status_code == 429
    team.set(max_queued=9, inbound=False)
    assert hook.post().status_code == 403
    team.set(inbound=True)
    settings.LIMIT_REQUEST_BYTES = 100
    assert hook.post(json="x" * 101).status_code == 413
    assert hook.http.get(hook.url, headers=BEARER).status_code == 400
    assert Run.objects.count() == 1

    team.apply({"triggers": {"timed": {"every": "1d", "run": "echo"}}})
    for path in (f"{team.slug}/timed", f"{team.slug}/other", f"{make_team().slug}/inbound", "nobody/inbound", "x"):
        reply = hook.http.post(f"{team.url}/hooks/{path}", headers=BEARER)
        assert (reply.status_code, reply.json()["error"]["code"]) == (404, "not_found")
    with pytest.raises(Conflict, match="no credential named hook"):
        remove(team.owner, "credentials", "hook")


def test_a_delivery_sends_an_event_once(hook, team):
    hook.define(event={"name": "paid", "key": "{{ request.body.order }}"})
    run = team.start("order", {"order": "7"})
    eventually(EventWait.objects.exists)
    headers = BEARER | {"Idempotency-Key": "a"}
    first = hook.post(headers, json={"order": 7})
    assert (first.json()["run_id"], hook.output(first)) == (str(run.pk), {"order": 7})
    assert hook.post(headers, json={"order": 7}).json() == first.json()
    assert not external_events.kept_events().exists()

    assert hook.post(json={"order": "early"}).json()["run_id"] is None
    assert team.run("order", {"order": "early"}).output == {"order": "early"}
    assert "event.key: Expected" in hook.post(json={"order": None}).text
    assert records("kind", "status") == [("event", each) for each in ("completed", "ignored", "completed", "rejected")]
