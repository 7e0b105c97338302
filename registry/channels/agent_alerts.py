"""The alerts about registered agents and MCP servers. Raise them in the transaction that makes the change."""

from registry.channel_models import Topic
from registry.channels.alerts import raise_alert
from registry.channels.notices import Notice, admin_page
from registry.directory import Directory
from registry.models import Peer


def became_unhealthy(peer: Peer, error: str) -> None:
    _raise(peer, Topic.AGENT_UNHEALTHY, f"The {peer.kind} {peer.name} is unhealthy", error)


def checked(peer: Peer, reasons_before: list[str]) -> None:
    """Raise an alert if a card or a list of tools is held for a reason that it was not held for before."""
    if not set(peer.held_reasons) <= set(reasons_before):
        subject = f"A changed {peer.description_noun} of the {peer.kind} {peer.name} is held"
        text = "\n".join([*peer.held_reasons, f"Calls go on with the accepted {peer.description_noun}."])
        _raise(peer, Topic.CARD_HELD, subject, text)


def _raise(peer: Peer, topic: Topic, subject: str, text: str) -> None:
    link = admin_page(peer.account, f"registry/{peer._meta.model_name}/{peer.pk}/change/")
    notice = Notice(subject, text, link, f"Open the {peer.kind}", {peer.section.removesuffix("s"): peer.name})
    raise_alert(Directory(peer.account), topic, notice)
