import re
import uuid

from django.core import mail
from django.test import Client

from accounts.roles import Role
from dragoman import tenants
from tests.harness.services import eventually

THEIRS = "chosen by the other owner"


def link_for(team, email, role=Role.EDITOR):
    with team.scope():
        return f"/admin/invitation/{tenants.invite(team.owner, email, role)}/"


def new_client():
    """It has a network of its own, so that tests use up none of each other's attempts."""
    return Client(REMOTE_ADDR=uuid.uuid4().hex)


def choose_password(link, password, client=None):
    fields = {"new_password1": password, "new_password2": password}
    return (client or new_client()).post(link, fields, follow=True)


def join(link, password):
    reply = choose_password(link, password)
    assert hasattr(reply.wsgi_request, "actor"), reply.text
    return reply.client


def accounts_of(email, password):
    reply = new_client().post("/admin/login/", {"username": email, "password": password}, follow=True)
    return {account.slug for account in getattr(reply.wsgi_request, "accounts", [])}


def reset_mails(email):
    return [message for message in mail.outbox if message.to == [email] and "set_password" in message.body]


def link_in_mail(email):
    [message] = eventually(lambda: reset_mails(email))
    return re.search(r"/admin/\S+", message.body)[0]


def mailed_link(email, **fields):
    new_client().post("/admin/login/reset/", {"email": email, **fields})
    return link_in_mail(email)
