"""What comes in is redacted before any of it is stored, whichever way it comes."""

import httpx
import pytest
from django.core.exceptions import PermissionDenied

from accounts.roles import Role
from audit import verification
from audit.models import Change, Invocation
from dragoman.bundles.apply import remove
from plumbing.errors import Conflict, Invalid
from tests.harness.api import Api
from tests.harness.mcp_caller import McpCaller, text_in
from tests.harness.rpc import Rpc
from tests.hosted.conftest import answer, said, state
from tests.hosted.guardrails.conftest import CARD, MARK, PLAIN_CARD, assert_no_card_is_stored, encoded, fired
from workflows.models import Run
from workflows.runs import inbox

ASKING = {"steps": [{"id": "card", "ask": {"message": "Which card?"}}], "output": "{{ steps.card.output }}"}
REDACTED = "cards/request/redacted/card_number"
BLOCKED = "no-cards/request/blocked/card_number"


def host(team, guardrail, skill="echo", **entry):
    team.apply(
        {"workflows": {"asking": ASKING}, "hosted": {"desk": {"skills": [skill], "guardrails": [guardrail]} | entry}}
    )
    return team.client("desk")


def everywhere(team, action="redact"):
    team.apply({"guardrails": {"all": {"find": ["card_number"], "action": action, "everywhere": True}}})


def test_every_part_of_a_message_is_redacted_and_the_trail_says_only_that(guarded):
    long_text = f"{CARD} " + "x" * 30_000
    file = {"raw": encoded(long_text), "filename": f"{PLAIN_CARD}.txt", "mediaType": "text/plain"}
    data = {"data": {"card": int(PLAIN_CARD), "order": 4111111111111112}, "metadata": {"a": CARD}}
    task = host(guarded, "cards").send(f"Pay with {CARD}", data, file, metadata={"note": CARD})
    output, returned_file = answer(task)
    assert output["data"] == {"card": MARK, "order": 4111111111111112}
    assert returned_file == file | {"raw": encoded(long_text.replace(CARD, MARK)), "filename": f"{MARK}.txt"}
    assert fired("inbound") == [REDACTED]
    assert_no_card_is_stored()

    assert not verification.verify(guarded.account).faults
    Invocation.objects.update(guardrails="")
    assert verification.verify(guarded.account).faults


def test_a_clean_request_is_kept_exactly_and_other_agents_are_left_alone(guarded):
    guarded.apply({"hosted": {"plain": {"skills": ["echo"]}}})
    assert answer(host(guarded, "cards").send("Hello")) == [{"text": "Hello"}]
    assert answer(guarded.client("plain").send(CARD)) == [{"text": CARD}]
    assert fired("inbound") == ["", ""]
    first = Invocation.objects.earliest("started_at")
    assert '"Hello"' in Api(guarded).ok("GET", f"invocations/{first.pk}/exchange/")["request"]


def test_a_repeated_message_is_recognised_even_past_the_rate_limit(guarded):
    caller = host(guarded, "cards", callers={"default": {"rate_limit": "2/h"}})
    assert len({caller.send(CARD, messageId="once")["id"] for _ in range(3)}) == 1
    assert Run.objects.count() == 1
    assert_no_card_is_stored()


def test_a_blocked_message_starts_nothing(guarded):
    caller = host(guarded, "no-cards")
    error = caller.post("SendMessage", {"message": caller.message(f"Use {CARD}")}).json()["error"]
    assert error["message"] == "The guardrail no-cards blocked the request. It found: card_number."
    assert not Run.objects.exists()
    assert Invocation.objects.values_list("status", "guardrails", "input_preview").get() == (
        "rejected",
        BLOCKED,
        f"Use {MARK}",
    )
    assert_no_card_is_stored()


def test_no_refusal_keeps_a_value(guarded):
    caller = host(guarded, "cards")
    message = caller.message(CARD)
    caller.post("SendMessage", {"message": message | {"taskId": "unknown"}})
    caller.post("SendMessage", {"message": message | {"role": CARD}})
    caller.post("SendMessage", {"message": caller.message("Hi"), "metadata": {"skillId": "x" * 68 + CARD}})
    caller.http.post(caller.url, content=f'{{"text": "{CARD}', headers=caller.headers)
    Rpc(caller.url, "wrong").post("SendMessage", {"message": message})
    assert Invocation.objects.filter(status="rejected").count() >= 4
    assert_no_card_is_stored()


def test_an_answer_is_redacted_and_may_be_repeated(guarded):
    caller = host(guarded, "cards", "asking")
    task = caller.send("Hi")
    for _ in range(2):
        assert answer(caller.send(CARD, taskId=task["id"], messageId="answer")) == [{"text": MARK}]
    assert fired("inbound") == ["", REDACTED]
    assert_no_card_is_stored()


def test_a_blocked_answer_leaves_the_question_standing(guarded):
    caller = host(guarded, "no-cards", "asking")
    task = caller.send("Hi")
    refusal = caller.post("SendMessage", {"message": caller.message(CARD, taskId=task["id"])})
    assert "blocked the request" in refusal.json()["error"]["message"]
    assert answer(caller.send("The blue one", taskId=task["id"])) == [{"text": "The blue one"}]
    assert_no_card_is_stored()


def test_an_mcp_call_is_redacted_or_refused(guarded):
    def use(guardrail, **arguments):
        key = host(guarded, guardrail).key
        return McpCaller(f"{guarded.url}/mcp/{guarded.slug}/desk", key).use("echo", arguments)

    assert text_in(use("cards", message=CARD)) == MARK
    assert use("cards", message="Hi", files=CARD)["isError"]
    assert "blocked the request" in text_in(use("no-cards", message=CARD))
    assert_no_card_is_stored()


def test_a_chat_goes_on_after_a_redacted_or_a_blocked_message(guarded):
    def say(caller, *contents):
        roles = {True: "assistant", False: "user"}
        messages = [{"role": roles[content == MARK], "content": content} for content in contents]
        url = f"{guarded.url}/openai/{guarded.slug}/desk/chat/completions"
        reply = caller.http.post(url, json={"model": "desk", "messages": messages}, headers=caller.headers).json()
        return reply["error"]["message"] if "error" in reply else reply["choices"][0]["message"]["content"]

    caller = host(guarded, "cards")
    assert say(caller, CARD) == MARK
    assert say(caller, CARD, MARK, "Thanks") == "Thanks"
    assert Run.objects.values("context_id").distinct().count() == 1

    caller = host(guarded, "no-cards")
    assert "blocked the request" in say(caller, f"Use {CARD}")
    assert say(caller, f"Use {CARD}", "Sorry") == "Sorry"
    assert_no_card_is_stored()


def test_a_guardrail_that_holds_everywhere_covers_the_api(guarded):
    everywhere(guarded)
    api = Api(guarded)
    body = {"name": "echo", "input": {"card": CARD}}
    runs = [api.ok("POST", "runs/?wait=20", body, headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert runs[0]["output"] == {"card": MARK}
    assert runs[0]["id"] == runs[1]["id"]
    api.ok("POST", "events/", {"name": "paid", "key": "1", "data": [CARD]})
    assert "cannot be redacted" in api.refused(400, "POST", "events/", {"name": "paid", "key": CARD})["message"]

    everywhere(guarded, "block")
    api.refused(400, "POST", "runs/", body)
    api.refused(400, "POST", "events/", {"name": "paid", "key": "1", "data": [CARD]})
    listed = api.ok("GET", "invocations/?guardrail=all")["results"]
    assert [(call["kind"], call["guardrails"].split("/")[2]) for call in listed] == [
        ("event", "blocked"),
        ("run", "blocked"),
        ("event", "redacted"),
        ("run", "redacted"),
    ]
    assert not api.ok("GET", "invocations/?guardrail=al")["results"]
    assert_no_card_is_stored()


def test_a_members_answers_are_covered(guarded):
    host(guarded, "cards")
    everywhere(guarded, "block")
    run = guarded.start("asking")
    [item] = guarded.inbox()
    with pytest.raises(Invalid, match="blocked the request"):
        inbox.answer(guarded.owner, item, CARD)
    Api(guarded).refused(400, "POST", f"runs/{run.pk}/answer/", {"text": CARD})
    everywhere(guarded)
    inbox.answer(guarded.owner, item, {"card": CARD})
    assert guarded.finish(run).output == {"card": MARK}
    logged = Change.objects.filter(kind="question").order_by("id")
    assert [(change.action, change.after["guardrails"].split("/")[2]) for change in logged] == [
        ("blocked", "blocked"),
        ("answered", "redacted"),
    ]
    assert_no_card_is_stored()


def test_a_webhook_stores_nothing_of_a_value_whatever_becomes_of_the_delivery(guarded):
    webhook = {"signature": "token", "credential": "hook"}
    trigger = {"webhook": webhook, "run": "echo", "if": "request.body.go", "input": "{{ request.body.note }}"}
    guarded.apply(
        {"credentials": {"hook": {"type": "signing_secret", "secret": "s" * 20}}, "triggers": {"in": trigger}}
    )

    def post(**body):
        url = f"{guarded.url}/hooks/{guarded.slug}/in"
        return Rpc.http.post(url, json=body, headers={"Authorization": f"Bearer {'s' * 20}"})

    everywhere(guarded)
    run_id = post(go=True, note=CARD).json()["run_id"]
    assert guarded.finish(Run.objects.get(pk=run_id)).output == MARK
    assert post(go=False, note=CARD).status_code == httpx.codes.OK
    everywhere(guarded, "block")
    assert post(go=True, note="Hi", unused=CARD).status_code == httpx.codes.ACCEPTED
    assert post(go=True, note=CARD).status_code == httpx.codes.BAD_REQUEST
    assert fired("inbound")[-1] == "all/request/blocked/card_number"
    assert_no_card_is_stored()


def test_a_judge_is_the_runs_first_step_and_judges_answers_too(guarded):
    caller = host(guarded, "tone", "asking")
    refused = caller.send("Something rude")
    assert (state(refused), said(refused)) == ("rejected", "The guardrail tone blocked the request: Be polite.")
    assert "card" not in guarded.steps(Run.objects.get())
    assert fired("inbound") == ["tone/request/blocked/judge"]

    assert state(caller.send({"data": ["rude"]}, taskId=caller.send("Hi")["id"])) == "rejected"
    assert answer(caller.send("Kind", taskId=caller.send("Hi")["id"])) == [{"text": "Kind"}]


@pytest.mark.parametrize("verdict", ["{{ input.missing.field }}", "{{ {'allow': 'yes'} }}"])
def test_a_judge_that_fails_blocks(guarded, verdict):
    guarded.apply({"recipes": {"screen": {"compute": verdict}}})
    task = host(guarded, "tone").send("Kind")
    assert said(task).startswith("The task failed: guardrail_blocked.")
    assert "because its judge failed" in Run.objects.get().error_message


@pytest.mark.parametrize(
    ("bundle", "problem"),
    [
        ("guardrails: {g: {}}", "Say what to find"),
        ("guardrails: {g: {find: [cards]}}", "card_number"),
        ("guardrails: {g: {find: [{pattern: '(?=a)'}]}}", "not a regular expression"),
        ("guardrails: {g: {find: [{pattern: 'a*'}]}}", "matches an empty text"),
        ("guardrails: {g: {find: [phone], regions: [UK]}}", "not a country's code"),
        ("guardrails: {g: {recipe: screen, action: redact}}", "cannot redact"),
        ("guardrails: {g: {recipe: scren}}", "Did you mean 'screen'"),
        ("{guardrails: {g: {recipe: one}}, recipes: {one: {compute: {ok: true}}}}", "has no 'allow'"),
        ("hosted: {h: {skills: [echo], guardrails: [card]}}", "Did you mean 'cards'"),
        ("models: {m: {base_url: 'https://example.com', model: m, guardrails: [x]}}", "none of that name"),
        ("recipes: {r: {http: {base_url: 'https://example.com'}, guardrails: [x]}}", "Unknown guardrail"),
    ],
)
def test_a_bad_entry_is_refused(guarded, bundle, problem):
    with pytest.raises(Invalid, match=problem):
        guarded.apply(bundle)


def test_what_is_in_use_stays_and_only_an_owner_sets_the_accounts_policy(guarded):
    host(guarded, "cards")
    for place in (("guardrails", "cards"), ("recipes", "screen")):
        with pytest.raises(Conflict):
            remove(guarded.owner, *place)

    editor = guarded.actor(Role.EDITOR)
    policy = {"find": ["iban"], "everywhere": True}
    with pytest.raises(PermissionDenied):
        guarded.apply({"guardrails": {"all": policy}}, editor)
    guarded.apply({"guardrails": {"all": policy}})
    assert not guarded.apply({"guardrails": {"all": policy}}, editor)
    with pytest.raises(PermissionDenied):
        guarded.apply({"guardrails": {"all": {"find": ["iban"]}}}, editor)
    with pytest.raises(PermissionDenied):
        remove(editor, "guardrails", "all")
