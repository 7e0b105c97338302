"""The credential types that call Cloud Run with a Google identity token."""

import json
import time
from dataclasses import dataclass
from urllib.parse import urlencode

from django.conf import settings
from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from protocol.addresses import origin
from registry.credential_types.base import Call, Token, field, invalid_secret
from registry.credential_types.tokens import DEFAULT_LIFETIME_SECONDS, TokenType, read_token, refusal_of

IDENTITY_PATH = "/computeMetadata/v1/instance/service-accounts/default/identity"


@dataclass(frozen=True)
class GoogleIdToken(TokenType):
    """Signs with the account's own key. Google's library is not used, as it can pick up the machine's identity."""

    name = "google_id_token"
    label = "Google identity token"
    secret_noun = "service account's JSON key"

    audience: str = field("Audience", "Optional.", needs_secret_to_change=True)

    def check_secret(self, secret: str) -> None:
        if not _is_service_account_key(secret):
            raise invalid_secret("The secret must be a service account's JSON key.")

    def fetch_token(self, call: Call) -> Token:
        key = json.loads(call.secret())
        now = int(time.time())
        header = {"alg": "RS256", "kid": str(key.get("private_key_id", ""))}
        claims = {
            "iss": key["client_email"],
            "sub": key["client_email"],
            "aud": key["token_uri"],
            "iat": now,
            "exp": now + DEFAULT_LIFETIME_SECONDS,
            "target_audience": self.audience or _audience_of(call),
        }
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "assertion": jwt.encode(header, claims, RSAKey.import_key(key["private_key"])),
        }
        return read_token(call.post_form(key["token_uri"], form), "id_token", call)


@dataclass(frozen=True)
class GoogleAttachedIdentity(TokenType):
    """Uses the service account that Dragoman itself runs as.

    Any editor can point it at any address, so a token's audience is always the server that receives the token.
    """

    name = "google_attached_identity"
    label = "Google identity that is attached to this service"
    secret_noun = ""

    def refusal_for(self, account_slug: str) -> str:
        if account_slug in settings.GOOGLE_IDENTITY_ACCOUNTS:
            return ""
        return f"The operator has not named {account_slug} in GOOGLE_IDENTITY_ACCOUNTS."

    def check_secret(self, secret: str) -> None:
        """It has none."""

    def fetch_token(self, call: Call) -> Token:
        query = urlencode({"audience": _audience_of(call)})
        url = f"http://{settings.GCE_METADATA_HOST}{IDENTITY_PATH}?{query}"
        response = call.get_from_platform(url, {"Metadata-Flavor": "Google"})
        if not response.is_success:
            raise call.error(refusal_of(response, call), retryable=response.is_server_error)
        token = response.text.strip()
        try:
            # The metadata server may give a token that it made earlier, so only the token says how long it lasts.
            claims = json.loads(jws.extract_compact(token.encode("ascii")).payload)
            return Token(token, claims["exp"] - time.time())
        except (JoseError, ValueError, TypeError, KeyError):
            raise call.error("The metadata server gave no usable identity token.") from None


def _audience_of(call: Call) -> str:
    return call.origin.removesuffix(":443")


def _is_service_account_key(secret: str) -> bool:
    try:
        key = json.loads(secret)
        if not all(isinstance(key[name], str) for name in ("client_email", "private_key", "token_uri")):
            return False
        origin(key["token_uri"])
        return RSAKey.import_key(key["private_key"]).is_private
    except (JoseError, ValueError, TypeError, KeyError, RecursionError):
        return False
