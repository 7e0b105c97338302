"""The user, and the roles, of someone whom the identity provider has signed in."""

from collections.abc import Mapping
from typing import Any

from allauth.socialaccount import app_settings
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from accounts import groups
from accounts.models import Account, Invitation, Member
from accounts.scope import all_accounts, scope
from audit import changes
from dragoman import tenants, users
from plumbing.errors import Invalid
from protocol.claims import has_verified_email, values_of

ACTOR = "single sign-on"


@transaction.atomic
def admit(claims: Mapping[str, Any]) -> SocialAccount:
    """Find or create the person's user, and give it the roles of its groups. Raises Invalid."""
    identity = SocialAccount.objects.filter(provider=settings.OIDC_ISSUER, uid=claims["sub"]).first()
    email = _trusted_email(claims)
    if identity is None:
        identity = _link(claims["sub"], email)
    elif email and email != identity.user.username:
        _rename(identity.user, email)

    names = [str(group) for group in values_of(claims, settings.OIDC_GROUPS_CLAIM)]
    identity.extra_data = {"groups": names}
    identity.save()
    _give_roles(identity.user, names)
    return identity


def _trusted_email(claims: Mapping[str, Any]) -> str:
    email = claims.get("email")
    if email and isinstance(email, str) and (settings.OIDC_TRUST_EMAIL or has_verified_email(claims)):
        return users.clean_email(email)
    return ""


def _link(subject: str, email: str) -> SocialAccount:
    if not 0 < len(subject) <= app_settings.UID_MAX_LENGTH:
        raise Invalid("The identity provider's subject for you is empty or too long.")
    if not email:
        raise Invalid(
            "The identity provider gave no verified email address for you. "
            "If nobody can choose their own address there, the operator can set OIDC_TRUST_EMAIL."
        )
    # An address may be given to a new employee, who must not inherit the roles of the one who left.
    if SocialAccount.objects.filter(provider=settings.OIDC_ISSUER, user__username=email).exists():
        raise Invalid(
            f"Another identity has signed in as {email}. If that was you, "
            f"the operator can run: dragoman member unlink {email}"
        )
    user = users.confirm_address(email, ACTOR)
    users.log(user, "linked", ACTOR, after={"issuer": settings.OIDC_ISSUER, "subject": subject})
    return SocialAccount(provider=settings.OIDC_ISSUER, uid=subject, user=user)


def _rename(user: User, email: str) -> None:
    """Follow a change of address, so that mail does not go to whoever gets the old one."""
    with all_accounts():
        own_accounts = Member.objects.filter(user=user).values("account")
        namesakes = Member.objects.filter(user__email=email, account__in=own_accounts).exclude(user=user)
        is_taken = namesakes.exists() or User.objects.filter(username=email).exists()
    if is_taken:
        return
    old_email = user.username
    user.username = email
    user.email = email
    user.save(update_fields=["username", "email"])
    with all_accounts():  # These are found by their maker's name when the maker stops being an owner.
        Invitation.objects.filter(invited_by=old_email, revoked_at=None).update(invited_by=email)
    users.confirm_address(email, ACTOR)
    users.log(user, "renamed", ACTOR, old_email, email)


def _give_roles(user: User, names: list[str]) -> None:
    with all_accounts():
        joined = set(Member.objects.filter(user=user).exclude(group="").values_list("account", flat=True))
    for account in Account.objects.order_by("pk"):
        if account.pk in joined or groups.rule_for(account.group_roles, names):
            # The rules are read again under the lock, since an owner may be changing them.
            actor = tenants.operator(changes.lock_account(account.pk), ACTOR)
            with scope(account.pk):
                tenants.follow_groups(actor, user, names)
