"""What a credential type declares. See docs/internals/adding-a-credential-type.md."""

import dataclasses
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Protocol

import httpx

from plumbing.errors import Invalid, Problem
from protocol.a2a.card import Security
from protocol.errors import CallError
from registry.delegation import PersonToken
from registry.specs import Env


@dataclass(frozen=True)
class FieldInfo:
    """One field of a credential type, as bundles check it and the admin's form shows it."""

    name: str
    annotation: Any
    default: Any
    label: str
    help_text: str
    required: bool
    choices: Mapping[str, str]
    is_address: bool
    needs_secret_to_change: bool


def field(
    label: str,
    help_text: str = "",
    *,
    default: Any = "",
    required: bool = False,
    choices: Mapping[str, str] = {},
    is_address: bool = False,
    needs_secret_to_change: bool = False,
) -> Any:
    """Declare a field of a credential type.

    `choices` has a label for each allowed value, and for the empty default.
    Set `needs_secret_to_change` if the field decides who receives the secret, or a token made from it.
    """
    metadata = {
        "default": default,
        "label": label,
        "help_text": help_text,
        "required": required,
        "choices": choices,
        "is_address": is_address,
        "needs_secret_to_change": needs_secret_to_change,
    }
    return dataclasses.field(metadata=metadata)


class Token(NamedTuple):
    value: str
    lifetime_seconds: float


class Call(Protocol):
    """What a credential type may know and do while it authorizes the requests of one call."""

    origin: str  # of the server that is being called
    schemes: Sequence[Security]  # the security schemes that this server announces

    def secret(self) -> str:
        """Decrypt the credential's secret."""

    def person(self) -> PersonToken | None:
        """For a type that `acts_for_person`, that person's valid token. None while the registry is `discovering`."""

    def cached_token(self, fetch: Callable[["Call"], Token]) -> str:
        """Return this process's token for the credential. `fetch` runs only if there is no valid one."""

    def post_form(
        self,
        url: str | Env,
        form: dict[str, str],
        headers: dict[str, str] | None = None,
        tls_context: ssl.SSLContext | None = None,
    ) -> httpx.Response:
        """Send a form to a token server, through the guarded client."""

    def get_from_platform(self, url: str, headers: dict[str, str]) -> httpx.Response:
        """Fetch from an address that the operator's settings name. The account's allowances do not apply."""

    def error(self, reason: str, retryable: bool = False, code: str = "credential_error") -> CallError:
        """Build the error that says why the credential cannot be used."""


class CredentialType(ABC):
    """Each subclass is a frozen dataclass. An instance holds one credential's fields, but not its secret."""

    name: ClassVar[str]  # the `type` in a bundle
    label: ClassVar[str]  # in the admin
    secret_noun: ClassVar[str]  # what the form's help calls the secret. It is empty if the type has none
    secret_is_address: ClassVar[bool] = False
    acts_for_person: ClassVar[bool] = False  # its calls are made as the person who started the run

    @classmethod
    def fields(cls) -> dict[str, FieldInfo]:
        return {
            declared.name: FieldInfo(declared.name, declared.type, **declared.metadata)
            for declared in dataclasses.fields(cls)  # type: ignore[arg-type]
        }

    @property
    def needs_tls(self) -> bool:
        """Whether the credential can be used only at an https address."""
        return False

    def refusal_for(self, account_slug: str) -> str:
        """Why this account may not use the type. Empty if it may."""
        return ""

    def expires_at(self, secret: str) -> datetime | None:
        """When the secret stops working, if the secret itself says so."""
        return None

    def field_problems(self) -> Iterator[Problem]:
        """Yield what is wrong with the fields' values. Missing and unwanted fields are reported for every type."""
        yield from ()

    @abstractmethod
    def check_secret(self, secret: str) -> None:
        """Raise Invalid if the secret cannot work. The message must not quote the secret."""

    @abstractmethod
    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        """Put the credential on a request. Return every secret form that was added, to be masked in the reply."""


def fields_of(types: Mapping[str, type[CredentialType]]) -> dict[str, FieldInfo]:
    """The fields of all these types. Types that share a field's name must declare it alike."""
    fields: dict[str, FieldInfo] = {}
    for credential_type in types.values():
        for name, info in credential_type.fields().items():
            if fields.setdefault(name, info) != info:
                raise TypeError(f"{credential_type.name} declares {name} differently from another credential type.")
    return fields


def invalid_secret(message: str) -> Invalid:
    return Invalid(Problem(message, ("secret",)))


def check_sendable(secret: str, *, ascii_only: bool) -> None:
    """A secret that is written into a header unencoded must be ASCII."""
    if not secret.isprintable() or (ascii_only and not secret.isascii()):
        raise invalid_secret("The secret holds a line break or a character that HTTP cannot carry.")
