"""The mail that brings an invitation's link to the person who is invited."""

from django.urls import reverse

from accounts.models import Invitation
from plumbing import mail
from registry.channel_models import Topic
from registry.channels import outbox
from registry.channels.notices import Notice


def send(invitation: Invitation, secret: str) -> None:
    """Queue the mail if mail is set up. Call this in the transaction that stores the invitation."""
    if not mail.is_configured():
        return
    account = invitation.account
    notice = Notice(
        subject=f"You are invited to {account}",
        text=(
            f"{invitation.invited_by} invites you to the account {account} on Dragoman, as {invitation.role}. "
            f"The link works once, until {invitation.expires_at:%Y-%m-%d %H:%M} UTC."
        ),
    )
    link = reverse("admin:invitation", args=[secret])
    outbox.add_mail(account, [invitation.email], Topic.INVITATION, notice, secret_link=link)
