"""A long task behind a gateway, whose agent repeats the whole history in every reply."""

from tests.harness.agents import task
from workflows.models import Run
from workflows.runs import actions


def texts_of(history):
    return [message["parts"][0]["text"] for message in history]


def test_each_message_is_stored_once_and_every_reply_has_the_agents_history(team, make_agent):
    history = []

    def script(message):
        history.append(message)
        return task("input-required", said="More?") | {"history": list(history)}

    team.apply({"agents": {"inner": {"card": make_agent(script).url}}, "hosted": {"front": {"agent": "inner"}}})
    caller = team.client("front")
    task_id = caller.send("0")["id"]
    for turn in range(1, 16):
        if turn == 13:
            history[10] = history[10] | {"parts": [{"text": "Struck out"}]}
        if turn % 2:
            message = caller.message(str(turn), taskId=task_id)
            reply = next(caller.stream("SendStreamingMessage", {"message": message}))["task"]
        else:
            reply = caller.send(str(turn), taskId=task_id)
        assert texts_of(reply["history"]) == texts_of(history)
    assert texts_of(caller.call("GetTask", {"id": task_id})["history"]) == texts_of(history)

    entries = actions.event_log_of(Run.objects.get()).entries
    stored = [len(entry.relayed.snapshot.history) for entry in entries if entry.relayed]
    assert stored[9:] == [1, 1, 1, 1, 4, 1, 1]
