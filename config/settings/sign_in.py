"""Settings of signing in: passwords, second factors and single sign-on."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from config.settings import environment as env

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
LOGOUT_REDIRECT_URL = "admin:login"
# The first finds a user by username. The second finds an invited user, by email address.
AUTHENTICATION_BACKENDS = [
    "django.contrib.auth.backends.ModelBackend",
    "allauth.account.auth_backends.AuthenticationBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
PASSWORD_RESET_TIMEOUT = 3600

# Single sign-on

OIDC_ISSUER = env.url("OIDC_ISSUER", "https", "http").rstrip("/")
OIDC_CLIENT_ID = env.text("OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("OIDC_CLIENT_SECRET")
OIDC_SCOPES = env.words("OIDC_SCOPES")
OIDC_GROUPS_CLAIM = env.text("OIDC_GROUPS_CLAIM", "groups")
OIDC_REQUIRED = env.flag("OIDC_REQUIRED")
OIDC_TRUST_EMAIL = env.flag("OIDC_TRUST_EMAIL")
OIDC_SESSION_SECONDS = env.number("OIDC_SESSION_SECONDS", 12 * 3600)

_client = (OIDC_ISSUER, OIDC_CLIENT_ID, OIDC_CLIENT_SECRET)
if (OIDC_REQUIRED or any(_client)) and not all(_client):
    raise ImproperlyConfigured("Single sign-on needs all of OIDC_ISSUER, OIDC_CLIENT_ID and OIDC_CLIENT_SECRET.")
if OIDC_ISSUER.startswith("http:") and urlsplit(OIDC_ISSUER).hostname not in ("localhost", "127.0.0.1", "::1"):
    raise ImproperlyConfigured("OIDC_ISSUER must be an https URL, unless it is on this machine.")

# django-allauth

ACCOUNT_ADAPTER = "dragoman.admin.sign_in.adapters.AccountAdapter"
ACCOUNT_AUTHENTICATED_LOGIN_REDIRECTS = False
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_REAUTHENTICATION_METHODS = ["password"]
# `login_failed` limits a user's wrong codes. `accounts.sign_in` limits wrong passwords.
ACCOUNT_RATE_LIMITS = {"login_failed": "5/15m/key", "reauthenticate": None}

MFA_ADAPTER = "dragoman.admin.sign_in.adapters.SecondFactorAdapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_PASSKEY_LOGIN_ENABLED = True
MFA_RATE_LIMITS = {"webauthn_login": None}  # a passkey cannot be guessed, and a whole office may share an address
MFA_RECOVERY_CODE_DIGITS = 12
MFA_TOTP_ISSUER = "Dragoman"
MFA_TOTP_TOLERANCE = 1

SOCIALACCOUNT_ADAPTER = "dragoman.admin.sign_in.oidc.SingleSignOnAdapter"

# allauth keeps wrong codes and used codes in the cache, so all processes must share it, and it must drop nothing early.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "accounts_cacheentry",
        "OPTIONS": {"MAX_ENTRIES": 1_000_000},
    }
}
