"""Calling a hosted agent as an MCP server."""

import pytest

from tests.workflows.building import outbound
from workflows.models import Run
from workflows.runs import actions, inbox

ONE = {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.fixture
def call_hosted(team):
    """Hosts the steps as the tool `inner`, and has the workflow `flow` call it."""

    def define(*steps, more=None, **call):
        inner = {"input_schema": ONE, "steps": list(steps)}
        team.apply({"workflows": {"inner": inner}, "hosted": {"desk": {"skills": ["inner"]}}} | (more or {}))
        team.apply(
            {
                "credentials": {"key": {"type": "api_key", "secret": team.client("desk").key}},
                "mcp_servers": {"desk": {"url": f"{team.url}/mcp/{team.slug}/desk", "credential": "key"}},
                "workflows": {"flow": {"steps": [{"id": "call", "mcp": "desk", "tool": "inner"} | call]}},
            }
        )

    return define


def test_an_approval_is_a_task_whose_question_is_answered(team, call_hosted):
    call_hosted({"id": "review", "approval": {"message": "Go?"}}, {"id": "colour", "ask": {"message": "Colour?"}})
    run = team.start("flow")
    [approval] = team.inbox()
    inbox.approve(team.owner, approval)
    [question] = team.inbox()
    assert (question.run_id, question.message) == (run.pk, "Colour?")
    inbox.answer(team.owner, question, "blue")
    assert team.finish(run).output == "blue"
    assert Run.objects.filter(name="inner").count() == 1


@pytest.mark.parametrize("value", [[1, 2], 0, False, "text"])
def test_a_value_and_an_image_s_name_arrive_as_they_were(team, call_hosted, value):
    image = {"name": "dot.png", "media_type": "image/png", "bytes": "iVBORw0KGgo="}
    inner = {"steps": [{"id": "nothing", "set": 1}], "output": value, "files": image}
    call_hosted(more={"workflows": {"inner": inner}})
    outcome = actions.outcome_of(Run.objects.get(pk=team.run("flow").pk))
    assert outcome.output == value
    assert outcome.files == [image]


def test_its_unknown_outcome_is_not_retried(team, call_hosted, make_agent):
    agent = make_agent(lambda _: None)
    more = {"agents": {"peer": {"card": agent.url}}}
    call_hosted({"id": "pay", "agent": "peer"}, more=more, retry={"attempts": 3, "backoff": 0.01})
    assert (team.run("flow").error_code, len(agent.messages)) == ("unknown_outcome", 1)


def test_a_circle_of_tools_ends(team, call_hosted, settings):
    settings.LIMIT_HOPS = 2
    call_hosted({"id": "nothing", "set": 1})
    again = {"id": "again", "mcp": "desk", "tool": "inner", "retry": {"attempts": 3, "backoff": 0.01}}
    team.apply({"workflows": {"inner": {"input_schema": ONE, "steps": [again]}}})
    assert team.run("flow").error_code == "hop_limit"
    assert outbound("kind") == ["mcp", "mcp"]
