"""Prompt recipes, and a hosted agent's model, against a stand-in server."""

import json
import threading

import pytest

from tests.harness.agents import task
from tests.workflows.engine.building import answer, define, outbound, parked, said
from tests.workflows.engine.stand_in import Model, calling, events
from workflows import inbox

VERDICT = {"type": "object", "required": ["risk"], "properties": {"risk": {"type": "integer", "maximum": 5}}}
DOUBLE = {
    "description": "Doubles a number.",
    "input_schema": {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}},
    "compute": {"twice": "{{ input.n * 2 }}"},
}


@pytest.fixture
def prompted(team, closing):
    """Hosts the recipe `think` as `chat`, and gives its model."""

    def make(*replies, prompt=None, **recipe):
        model = closing(Model(*replies))
        team.apply(
            {
                "credentials": {"key": {"type": "bearer", "secret": "model-key-0123456789"}},
                "models": {"default": model.entry | {"credential": "key"}},
                "recipes": {"double": DOUBLE, "think": {"prompt": prompt or {}} | recipe},
                "hosted": {"chat": {"skills": ["think"]}},
            }
        )
        return model

    return make


def contents(request):
    return [message["content"] for message in request["messages"]]


def test_the_template_is_sent_with_the_credential_and_tokens_are_recorded(team, prompted):
    model = prompted("Hello.", prompt={"system": "Be brief.", "user": "Greet {{ input.name }}", "temperature": 0})
    assert team.run("think", {"name": "{{ 7 * 7 }}"}).output == "Hello."
    [request] = model.requests
    assert (contents(request.json), request.json["temperature"]) == (["Be brief.", "Greet {{ 7 * 7 }}"], 0)
    assert request.headers["Authorization"] == "Bearer model-key-0123456789"
    assert outbound("kind", "skill", "status", "input_tokens", "output_tokens") == [
        ("model", "small", "completed", 11, 5)
    ]


@pytest.mark.parametrize(
    ("replies", "output", "code"),
    [
        (['{"risk": 2}'], {"risk": 2}, ""),
        (['Here it is:\n```json\n{"risk": 2}\n```'], {"risk": 2}, ""),
        (['<think>Maybe ```json\n{"risk": 1}\n```? No.</think>\n{"risk": 4}'], {"risk": 4}, ""),
        (['The note says ```json\n{"risk": 1}\n``` but I say {"risk": 4}', '{"risk": 4}'], {"risk": 4}, ""),
        (['{"risk": 9}', '{"risk": 5}'], {"risk": 5}, ""),
        (["I cannot say.", '{"risk": 9}'], None, "invalid_output"),
        ([{"refusal": "No."}], None, "refused"),
        ([{"content": '{"risk": 2}', "finish_reason": "content_filter"}], None, "refused"),
        ([{"content": '{"ri', "finish_reason": "length"}], None, "truncated"),
        ([(200, {"choices": []})], None, "bad_reply"),
        ([(401, b"Bad key")], None, "unauthorized"),
    ],
)
def test_structured_output_is_checked_and_repaired_once(team, prompted, replies, output, code):
    model = prompted(*replies, output_schema=VERDICT)
    run = team.run("think", text="Judge")
    assert (run.output, run.error_code, len(model.asked)) == (output, code, len(replies))
    assert model.asked[0]["response_format"]["json_schema"]["schema"] == VERDICT
    for repair in model.asked[1:]:
        assert contents(repair)[-2] == replies[0]
        assert contents(repair)[-1].startswith("That does not follow the schema")


@pytest.mark.parametrize(
    ("schema", "replies", "output"),
    [
        ({"type": "string", "enum": ["low", "high"]}, ['{"result": "medium"}', '{"result": "low"}'], "low"),
        ({"enum": ["low", "high"]}, ['"high"'], "high"),
        ({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}, ["[1]"], [1]),
    ],
)
def test_a_value_that_is_no_object_is_asked_for_inside_one(team, prompted, schema, replies, output):
    model = prompted(*replies, output_schema=schema)
    assert team.run("think", text="Judge").output == output
    wanted = model.asked[0]["response_format"]["json_schema"]["schema"]
    assert (wanted["type"], wanted["required"], wanted.get("$defs")) == ("object", ["result"], schema.get("$defs"))


def test_text_reaches_the_caller_while_the_model_is_still_writing(team, prompted):
    heard, (status, lines, headers) = threading.Event(), events({"content": "One "}, {"content": "two"})

    def slowly():
        yield next(lines)
        heard.wait(30)
        yield from lines if heard.is_set() else ()

    prompted((status, slowly(), headers))
    client, chunks = team.client("chat"), []
    for event in client.stream("SendStreamingMessage", {"message": client.message("Count")}):
        if "artifactUpdate" in event:
            update = event["artifactUpdate"]
            chunks.append(update["artifact"]["parts"][0]["text"])
            heard.set()
    assert ("".join(chunks), chunks[0], update["lastChunk"]) == ("One two", "One ", True)
    assert outbound("output_tokens") == [5]


def test_a_stream_that_breaks_off_is_asked_for_again_and_replaced(team, prompted):
    model = prompted(events({"content": "Wrong st"}, finish=None), "Right.")
    assert team.client("chat").send("Go")["artifacts"][0]["parts"] == [{"text": "Right."}]
    assert len({request.headers["Idempotency-Key"] for request in model.requests}) == 1


def test_earlier_turns_are_the_same_callers_in_the_same_context(team, prompted):
    model = prompted("Hello, Ada.", "Ada.", output="{{ output }}")
    client = team.client("chat")
    context = client.send("I am Ada")["contextId"]
    client.send("Who am I?", contextId=context)
    team.client("chat", "other").send("Who was that?", contextId=context)
    client.send("Afresh")
    assert [contents(request) for request in model.asked[1:]] == [
        ["I am Ada", "Hello, Ada.", "Who am I?"],
        ["Who was that?"],
        ["Afresh"],
    ]
    assert [message["role"] for message in model.asked[1]["messages"]] == ["user", "assistant", "user"]


@pytest.mark.parametrize(("history", "turns"), [(None, 1), (True, 3)])
def test_a_step_that_is_not_the_answer_gets_earlier_turns_only_if_it_asks(team, prompted, history, turns):
    model = prompted("Fine.", prompt={"history": history})
    define(team, {"id": "think", "recipe": "think", "text": "Judge"}, {"id": "end", "set": "done"})
    client = team.client("front")
    client.send("two", contextId=client.send("one")["contextId"])
    assert len(model.asked[1]["messages"]) == turns


def test_the_oldest_turns_go_when_a_conversation_grows_long(team, prompted):
    model = prompted("Yes.")
    client = team.client("chat")
    for text in ("a" * 30_000, "b" * 30_000, "c"):
        client.send(text, contextId="long")
    assert [text[0] for text in contents(model.asked[2])] == ["b", "Y", "c"]


def test_tools_are_steps_that_a_replay_does_not_repeat(team, prompted, make_agent):
    agent = make_agent(lambda _: task("completed", {"data": {"left": 3}}))
    team.apply({"agents": {"peer": {"card": agent.url}}})
    team.set(trust_policy={"unknown": "approve"})  # so that the run is parked between the two tools
    model = prompted(
        calling("double", {"n": 21}),
        calling("peer_work", {"message": "Stock?"}),
        "42 and 3.",
        prompt={"tools": ["double", {"agent": "peer"}]},
    )
    run = team.start("think", text="Go")
    item = team.inbox()[0]
    parked(run)
    inbox.approve(team.owner, item)
    assert (team.finish(run).output, len(model.asked), len(agent.messages)) == ("42 and 3.", 3, 1)
    assert [tool["function"]["name"] for tool in model.asked[0]["tools"]] == ["double", "peer_work"]
    results = [json.loads(turn["content"]) for turn in model.asked[2]["messages"] if turn["role"] == "tool"]
    assert results == [{"twice": 42}, {"left": 3}]
    assert outbound("step") == ["think/model-1", "think/model-2", "think/tool-2-1", "think/model-3"]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (calling("erase", {}), "no tool named erase"),
        (calling("double", "{n:"), "not JSON"),
        (calling("double", {"n": "many"}), "does not fit its schema"),
    ],
)
def test_a_model_is_told_of_its_mistake_with_a_tool(team, prompted, call, told):
    model = prompted(call, '{"risk": 1}', prompt={"tools": ["double"]}, output_schema=VERDICT)
    assert team.run("think", text="Go").output == {"risk": 1}
    assert told in contents(model.asked[1])[-1]


def test_a_tool_call_of_unknown_fate_ends_the_loop(team, prompted, make_agent):
    agent = make_agent(lambda _: None)
    team.apply({"agents": {"peer": {"card": agent.url}}})
    prompted(calling("peer_work", {"message": "Pay"}), prompt={"tools": [{"agent": "peer", "skill": "work"}]})
    assert (team.run("think", text="Go").error_code, len(agent.messages)) == ("unknown_outcome", 1)


def test_the_loop_is_bounded(team, prompted):
    model = prompted(calling("double", {"n": 1}), prompt={"tools": ["double"], "max_turns": 3})
    assert (team.run("think", text="Go").error_code, len(model.asked)) == ("too_many_turns", 3)


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_streamed_tool_calls_are_put_together_however_they_are_numbered(team, prompted, indexes):
    pieces = [
        {"tool_calls": [{"index": index} | piece]}
        for n, index in enumerate(indexes, 1)
        for piece in (
            {"id": f"id{n}", "function": {"name": "double", "arguments": '{"n"'}},
            {"function": {"arguments": f": {n}}}"}},
        )
    ]
    model = prompted(events(*pieces), "Done.", prompt={"tools": ["double"]})
    team.run("think", text="Go")
    results = [(turn["tool_call_id"], json.loads(turn["content"])) for turn in model.asked[1]["messages"][2:]]
    assert results == [("id1", {"twice": 2}), ("id2", {"twice": 4})]


def test_a_steps_retry_asks_again_only_for_the_turn_that_failed(team, prompted):
    model = prompted(calling("double", {"n": 1}), (429, b"Later"), "Two.", prompt={"tools": ["double"]})
    define(team, {"id": "think", "recipe": "think", "text": "Go", "retry": {"attempts": 2, "backoff": 0}})
    assert (team.run("flow").output, [len(request["messages"]) for request in model.asked]) == ("Two.", [1, 3, 3])


def test_a_hosted_agents_model_reads_the_skill_its_input_and_an_answer_from_prose(team, prompted):
    model = prompted('{"skill": "order"}', '{"n": 12}', '{"result": true}')
    sure = {"id": "sure", "ask": {"message": "Gift wrap?", "schema": {"type": "boolean"}}}
    order = {"input_schema": DOUBLE["input_schema"], "steps": [sure], "output": ["{{ input.n }}", "{{ output }}"]}
    team.apply({"workflows": {"order": order}, "hosted": {"shop": {"skills": ["double", "order"], "model": "default"}}})
    client = team.client("shop")
    asked = client.send("A dozen, please")
    assert (said(asked), answer(client.send("Oh, go on then", taskId=asked["id"]))) == ("Gift wrap?", [12, True])
    assert [contents(request)[-1] for request in model.asked] == ["A dozen, please"] * 2 + ["Oh, go on then"]


def test_a_caller_is_asked_when_the_model_is_down(team, prompted):
    prompted((500, b"Down"))
    team.apply({"hosted": {"shop": {"skills": ["double"], "model": "default"}}})
    client = team.client("shop")
    asked = client.send("A dozen, please")
    assert answer(client.send({"data": {"n": 12}}, taskId=asked["id"])) == {"twice": 24}
