"""What the credential types that send a short-lived token have in common."""

import re
from abc import abstractmethod
from typing import Any

import httpx

from registry.credential_types.base import Call, CredentialType, Token

DEFAULT_LIFETIME_SECONDS = 3600
_VISIBLE_ASCII = re.compile(r"[!-~]+")
_ERROR_CODE = re.compile(r"[a-z_]{1,50}")


class TokenType(CredentialType):
    """Sends a bearer token, which is fetched again when it expires or is refused."""

    @abstractmethod
    def fetch_token(self, call: Call) -> Token:
        """Ask the token server for a new token."""

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        token = call.cached_token(self.fetch_token)
        request.headers["Authorization"] = f"Bearer {token}"
        return [token]


def read_token(response: httpx.Response, key: str, call: Call) -> Token:
    """Read the token under `key` in a token server's reply."""
    if not response.is_success:
        retryable = response.status_code == 429 or response.is_server_error
        raise call.error(refusal_of(response, call), retryable)
    try:
        reply = response.json()
        if _VISIBLE_ASCII.fullmatch(reply[key]):
            lifetime = reply.get("expires_in")
            return Token(reply[key], float(DEFAULT_LIFETIME_SECONDS if lifetime is None else lifetime))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        pass
    raise call.error(f"Its token server gave no usable {key}.")


def refusal_of(response: httpx.Response, call: Call) -> str:
    """Describe an error reply by its codes alone. Its other text may repeat a secret."""
    codes = []
    code = error_code(response)
    if code and code != call.secret():
        codes.append(code)
    numbers = _error_reply(response).get("error_codes")  # Microsoft Entra's, which say much more
    if isinstance(numbers, list):
        codes += [f"AADSTS{number}" for number in numbers[:3] if type(number) is int and 0 < number < 10**9]
    details = f" ({', '.join(codes)})" if codes else ""
    return f"Its token server answered HTTP {response.status_code}{details}."


def error_code(response: httpx.Response) -> str:
    """The reply's `error`, if it has the form of OAuth's codes."""
    code = _error_reply(response).get("error")
    return code if isinstance(code, str) and _ERROR_CODE.fullmatch(code) else ""


def _error_reply(response: httpx.Response) -> dict[str, Any]:
    try:
        reply = response.json()
    except (ValueError, RecursionError):
        return {}
    return reply if isinstance(reply, dict) else {}
