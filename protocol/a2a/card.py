"""What an Agent Card says, in no particular dialect. Registered agents store it by field name."""

from typing import Any

from msgspec import Struct

from protocol.types import Dialect


class Interface(Struct, frozen=True):
    url: str
    dialect: Dialect = Dialect.V10
    binding: str = "JSONRPC"  # or "HTTP+JSON"
    tenant: str = ""


class Skill(Struct):
    id: str
    name: str = ""
    description: str = ""
    tags: list[str] = []
    examples: list[str] = []
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    input_mode: str = ""  # a data part of this media type selects the skill
    output_mode: str = ""  # a data part of this media type is its result


class Security(Struct, frozen=True):
    """One way to authenticate."""

    type: str  # api_key, bearer, basic, oauth2, openid or mtls
    location: str = ""  # for api_key: header, query or cookie
    name: str = ""  # for api_key
    token_url: str = ""  # for oauth2 with client credentials
    scopes: tuple[str, ...] = ()
    discovery_url: str = ""  # for openid, on a card that we write


class Card(Struct):
    name: str
    interfaces: list[Interface]  # those we can speak, best first; never empty
    description: str = ""
    version: str = ""
    skills: list[Skill] = []
    streaming: bool = False
    security: list[Security] = []
    deduplicates: bool = False  # a repeated message id from a known caller runs nothing twice
    takes_ceiling: bool = False  # see `protocol.ceilings`
    required_extensions: list[str] = []
    warnings: list[str] = []


BEARER = Security("bearer")
X_API_KEY = Security("api_key", "header", "X-API-Key")
