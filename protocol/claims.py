"""Reading the claims of an OpenID Connect token."""

from collections.abc import Mapping
from typing import Any


def values_of(claims: Mapping[str, Any], name: str) -> list[Any]:
    """The items of a claim that is a list, or else its one value. A missing claim has none.

    Auth0 names claims by URLs, which have dots. Otherwise a dot goes into an object, as in Keycloak's
    `realm_access.roles`.
    """
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def has_verified_email(claims: Mapping[str, Any]) -> bool:
    """Cognito writes `email_verified` as text, and Entra has `xms_edov` in its place."""
    return any(claims.get(name) in (True, "true") for name in ("email_verified", "xms_edov"))
