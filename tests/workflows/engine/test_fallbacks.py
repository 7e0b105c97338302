"""When a fallback takes over a call, and when it must not."""

import pytest

from plumbing.errors import Conflict, Invalid
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import answer, in_turn, outbound, parked
from tests.workflows.recipes.stand_in import Model, calling, error
from workflows.models import Step
from workflows.runs import actions, inbox

BUSY = (503, b"busy")
CALL = {"id": "call", "agent": "main", "text": "pay"}
TWICE = {"retry": {"attempts": 2, "backoff": 0}}


def rpc_error(code):
    return 200, {"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "No"}}


@pytest.fixture
def pair(team, make_agent):
    """The agents `main` and its fallback `spare`, and the workflow `flow`, which is hosted as `front`."""

    def make(script, *steps, spare_script=echo, main_entry=None, spare_entry=None):
        main = make_agent(script)
        spare = make_agent(spare_script)
        agents = {
            "main": {"card": main.url, "fallback": "spare"} | (main_entry or {}),
            "spare": {"card": spare.url} | (spare_entry or {}),
        }
        workflows = {"flow": {"steps": list(steps) or [CALL]}}
        team.apply({"agents": agents, "workflows": workflows, "hosted": {"front": {"skills": ["flow"]}}})
        return main, spare

    return make


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (BUSY, ""),
        ((429, b"slow down"), ""),
        ((403, b"closed"), ""),
        ((401, b"who?"), ""),
        (None, "unknown_outcome"),
        ((500, b"oops"), "unknown_outcome"),
        ((503, b"upstream connect error or disconnect/reset before headers"), "unknown_outcome"),
        (rpc_error(-32603), "unknown_outcome"),
        (rpc_error(-32602), "invalid_input"),
        (task("failed"), "agent_failed"),
        (task("rejected"), "agent_rejected"),
    ],
)
def test_a_fallback_takes_over_only_if_nothing_ran(team, pair, reply, code):
    _, spare = pair(lambda _: reply)
    assert team.run("flow").error_code == code
    assert len(spare.messages) == (0 if code else 1)


def test_both_calls_are_in_the_trail_and_the_step_names_the_fallback(team, pair):
    main, _ = pair(echo)
    main.close()
    run = team.run("flow")
    assert run.output == "pay"
    assert outbound("agent", "status") == [("main", "failed"), ("spare", "completed")]
    assert Step.objects.get(run=run).memo["fallback"] == "spare"


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_retry_stays_with_an_agent_that_may_have_the_message(team, pair, idempotent):
    main, spare = pair(in_turn((500, b"oops"), BUSY), CALL | TWICE, main_entry={"idempotent": idempotent})
    assert team.run("flow").state == "failed"
    assert (len(main.messages), spare.messages) == (2, [])


def test_a_retry_stays_with_a_fallback_that_may_have_the_message(team, pair):
    main, spare = pair(in_turn(BUSY, echo), CALL | TWICE, spare_script=in_turn(None, echo))
    assert team.run("flow").output == "pay"
    assert len(main.messages) == 1
    assert spare.messages[0] == spare.messages[1]


def test_a_retry_starts_with_the_named_agent_if_nothing_ran_anywhere(team, pair):
    pair(in_turn(BUSY, echo), CALL | TWICE, spare_script=lambda _: BUSY)
    assert team.run("flow").output == "pay"
    assert outbound("agent") == ["main", "spare", "main"]


def test_a_resumed_run_goes_back_to_the_fallback_that_may_have_the_message(team, pair):
    main, spare = pair(in_turn(BUSY, echo), spare_script=in_turn(None, echo))
    failed = team.run("flow")
    assert team.finish(actions.resume_run(team.owner, failed)).output == "pay"
    assert (len(main.messages), len(spare.messages)) == (1, 2)


def test_a_chain_passes_over_what_is_switched_off(team, pair, make_agent):
    last = make_agent()
    _, spare = pair(lambda _: BUSY)
    team.apply(
        {"agents": {"spare": {"card": spare.url, "enabled": False, "fallback": "last"}, "last": {"card": last.url}}}
    )
    assert team.run("flow").output == "pay"
    assert outbound("agent") == ["main", "last"]


def test_with_no_fallback_open_the_first_error_stands(team, pair):
    pair(lambda _: BUSY, spare_entry={"enabled": False})
    assert team.run("flow").error_code == "unavailable"


def test_the_fallback_gets_its_own_credential_and_headers(team, pair):
    team.apply(
        {"credentials": {name: {"type": "bearer", "secret": f"{name}-0123456789"} for name in ("first", "second")}}
    )
    main_entry = {"credential": "first", "headers": {"X-Only": "main"}}
    _, spare = pair(lambda _: BUSY, main_entry=main_entry, spare_entry={"credential": "second"})
    team.run("flow")
    headers = spare.requests[-1].headers
    assert (headers["Authorization"], headers["X-Only"]) == ("Bearer second-0123456789", None)


def test_the_trust_policy_applies_to_the_fallback(team, pair):
    _, spare = pair(lambda _: BUSY, main_entry={"trust": "self_hosted"})
    team.set(trust_policy={"unknown": "deny"})
    assert (team.run("flow").error_code, spare.messages) == ("denied", [])


def test_a_denied_call_does_not_fall_back(team, pair):
    _, spare = pair(echo, spare_entry={"trust": "self_hosted"})
    team.set(trust_policy={"unknown": "deny"})
    assert (team.run("flow").error_code, spare.messages) == ("denied", [])


def test_each_agent_needs_its_own_approval_and_a_parked_run_keeps_its_choice(team, pair):
    main, spare = pair(in_turn(BUSY, echo))
    team.set(trust_policy={"unknown": "approve"})
    run = team.start("flow")
    [first] = team.inbox()
    inbox.approve(team.owner, first)
    [second] = team.inbox()
    assert (first.message[:9], second.message[:10]) == ("Call main", "Call spare")
    parked(run)
    inbox.approve(team.owner, second)
    assert team.finish(run).output == "pay"
    assert (len(main.messages), len(spare.messages)) == (1, 1)


def test_a_task_at_the_fallback_is_followed_and_keeps_it_from_being_removed(team, pair):
    main, spare = pair(in_turn(BUSY, echo), spare_script=lambda _: task("input-required", said="Sure?"))
    run = team.start("flow")
    team.inbox()
    parked(run)
    team.apply({"agents": {"main": {"card": main.url}}})
    with pytest.raises(Conflict, match="unfinished runs"):
        team.apply({}, remove=[("agents", "spare")])
    actions.cancel_run(team.owner, run)
    eventually(lambda: spare.canceled)
    assert main.canceled == []


def test_a_conversation_stays_with_the_agent_that_began_it(team, pair):
    main, spare = pair(echo)
    client = team.client("front")

    def say(context):
        message = client.message({"text": "hi"}) | {"contextId": context}
        return client.call("SendMessage", {"message": message})["task"]

    assert answer(say("with main")) == "pay"
    main.script = lambda _: BUSY
    assert "unavailable" in str(say("with main")["status"])
    assert answer(say("with spare")) == "pay"
    main.script = echo
    assert answer(say("with spare")) == "pay"
    assert outbound("agent") == ["main", "main", "main", "spare", "spare"]
    assert spare.messages[-1]["contextId"] == "context"


def test_a_context_from_another_step_goes_to_the_agent_that_gave_it(team, pair):
    pair(in_turn(BUSY, echo), CALL, CALL | {"id": "more", "context": "{{ steps.call.context }}"})
    assert team.run("flow").state == "completed"
    assert outbound("agent") == ["main", "spare", "spare"]


def test_a_context_from_elsewhere_belongs_to_the_named_agent(team, pair):
    _, spare = pair(lambda _: BUSY, CALL | {"context": "theirs"})
    assert (team.run("flow").error_code, spare.messages) == ("unavailable", [])


def test_a_tool_falls_back(team, pair, closing):
    _, spare = pair(lambda _: BUSY)
    model = closing(Model(calling("main_work", {"message": "pay"}), "Paid."))
    team.apply({"models": {"default": model.entry}, "recipes": {"think": {"prompt": {"tools": [{"agent": "main"}]}}}})
    assert team.run("think", text="Pay").output == "Paid."
    assert len(spare.messages) == 1


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (error(429, "Slow down", {"Retry-After": "60"}), ""),
        (error(429, "Pay up", code="insufficient_quota"), ""),
        (error(529, "Overloaded"), ""),
        (error(400, "Bad"), "invalid_input"),
        (error(500, "Oops"), "agent_error"),
    ],
)
def test_a_model_falls_back_without_waiting_for_a_busy_server(team, closing, reply, code):
    main = closing(Model(reply))
    spare = closing(Model("Hello."))
    models = {"default": main.entry | {"fallback": "spare"}, "spare": spare.entry | {"model": "other"}}
    team.apply({"models": models, "recipes": {"think": {"prompt": {}}}})
    assert team.run("think", text="Hi").error_code == code
    assert len(main.asked) == 1
    assert [request["model"] for request in spare.asked] == ([] if code else ["other"])


@pytest.mark.parametrize(
    ("fallbacks", "message"),
    [
        ({"a": "bb", "b": None}, "models.a.fallback: It falls back on bb, and there would be no model of that name"),
        ({"a": "a"}, "models.a.fallback: These fall back on each other in a circle: a → a"),
        ({"a": "b", "b": "c", "c": "b"}, "^models.b.fallback: .* b → c → b"),
    ],
)
def test_fallbacks_are_checked_when_applied(team, fallbacks, message):
    entry = {"base_url": "http://127.0.0.1:9/v1", "model": "small"}
    with pytest.raises(Invalid, match=message):
        team.apply({"models": {name: entry | {"fallback": fallback} for name, fallback in fallbacks.items()}})


def test_a_fallback_cannot_be_removed_while_it_is_named(team, pair):
    pair(echo)
    with pytest.raises(Invalid, match="It falls back on spare"):
        team.apply({}, remove=[("agents", "spare")])
