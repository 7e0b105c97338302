"""Reading the claims of an OpenID Connect token."""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct

from plumbing.json_text import dumps, loads
from plumbing.text import storable

NAME_CLAIMS = ("email", "preferred_username", "upn")
TOKEN_CLAIMS = ("exp", "iat", "nbf", "jti", "nonce")  # these describe the token, and not its holder
MAX_DEPTH = 16


class Person(Struct, frozen=True):
    """One of the people behind a caller, as their token describes them. Expressions see it as `run.person`."""

    subject: str
    name: str  # for the trail. It includes the subject, because people can often choose the rest
    email: str | None  # only if the issuer has verified it
    claims: dict[str, Any]

    @classmethod
    def of(cls, claims: Mapping[str, Any]) -> Self:
        """Raises ValueError for claims that cannot be stored."""
        kept = loads(dumps({name: value for name, value in claims.items() if name not in TOKEN_CLAIMS}), MAX_DEPTH)
        texts = {name: kept[name] for name in NAME_CLAIMS if kept.get(name) and isinstance(kept[name], str)}
        name = storable(kept["sub"], 255)
        if texts:
            name = f"{storable(next(iter(texts.values())), 150)} ({name})"
        email = texts.get("email") if has_verified_email(kept) else None
        return cls(kept["sub"], name, email, kept)


def name_of(person: Person | None) -> str:
    return person.name if person else ""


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
