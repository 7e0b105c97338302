"""The trust levels of agents and MCP servers, the community catalogue, and an account's policy for each level."""

from operator import attrgetter
from typing import Any

from django.db import transaction
from django.db.models import Count, Q

from accounts.models import Account
from accounts.roles import Actor, Right
from accounts.scope import all_accounts
from audit import changes
from audit.models import Invocation
from plumbing.errors import Invalid, Problem
from plumbing.text import storable
from protocol.a2a.card import Card, Skill
from protocol.errors import CallError
from protocol.types import State
from registry import cards
from registry.directory import Directory
from registry.models import PEERS, Agent, Listing, Peer, Trust, VerifiedCard
from registry.specs import recorded_address

ENDORSEMENTS_NEEDED = 2
VERDICTS = ("allow", "approve", "deny")


def needs_approval(account: Account, peer: Peer) -> bool:
    """Apply the account's policy to a call that is about to be made. Raises if it may not be made at all."""
    if not account.outbound:
        message = f"The operator has switched off this account's calls to {peer.kind}s."
        raise CallError("denied", message, nothing_ran=True)
    verdict = account.trust_policy.get(peer.trust, "allow")
    if verdict == "deny":
        message = f"The account's policy denies calls to {peer.name}, whose trust level is {peer.trust}."
        raise CallError("denied", message, nothing_ran=True)
    return verdict == "approve"


def level_of(peer: Peer) -> Trust:
    as_published = peer.as_published
    if as_published and VerifiedCard.objects.filter(card_url=peer.identifying_url).exists():
        return Trust.VERIFIED
    if peer.spec.trust == Trust.SELF_HOSTED:
        return Trust.SELF_HOSTED
    listing = Listing.objects.filter(card_url=peer.identifying_url).annotate(votes=Count("endorsed_by"))
    if isinstance(peer, Agent) and as_published and listing.filter(votes__gte=ENDORSEMENTS_NEEDED).exists():
        return Trust.COMMUNITY
    return Trust.UNKNOWN


def check_right_to_declare(actor: Actor, before: str, declared: str, *, moved: bool) -> None:
    """Changing an entry's `trust` needs a right, and so does taking that trust to another address."""
    if declared != before or (moved and declared != Trust.UNKNOWN):
        actor.require(Right.OPERATE if declared == Trust.VERIFIED else Right.GOVERN)


def _log_and_update_levels(actor: Actor, action: str, url: str, kind: str = "card") -> None:
    """Log an action on an address, and update the trust level of what every account has registered there."""
    peers: list[Peer] = []
    with all_accounts():
        for model in PEERS:
            peers += model.objects.filter(**{model.url_field: url}).select_related("account")
    peers.sort(key=attrgetter("account_id"))
    own = [peer.recorded_url for peer in peers if peer.account == actor.account]
    changes.log_action(actor, action, kind, own[0] if own else url)
    with all_accounts():
        for peer in peers:
            level = level_of(peer)
            if level != peer.trust:
                # One account does not learn the names of another's members.
                name = actor.name if actor.operator or peer.account == actor.account else "the catalogue"
                changes.log_change(Actor(peer.account, name), "changed", "trust", peer.name, peer.trust, level)
                type(peer).objects.filter(pk=peer.pk).update(trust=level)


def check_verifiable(peer: Peer) -> None:
    """Verifying vouches for the card's endpoint in every account, and this agent may never have called it."""
    if not peer.as_published:
        raise Invalid(Problem("Only the endpoint that a card announces can be verified.", ("endpoint",)))


@transaction.atomic
def set_verified(actor: Actor, peer: Peer, verified: bool) -> None:
    """Verify the agent's card or the MCP server's address for every account, or withdraw that."""
    actor.require(Right.OPERATE)
    url = peer.identifying_url
    kind = "card" if isinstance(peer, Agent) else "address"
    if verified:
        check_verifiable(peer)
        _, created = VerifiedCard.objects.get_or_create(card_url=url)
        if created:
            _log_and_update_levels(actor, "verified", url, kind)
    else:
        deleted, _ = VerifiedCard.objects.filter(card_url=url).delete()
        if deleted:
            _log_and_update_levels(actor, "unverified", url, kind)


def verify_if_declared(actor: Actor, peer: Peer) -> None:
    """An entry with `trust: verified` verifies its address when the operator applies it."""
    if peer.spec.trust == Trust.VERIFIED and actor.operator and peer.as_published:
        set_verified(actor, peer, True)


def share(actor: Actor, agent: Agent) -> Listing:
    """List an agent in the catalogue, with what its card says to someone who has no credential."""
    actor.require(Right.GOVERN)
    if "?" in agent.card_url:
        raise Invalid("A card address with a query cannot be shared: the query may hold a secret.")
    try:
        card = cards.fetch(Directory(actor.account), agent.card_url).card
    except CallError as error:
        raise Invalid(f"Only a public card can be shared. {error.message}") from None
    details = _listed_details(card) | {"shared_by": actor.account}
    with transaction.atomic():
        listing, created = Listing.objects.get_or_create(card_url=agent.card_url, defaults=details)
        if created:
            _log_and_update_levels(actor, "shared", agent.card_url)
    return listing


def refresh_listing(fetched: cards.FetchedCard) -> None:
    """Bring the catalogue up to date with a card that any account has fetched."""
    if fetched.is_public:
        Listing.objects.filter(card_url=fetched.url).update(**_listed_details(fetched.card))


def _listed_details(card: Card) -> dict[str, Any]:
    return {
        "name": storable(card.name, 200),
        "description": storable(card.description, 2000),
        "skills": storable("\n".join(map(_describe_skill, card.skills)), 20_000),
    }


def _describe_skill(skill: Skill) -> str:
    """One line with all that a search may look for."""
    title = skill.id if skill.name in ("", skill.id) else f"{skill.name} ({skill.id})"
    tags = f" [{', '.join(skill.tags)}]" if skill.tags else ""
    return f"{title}: {skill.description}{tags}"


@transaction.atomic
def unshare(actor: Actor, listing: Listing) -> None:
    is_own = listing.shared_by_id == actor.account.pk
    actor.require(Right.GOVERN if is_own else Right.OPERATE)
    listing.delete()
    _log_and_update_levels(actor, "unshared", listing.card_url)


@transaction.atomic
def endorse(actor: Actor, agent: Agent, endorsed: bool = True) -> None:
    actor.require(Right.GOVERN)
    listing = Listing.objects.select_for_update().filter(card_url=agent.card_url).first()
    if listing is None:
        raise Invalid("This agent is not in the catalogue.")
    if not endorsed:
        listing.endorsed_by.remove(actor.account)
    elif listing.shared_by_id == actor.account.pk:
        raise Invalid("An account cannot endorse what it shared.")
    elif not agent.as_published or not _has_called(agent):
        raise Invalid("Call this agent successfully, at the address on its card, before you endorse it.")
    else:
        listing.endorsed_by.add(actor.account)
    _log_and_update_levels(actor, "endorsed" if endorsed else "unendorsed", agent.card_url)


def _has_called(agent: Agent) -> bool:
    """Whether the account has completed a call to the agent at its present address."""
    calls = Invocation.objects.filter(direction=Invocation.Direction.OUTBOUND, kind=Invocation.Kind.AGENT)
    at_address = Q(address=recorded_address(agent.interface.url))
    # Records name only the variable, which may have held another address before the agent last changed.
    by_variable = Q(address=agent.recorded_address, started_at__gte=agent.updated_at)
    return calls.filter(at_address | by_variable, agent=agent.name, status=State.COMPLETED).exists()
