from tests.harness.channels import add_channel, notify, tried
from tests.workflows.building import define, in_turn


def test_a_failed_message_is_found_and_retried(team, api, make_server):
    add_channel(team, make_server(in_turn((404, b"no_service"), (404, b"no_service"), b"ok")), "slack")
    test = api.ok("POST", "channels/ops/test/")
    assert (test["topic"], test["state"], test["error"]) == ("test", "failed", "HTTP 404: no_service")
    message = notify(team)
    [found] = api.ok("GET", f"outbox/?channel=ops&state=failed&run_id={message.run_id}")["results"]
    assert (found["id"], found["text"], found["attempts"]) == (str(message.pk), "Hello", 1)
    assert api.ok("POST", "channels/ops/retry/") == {"messages": 1}
    tried(team, 2)
    assert api.ok("GET", f"outbox/{message.pk}/")["state"] == "delivered"
    api.refused(409, "POST", f"outbox/{message.pk}/retry/")
    assert api.ok("POST", f"outbox/{test['id']}/retry/")["attempts"] == 0


def test_a_token_cannot_decide_an_approval_that_names_members(team, api):
    define(team, {"id": "sign", "approval": {"message": "Pay?", "to": ["ana@example.com"]}})
    team.start("flow")
    [item] = team.inbox()
    assert api.ok("GET", f"inbox/{item.pk}/")["to"] == ["ana@example.com"]
    assert api.refused(403, "POST", f"inbox/{item.pk}/approve/")["message"].startswith("Only ana@example.com may")
