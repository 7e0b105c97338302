"""Where django-allauth's sign-in and second factors meet Dragoman."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core import context
from allauth.mfa.adapter import DefaultMFAAdapter
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse

from accounts import sign_in
from accounts.encryption import INSTALLATION, decrypt, encrypt
from accounts.models import display_name
from dragoman.admin import login
from plumbing.errors import Invalid

# By the template that allauth would render. Its other messages are not shown.
MESSAGES = {
    "mfa/messages/totp_activated.txt": "The authenticator app is added.",
    "mfa/messages/totp_deactivated.txt": "The authenticator app is removed.",
    "mfa/messages/webauthn_added.txt": "The passkey is added.",
    "mfa/messages/webauthn_removed.txt": "The passkey is removed.",
}


class AccountAdapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "incorrect_password": "The password is wrong.",
        "too_many_login_attempts": "Too many codes were wrong. Try again in 15 minutes.",
        "rate_limited": "Too many codes were wrong. Try again in 15 minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_login_stages(self) -> list[str]:
        return ["allauth.mfa.stages.AuthenticateStage"]

    def reauthenticate(self, user: Any, password: str) -> bool:
        try:
            return sign_in.reauthenticate(context.request, user, password)
        except Invalid as error:
            raise ValidationError(str(error)) from None

    def respond_user_inactive(self, request: HttpRequest, user: Any) -> HttpResponse:
        messages.error(request, "The operator has switched off your sign-in.")
        return login.sign_in_page(request, "")

    def post_login(self, request: HttpRequest, user: Any, **details: Any) -> HttpResponse:
        redirect = super().post_login(request, user, **details)
        email = details["email"] or display_name(user).lower()
        by_provider = "sociallogin" in (details["signal_kwargs"] or {})
        return login.finish(request, redirect, email, by_provider=by_provider)

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **options: Any
    ) -> None:
        message = options.get("message") or MESSAGES.get(message_template or "")
        if message:
            messages.add_message(request, level, message)


class SecondFactorAdapter(DefaultMFAAdapter):
    error_messages = DefaultMFAAdapter.error_messages | {"incorrect_code": "That was not accepted. Try again."}

    def encrypt(self, text: str) -> str:
        return encrypt(text.encode(), INSTALLATION)

    def decrypt(self, encrypted_text: str) -> str:
        return decrypt(encrypted_text, INSTALLATION).decode()

    def generate_authenticator_name(self, user: Any, type: str) -> str:
        return "Passkey"

    def get_public_key_credential_rp_entity(self) -> dict[str, str]:
        return super().get_public_key_credential_rp_entity() | {"name": "Dragoman"}

    def get_public_key_credential_user_entity(self, user: Any) -> dict[str, Any]:
        return super().get_public_key_credential_user_entity(user) | {"display_name": display_name(user)}
