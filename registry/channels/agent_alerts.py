"""The alerts about registered agents. Raise them in the transaction that changes the agent."""

from registry.channel_models import Topic
from registry.channels.alerts import raise_alert
from registry.channels.notices import Notice, admin_page
from registry.directory import Directory
from registry.models import Agent


def became_unhealthy(agent: Agent, error: str) -> None:
    _raise(agent, Topic.AGENT_UNHEALTHY, f"The agent {agent.name} is unhealthy", error)


def held_reasons(agent: Agent) -> list[str]:
    return agent.held["reasons"] if agent.held else []


def card_checked(agent: Agent, reasons_before: list[str]) -> None:
    """Raise an alert if the agent's card is held for a reason that it was not held for before."""
    reasons = held_reasons(agent)
    if not set(reasons) <= set(reasons_before):
        text = "\n".join([*reasons, "Calls go on with the accepted card."])
        _raise(agent, Topic.CARD_HELD, f"A changed card of the agent {agent.name} is held", text)


def _raise(agent: Agent, topic: Topic, subject: str, text: str) -> None:
    link = admin_page(agent.account, f"registry/agent/{agent.pk}/change/")
    notice = Notice(subject, text, link, "Open the agent", {"agent": agent.name})
    raise_alert(Directory(agent.account), topic, notice)
