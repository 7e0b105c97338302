"""Actions on accounts and on their members, invitations and tokens. Each change is logged."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.conf import settings as django_settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts import groups, sign_in
from accounts.models import Account, Invitation, Member, Token, display_name
from accounts.networks import AllowedNetwork
from accounts.roles import Actor, Right, Role
from accounts.scope import all_accounts, scope
from audit import changes
from dragoman import invitation_mail, users
from plumbing import mail, validation
from plumbing.errors import Invalid, Problem, errors_at
from registry.models import Trust
from registry.trust import VERDICTS
from workflows.budgets.specs import read_budget

OPERATOR_SETTINGS = (
    "allowed_networks",
    "webhook_networks",
    "inbound",
    "outbound",
    "max_running",
    "max_queued",
    "queue",
)
OWNER_SETTINGS = ("name", "trust_policy", "keep_exchanges", "retention_days", "budget", "group_roles")
INVITATION_DAYS = 7


def operator(account: Account, name: str) -> Actor:
    return Actor(account, name, operator=True)


@transaction.atomic
def create_account(operator_name: str, slug: str, **settings: Any) -> Account:
    """Create an account. The caller must have checked that the operator is asking."""
    with errors_at("slug"):
        validation.read(slug, validation.Name)
    account, created = Account.objects.get_or_create(slug=slug)
    if not created:
        raise Invalid(Problem(f"There is an account named {slug} already.", ("slug",)))
    actor = operator(account, operator_name)
    changes.log_change(actor, "created", "account", slug)
    return update_account(actor, **settings)


@transaction.atomic
def update_account(actor: Actor, **settings: Any) -> Account:
    account = changes.lock_account(actor.account.pk)
    settings = {key: _clean_setting(key, value) for key, value in settings.items()}
    after = {key: value for key, value in settings.items() if value != getattr(account, key)}
    before = {key: getattr(account, key) for key in after}
    for key, value in after.items():
        actor.require(Right.GOVERN if key in OWNER_SETTINGS else Right.OPERATE)
        setattr(account, key, value)
    try:
        account.clean_fields()
    except ValidationError as error:
        problems = []
        for key, messages in error.message_dict.items():
            problems += [Problem(message, (key,)) for message in messages]
        raise Invalid(*problems) from None
    if after:
        account.save(update_fields=list(after))
        changes.log_change(actor, "changed", "account", account.slug, before, after)
    if "group_roles" in after:
        with scope(account.pk):
            _apply_group_roles(replace(actor, account=account))
    account.refresh_from_db()
    return account


def parse_networks(key: str, given: list[str]) -> list[str]:
    """Normalise the networks given for the setting `key`, and drop duplicates."""
    try:
        networks = [str(AllowedNetwork.parse(network)) for network in given]
    except ValueError as error:
        raise Invalid(Problem(str(error), (key,))) from None
    return list(dict.fromkeys(networks))


def _clean_trust_policy(key: str, policy: dict[str, str]) -> dict[str, str]:
    for level, verdict in policy.items():
        if level not in Trust.values or verdict not in VERDICTS:
            message = f"Give each of {', '.join(Trust.values)} one of {', '.join(VERDICTS)}."
            raise Invalid(Problem(message, (key,)))
    # "allow" is the default, so it is not stored.
    return {level: verdict for level, verdict in policy.items() if verdict != "allow"}


def _clean_budget(key: str, budget: Any) -> list[Any]:
    with errors_at(key):
        read_budget(budget)
    return [budget] if isinstance(budget, dict) else budget or []


# The settings that need more than their model field's validation.
_CLEANERS: dict[str, Callable[[str, Any], Any]] = {
    "allowed_networks": parse_networks,
    "webhook_networks": parse_networks,
    "trust_policy": _clean_trust_policy,
    "budget": _clean_budget,
    "group_roles": groups.clean,
}


def _clean_setting(key: str, value: Any) -> Any:
    return _CLEANERS[key](key, value) if key in _CLEANERS else value


def get_or_create_user(email: str, password: str | None = None, by: str = "operator") -> User:
    """Return the user of an address that the operator vouches for. A given password replaces the user's own."""
    existing = User.objects.filter(username=users.clean_email(email)).first()
    if existing and password is None:
        return existing
    return users.confirm_address(email, by, password)


@transaction.atomic
def set_member(actor: Actor, user: User, role: str | None, group: str = "") -> None:
    """Add a member or change their role. With no role, remove the member.

    An account has one member for each email address, so `user` replaces a member who shares it.
    """
    actor.require(Right.GOVERN)
    changes.lock_account(actor.account.pk)
    memberships = _memberships_of(user)
    member = memberships.first()
    old_role = member.role if member else None
    if old_role == role and (member is None or (member.user_id, member.group) == (user.pk, group)):
        return

    loses_ownership = old_role == Role.OWNER and role != Role.OWNER
    if loses_ownership and not actor.operator and Member.objects.filter(role=Role.OWNER).count() == 1:
        raise Invalid("The account would be left without an owner.")

    if role is None:
        action = "removed"
        memberships.delete()
    elif member:
        action = "changed"
        memberships.update(user=user, role=Role(role), group=group)
    else:
        action = "created"
        Member.objects.create(account=actor.account, user=user, role=Role(role), group=group)

    # An older invitation to this user, or one that they made as an owner, could undo the change.
    if not group:
        _revoke_invitations(actor, Q(email=display_name(user).lower()))
    if loses_ownership:
        _revoke_invitations(actor, Q(invited_by=display_name(user)))
    if member:
        _delete_unused_invited_user(member.user_id)
    before = _role_for_log(member.role, member.group) if member else None
    changes.log_change(actor, action, "member", display_name(user), before, _role_for_log(role, group))


def _memberships_of(user: User) -> QuerySet[Member]:
    same_person = Q(user=user)
    if user.email:
        same_person |= Q(user__email=user.email)
    return Member.objects.filter(same_person)


def _role_for_log(role: str | None, group: str) -> Any:
    return {"role": role, "group": group} if group else role


def follow_groups(actor: Actor, user: User, names: list[str]) -> None:
    """Give the user the role that the account has for these groups, or none. A role that a person gave stays."""
    if _memberships_of(user).filter(group="").exists():
        return
    rule = groups.rule_for(actor.account.group_roles, names)
    if rule:
        set_member(actor, user, rule["role"], rule["group"])
    else:
        set_member(actor, user, None)


def _apply_group_roles(actor: Actor) -> None:
    """Apply changed rules at once, to the groups that each member had at their last sign-in."""
    identities = SocialAccount.objects.filter(provider=django_settings.OIDC_ISSUER)
    # Owners go last, so that one who takes over from them is there first.
    members = Member.objects.exclude(group="").select_related("user")
    for member in sorted(members, key=lambda member: member.role == Role.OWNER):
        identity = identities.filter(user=member.user).first()
        follow_groups(actor, member.user, identity.extra_data.get("groups", []) if identity else [])


def _revoke_invitations(actor: Actor, which: Q) -> None:
    for invitation in Invitation.objects.filter(which, revoked_at=None, expires_at__gt=timezone.now()):
        revoke(actor, invitation)


def _delete_unused_invited_user(user_id: int) -> None:
    """Delete a user that an invitation created, once it is a member of no account."""
    with all_accounts():
        members = Member.objects.values("user")
        sign_in.invited_users().filter(pk=user_id).exclude(pk__in=members).delete()


@transaction.atomic
def invite(actor: Actor, email: str, role: str) -> str:
    """Create an invitation, and return the secret for its single-use link."""
    actor.require(Right.GOVERN)
    invitation = Invitation(
        account=actor.account,
        email=users.clean_email(email),
        role=Role(role),
        invited_by=actor.name,
    )
    secret = invitation.generate(timedelta(days=INVITATION_DAYS).total_seconds())
    invitation.save()
    changes.log_action(actor, "created", "invitation", invitation.name_for_log, after=role)
    invitation_mail.send(invitation, secret)
    return secret


def find_invitation(secret: str) -> Invitation | None:
    digest = Invitation.digest_of(secret)
    with all_accounts():
        invitation = Invitation.objects.select_related("account").filter(digest=digest).first()
    return invitation if invitation and invitation.is_valid else None


def may_choose_password(invitation: Invitation) -> bool:
    """Whether the link lets its holder choose a password, and not only join as a user who is signed in.

    Without mail, nobody can take their address back from someone who joined another account under it.
    The invitation then makes a second invited user, so that the first cannot keep them out.
    """
    owners = sign_in.users_with_address(invitation.email).exclude(pk__in=sign_in.invited_users())
    if django_settings.OIDC_REQUIRED or owners.exists():
        return False
    return not (mail.is_configured() and is_member_elsewhere(invitation))


def is_member_elsewhere(invitation: Invitation) -> bool:
    with all_accounts():
        return Member.objects.filter(user__email=invitation.email).exclude(account=invitation.account).exists()


@transaction.atomic
def accept_invitation(invitation: Invitation, user: User) -> None:
    if display_name(user).lower() != invitation.email:
        raise Invalid(f"This invitation is for {invitation.email}.")
    with scope(invitation.account_id):
        changes.lock_account(invitation.account_id)  # A removal takes its locks in this order too.
        if not _mark_revoked(invitation):
            raise Invalid("This invitation has been used or withdrawn.")
        actor = Actor(invitation.account, f"{invitation.email} (invited)")
        set_member(actor, user, invitation.role)


@transaction.atomic
def create_token(actor: Actor, role: str, name: str = "", expires: float | None = None) -> tuple[Token, str]:
    """Create a token. Return it with its secret, which is not stored."""
    actor.require(Right.GOVERN)
    token = Token(account=actor.account, role=Role(role), name=name[:100])
    secret = token.generate(expires)
    token.save()
    details = {"hint": token.hint, "role": role}
    changes.log_action(actor, "created", "token", token.name_for_log, after=details)
    return token, secret


@transaction.atomic
def revoke(actor: Actor, secret: Token | Invitation) -> None:
    actor.require(Right.GOVERN)
    if _mark_revoked(secret):
        kind = type(secret).__name__.lower()
        changes.log_action(actor, "revoked", kind, secret.name_for_log, before={"role": secret.role})


def _mark_revoked(secret: Token | Invitation) -> bool:
    """Return False if the secret had been revoked already."""
    unrevoked = type(secret).objects.filter(pk=secret.pk, revoked_at=None)
    return unrevoked.update(revoked_at=timezone.now()) > 0
