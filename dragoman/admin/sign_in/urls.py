"""These routes have no namespace, because allauth reverses their names.

The sign-in cookies reach only the routes under `login/`.
"""

from typing import Any

from allauth.account.views import ReauthenticateView
from allauth.mfa.base.views import AuthenticateView
from allauth.mfa.recovery_codes.views import GenerateRecoveryCodesView, ViewRecoveryCodesView
from allauth.mfa.totp.views import ActivateTOTPView, DeactivateTOTPView
from allauth.mfa.webauthn.views import AddWebAuthnView, RemoveWebAuthnView
from django.urls import URLPattern, path, reverse_lazy

from dragoman.admin.login import login
from dragoman.admin.sign_in import oidc, passwords
from dragoman.admin.sign_in.second_factors import PasskeyLoginView, View, only_if_confirmed, overview, page
from dragoman.admin.site import site


def _personal(route: str, view: View, name: str) -> URLPattern:
    return path(f"security/{route}", site.admin_view(view), name=name)


def _confirmation(view_class: Any, title: str, consequence: str, **options: Any) -> View:
    return page(view_class, "confirm", title, {"consequence": consequence}, **options)


add_app = only_if_confirmed(page(ActivateTOTPView, "add_app", "Add an authenticator app"))
add_passkey = only_if_confirmed(page(AddWebAuthnView, "add_passkey", "Add a passkey"))
remove_app = _confirmation(DeactivateTOTPView, "Remove the authenticator app", "Its codes stop working.")
remove_passkey = _confirmation(
    RemoveWebAuthnView, "Remove the passkey", "It stops working.", success_url=reverse_lazy("mfa_index")
)
show_codes = page(ViewRecoveryCodesView, "recovery_codes", "Recovery codes")
renew_codes = _confirmation(GenerateRecoveryCodesView, "Make new recovery codes", "The old ones stop working.")

urlpatterns = [
    path("login/", login, name="account_login"),
    path("login/code/", page(AuthenticateView, "second_factor", "Confirm that it is you"), name="mfa_authenticate"),
    path("login/passkey/", PasskeyLoginView.as_view(), name="mfa_login_webauthn"),
    path("login/oidc/", oidc.start, name="oidc_start"),
    path("login/oidc/callback/", oidc.callback, name="oidc_callback"),
    path("login/reset/", passwords.request_link, name="request_password_link"),
    path("set_password/", passwords.set_password, name="set_password"),
    _personal("", overview, "mfa_index"),
    _personal("check/", page(ReauthenticateView, "check_password", "Enter your password"), "account_reauthenticate"),
    _personal("app/add/", add_app, "mfa_activate_totp"),
    _personal("app/remove/", remove_app, "mfa_deactivate_totp"),
    _personal("passkeys/add/", add_passkey, "mfa_add_webauthn"),
    _personal("passkeys/<int:pk>/remove/", remove_passkey, "mfa_remove_webauthn"),
    _personal("codes/", show_codes, "mfa_view_recovery_codes"),
    _personal("codes/renew/", renew_codes, "mfa_generate_recovery_codes"),
]
