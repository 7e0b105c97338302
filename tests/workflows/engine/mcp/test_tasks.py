"""Following a tool's task, as the tasks extension has it. The SDK serves no such tasks, so the server is scripted."""

import pytest

from tests.harness.services import eventually
from tests.harness.tool_servers import form, rpc_error, said
from tests.workflows.building import in_turn, outbound, parked
from workflows.runs import actions, inbox

WORK = {"tool": "work"}


def task(status, **more):
    return {"taskId": "t-1", "status": status, "pollIntervalMs": 20} | more


DONE = task("completed", result=said("Done."))


@pytest.fixture
def polled(make_mcp_server):
    """A server whose tool gives a task, and whose `tasks/get` gives each of these in turn."""

    def make(*polls):
        server = make_mcp_server(lambda _: task("working", resultType="task"))
        server.methods["tasks/get"] = in_turn(*polls)
        server.methods["tasks/update"] = lambda _: {}
        server.methods["tasks/cancel"] = lambda _: {}
        return server

    return make


def test_a_task_is_polled_through_outages_and_holds_no_thread(team, flow, polled):
    server = polled(task("working", pollIntervalMs=400), (502, b""), DONE)
    flow(server, WORK)
    run = team.start("flow")
    parked(run)
    assert team.finish(run).output == "Done."
    assert len(server.received()) == 1
    assert outbound("status", "task_id") == [("completed", "t-1")]
    assert (server.requests[-1].headers["Mcp-Method"], server.requests[-1].headers["Mcp-Name"]) == ("tasks/get", "t-1")
    capabilities = server.received()[0]["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    assert capabilities["extensions"] == {"io.modelcontextprotocol/tasks": {}}


def test_a_tasks_question_is_asked_once_though_it_shows_for_longer(team, flow, polled):
    asking = task("input_required", inputRequests={"who": form("Who?", name={"type": "string"})})
    server = polled(asking, asking, asking, DONE)
    server.methods["tasks/update"] = in_turn(None, {})
    flow(server, WORK)
    run = team.start("flow")
    [item] = team.inbox()
    parked(run)
    inbox.answer(team.owner, item, "Ana")
    assert team.finish(run).output == "Done."
    assert server.received("tasks/update")[-1]["inputResponses"] == {
        "who": {"action": "accept", "content": {"name": "Ana"}}
    }
    assert len(server.received()) == 1


@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [
        (task("completed", result=said("Sold out.", isError=True)), "tool_error", "Sold out."),
        (task("failed", error={"code": -32603, "message": "Disk full"}), "tool_error", "Disk full"),
        (task("cancelled", statusMessage="By an operator"), "tool_canceled", "By an operator"),
        (rpc_error(-32602, "Task not found"), "unknown_outcome", "Task not found"),
    ],
)
def test_a_task_that_gives_no_result(team, flow, polled, ending, code, words):
    server = polled(ending)
    flow(server, WORK)
    run = team.run("flow")
    assert (run.error_code, len(server.received())) == (code, 1)
    assert words in run.error_message


def test_a_cancel_reaches_the_task(team, flow, polled):
    server = polled(task("working", pollIntervalMs=60_000))
    flow(server, WORK)
    run = team.start("flow")
    parked(run)
    actions.cancel_run(team.owner, run)
    eventually(lambda: server.received("tasks/cancel"))
    assert server.received("tasks/cancel")[0]["taskId"] == "t-1"


@pytest.mark.parametrize(("later", "calls"), [([DONE], 1), ([task("cancelled"), DONE], 2)])
def test_a_retry_goes_back_to_a_task_that_outlived_its_timeout(team, flow, polled, later, calls):
    """A second task is started only once the first is known to be canceled."""
    after_cancel = in_turn(task("working"), *later)
    server = polled(lambda params: after_cancel(params) if server.received("tasks/cancel") else task("working"))
    flow(server, WORK | {"timeout": 1, "retry": {"attempts": 5, "backoff": 0.01}})
    assert team.run("flow").output == "Done."
    assert len(server.received()) == calls
