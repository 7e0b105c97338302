from tests.harness.channels import add_channel, notify, tried
from tests.workflows.building import in_turn


def test_a_channel_is_listed_tested_and_retried(team, dragoman, make_server):
    def channel(*words, **options):
        return dragoman("channel", *words, "--account", team.slug, **options)

    slack = make_server(in_turn((404, b"no_service"), b"ok", (404, b"no_service"), b"ok"))
    add_channel(team, slack, "slack", alerts=["budget"])
    assert channel("list").out == "ops\tslack\tbudget\tnever tried\n"
    assert "Did you mean 'ops'?" in channel("test", "opss", exits=1).err
    assert channel("test", "ops", exits=1).err == "The test failed. HTTP 404: no_service"
    channel("test", "ops")

    message = notify(team)
    newest, _ = channel("outbox", "ops", "--state", "failed").out.splitlines()
    assert newest.split("\t")[2:] == ["ops", "failed", "Message from flow", "HTTP 404: no_service"]
    channel("retry", "--message", message.pk)
    tried(team, 3)
    assert channel("retry", "ops").err == "Messages to be tried again: 0.\n"
    assert channel("list").out.endswith("\tdelivered\n")
