"""The API tokens and keys that a member made, which go on working after the member has left."""

from collections import defaultdict
from collections.abc import Collection

from django.db import transaction
from django.db.models import Q

from accounts.models import Member, Token
from accounts.roles import Actor
from audit.models import Change
from dragoman import tenants, users
from hosted import publishing
from hosted.models import Key

Secret = Token | Key


def secrets_by_maker() -> dict[str, list[Secret]]:
    """The account's valid tokens and keys, by the name that the change log has for who made each."""
    makers = _makers_by_hint()
    tokens = Token.objects.filter(revoked_at=None).order_by("pk")
    keys = Key.objects.filter(revoked_at=None).select_related("caller__agent").order_by("pk")
    secrets: list[Secret] = [*tokens, *keys]
    found = defaultdict(list)
    for secret in secrets:
        if secret.is_valid:
            found[makers.get(secret.hint, "")].append(secret)
    return dict(found)


def secrets_made_by(name: str) -> list[Secret]:
    return secrets_by_maker().get(name, [])


def secrets_left_behind() -> dict[str, list[Secret]]:
    """The valid tokens and keys of people who are no longer members, by their makers."""
    removed = set(Change.objects.filter(kind="member", action="removed").values_list("name", flat=True))
    if not removed:
        return {}
    former = removed - {str(member) for member in Member.objects.select_related("user")}
    return {maker: secrets for maker, secrets in secrets_by_maker().items() if maker in former}


def _makers_by_hint() -> dict[str, str]:
    """A key that was made through the API counts as made by the maker of the token."""
    creations = Q(action="created", kind__in=("token", "key"))
    renamings = Q(action="renamed", kind=users.LOGGED_KIND)
    makers: dict[str, str] = {}
    token_hints: dict[str, str] = {}  # by the name under which the token acts
    for change in Change.objects.filter(creations | renamings).order_by("pk"):
        if change.action == "renamed":
            makers |= {hint: change.name for hint, maker in makers.items() if maker == change.before}
            continue
        assert change.after
        hint = change.after["hint"]
        makers[hint] = makers[token_hints[change.actor]] if change.actor in token_hints else change.actor
        if change.kind == "token":
            token_hints[f"token {change.name}"] = hint
    return makers


def describe(secret: Secret) -> str:
    if isinstance(secret, Token):
        return f"API token {secret.name_for_log} ({secret.role})"
    return f"Key {secret.hint} of {secret.caller.agent.name}/{secret.caller.name}"


@transaction.atomic
def revoke_made_by(actor: Actor, name: str, hints: Collection[str]) -> list[Secret]:
    """Revoke those of a person's tokens and keys that have these hints, and return them."""
    chosen = [secret for secret in secrets_made_by(name) if secret.hint in hints]
    for secret in chosen:
        if isinstance(secret, Token):
            tenants.revoke(actor, secret)
        else:
            publishing.revoke_key(actor, secret)
    return chosen


@transaction.atomic
def remove_member(actor: Actor, member: Member, hints: Collection[str]) -> list[Secret]:
    """Remove a member, and revoke the chosen tokens and keys of theirs. Return those."""
    tenants.set_member(actor, member.user, None)
    return revoke_made_by(actor, str(member), hints)
