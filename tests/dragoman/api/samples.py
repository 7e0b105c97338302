"""An account with one of everything."""

from types import SimpleNamespace

from audit.models import Change, Invocation
from hosted import publishing
from hosted.models import HostedAgent
from registry.channel_models import Topic
from registry.channels import outbox
from registry.channels.notices import Notice
from tests.harness.agents import task
from tests.harness.services import eventually
from workflows.models import Run
from workflows.runs import external_events
from workflows.runs.starting import Origin

SECRET_WORD = "zanzibar"  # in every payload, and in no definition
BUNDLE = """
recipes:
  echo: {compute: "{{ input }}"}
workflows:
  review:
    steps: [{id: review, approval: {message: "Pay {{ input.to }}?"}}]
    output: "{{ steps.review.output.comment }}"
  failing:
    steps:
      - {id: first, set: "{{ run.id }}"}
      - {id: second, fail: {message: "No {{ input.to }}"}}
  asking:
    steps: [{id: colour, ask: {message: "Which colour for {{ input.to }}?"}}]
hosted:
  desk: {skills: [echo, asking], callers: {acme: {}}}
"""


def questioning(message):
    if message.get("taskId"):
        return task("completed", *message["parts"])
    return task("input-required", said=f"Which {SECRET_WORD}?")


def populate(team, peer, tools):
    """`peer` is an agent that asks a question, and `tools` is an MCP server."""
    team.apply(BUNDLE)
    team.apply(
        {
            "credentials": {"key": {"type": "bearer", "secret": SECRET_WORD}},
            "agents": {"peer": {"card": peer.url}},
            "models": {"default": {"base_url": peer.url, "model": "small"}},
            "triggers": {"daily": {"every": "1d", "run": "echo"}},
            "guardrails": {"cards": {"find": ["card_number"]}},
            "channels": {"ops": {"type": "email", "to": ["ops@example.com"]}},
            "workflows": {"relay": {"steps": [{"id": "peer", "agent": "peer", "input": "{{ input }}"}]}},
        }
    )
    team.apply({"mcp_servers": {"crm": {"url": {"env": "CRM_URL", "value": tools.url}}}})
    given = {"to": SECRET_WORD}
    started = {name: team.start(name, given) for name in ("review", "relay", "asking")}
    failed, done = team.run("failing", given), team.run("echo", given)
    _, question, approval = team.inbox(3)
    with team.scope():
        eventually(Run.objects.filter(pk=started["asking"].pk, state="input-required").exists)
        key = publishing.create_key(team.owner, HostedAgent.objects.get(), "acme")[0]
        event = external_events.send_as_member(team.owner, "paid", SECRET_WORD, SECRET_WORD, Origin())
        call = Invocation.objects.get(agent="peer")
        message = outbox.new_message(team.account, Topic.NOTIFY, Notice("Hi", SECRET_WORD), channel="ops")
        message.save()
        change = Change.objects.get(kind="credential")
    things = {"failed": failed, "done": done, "question": question, "approval": approval, "key": key, "call": call}
    things |= {"message": message, "change": change}
    return SimpleNamespace(event=event.event_id, **{name: thing.pk for name, thing in (started | things).items()})
