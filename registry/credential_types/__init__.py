"""The table of credential types. Bundles, the API and the admin's form all derive from it."""

from typing import Any, Literal

import msgspec

from registry.credential_types import certificates, google, oauth, signing, static
from registry.credential_types.base import CredentialType, fields_of
from registry.specs import Env

# In the order that the admin offers them.
_TYPES: list[type[CredentialType]] = [
    static.ApiKey,
    static.Bearer,
    static.Basic,
    oauth.OAuth2,
    oauth.TokenExchange,
    google.GoogleIdToken,
    google.GoogleAttachedIdentity,
    certificates.ClientCertificate,
    static.SecretUrl,
    signing.SigningSecret,
]

CREDENTIAL_TYPES = {credential_type.name: credential_type for credential_type in _TYPES}
CREDENTIAL_FIELDS = fields_of(CREDENTIAL_TYPES)

_AllFields: Any = msgspec.defstruct(
    "AllFields",
    [
        ("type", Literal[tuple(CREDENTIAL_TYPES)]),
        ("secret", str | Env | None, None),
        *((info.name, info.annotation, info.default) for info in CREDENTIAL_FIELDS.values()),
    ],
)


class CredentialSpec(_AllFields, msgspec.Struct, forbid_unknown_fields=True):
    """A credential. Its `type` decides which of the other fields it takes."""


def from_spec(spec: CredentialSpec) -> CredentialType:
    credential_type = CREDENTIAL_TYPES[spec.type]
    return credential_type(**{name: getattr(spec, name) for name in credential_type.fields()})
