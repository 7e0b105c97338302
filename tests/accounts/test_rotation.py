"""Rotation reaches the secrets that allauth keeps in JSON. tests/audit/test_secrets.py does so on PostgreSQL."""

from tests.harness.services import made_secrets
from tests.harness.stack import Stack

ROTATE = """
import os
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from allauth.mfa.utils import decrypt
from django.conf import settings
from django.core.management import call_command
from dragoman import tenants

call_command("migrate", verbosity=0)
user = tenants.get_or_create_user("ada@example.com")
TOTP.activate(user, "THEKEY")
codes = RecoveryCodes.activate(user).generate_codes()
settings.ENCRYPTION_KEYS.insert(0, os.urandom(32))
call_command("rotate_secrets")
settings.ENCRYPTION_KEYS.pop()
print(decrypt(Authenticator.objects.get(type="totp").data["secret"]))
print(Authenticator.objects.get(type="recovery_codes").wrap().generate_codes() == codes)
"""


def test_second_factors_follow_a_new_key():
    with Stack("embedded", **made_secrets()) as stack:
        assert stack.run("shell", "--no-imports", "--command", ROTATE).splitlines()[-2:] == ["THEKEY", "True"]
