"""Channels that lead to a test's own servers."""

from registry.channel_models import OutboxMessage
from registry.channels import sending
from tests.harness.services import eventually

SIGNING_SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
SECRET_PATH = "/services/T0000/B0000/a-long-secret-token"


def add_channel(team, receiver, type="webhook", name="ops", alerts=()):
    if type == "webhook":
        credential = {"type": "signing_secret", "secret": SIGNING_SECRET}
        channel = {"url": f"{receiver.url}/in"}
    else:
        credential = {"type": "secret_url", "secret": receiver.url + SECRET_PATH}
        channel = {}
    channel |= {"type": type, "credential": f"{name}-secret", "alerts": list(alerts)}
    team.apply({"credentials": {f"{name}-secret": credential}, "channels": {name: channel}})


def tried(team, count=1):
    """The team's messages, oldest first, once that many have had an attempt. It does not wait for the worker's turn."""
    messages = OutboxMessage.objects.order_by("created_at")

    def are_tried():
        sending.send_now(team.account)
        return messages.filter(state__in=("delivered", "retrying", "failed")).count() >= count

    eventually(are_tried, what=f"{count} messages to be tried")
    return list(messages)


def notify(team, message="Hello", **more):
    """Run a workflow that notifies the channel `ops`, and give the outbox's message once it has had an attempt."""
    step = {"id": "tell", "notify": {"channel": "ops", "message": "{{ input.message }}", **more}}
    team.apply({"workflows": {"flow": {"steps": [step]}}})
    run = team.run("flow", {"message": message})
    assert run.state == "completed", run.error_message
    return tried(team, OutboxMessage.objects.count())[-1]
