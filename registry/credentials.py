"""Preparing a credential, and binding it to the addresses that may receive it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from accounts.encryption import WrongKey, decrypt, encrypt
from accounts.roles import Actor, Right
from plumbing import validation
from plumbing.errors import Invalid, Path, Problem
from protocol.addresses import origin
from registry import binding
from registry.credential_types import CREDENTIAL_FIELDS, CredentialSpec, from_spec
from registry.credential_types.base import CredentialType
from registry.credential_types.oauth import TokenExchange
from registry.models import Credential
from registry.specs import Env, origin_at, unset_variable, value_of, with_known_addresses


def prepare(actor: Actor, name: str, data: Any, *, is_offline: bool = False) -> Credential:
    """Return the credential as it would be after this change. With no secret in `data`, the stored one is kept.

    An offline check stores nothing, so there a secret that is left out counts as given.
    """
    spec = validation.read(data, CredentialSpec)
    given_fields = {key for key, value in data.items() if value and key in CREDENTIAL_FIELDS}
    credential_type = from_spec(spec)
    _check_fields(credential_type, given_fields)
    refusal = credential_type.refusal_for(actor.account.slug)
    if refusal:
        raise Invalid(Problem(refusal, ("type",)))

    credential = Credential.named(actor.account, name)
    stored = credential.definition
    credential.definition = with_known_addresses(data, stored)
    for key in sorted(given_fields):
        if CREDENTIAL_FIELDS[key].is_address:
            origin_at(key, value_of(getattr(credential.type, key)))
    if credential_type.acts_for_person and _token_server(credential.definition) != _token_server(stored or {}):
        actor.require(Right.GOVERN)  # That server receives callers' own tokens.

    if not credential_type.secret_noun:
        _drop_secret(credential, spec)
    elif is_offline and not value_of(spec.secret or ""):
        credential.secret_given = True
    else:
        _set_secret(actor, credential, spec, stored)
    return credential


def _token_server(definition: dict[str, Any]) -> Any:
    return definition.get("type"), definition.get("token_url")


def _drop_secret(credential: Credential, spec: CredentialSpec) -> None:
    if spec.secret:
        raise Invalid(Problem(f"A credential of type {spec.type} has no secret.", ("secret",)))
    credential.definition.pop("secret", None)
    credential.secret = ""
    credential.secret_expires_at = None
    credential.secret_given = True


def _set_secret(actor: Actor, credential: Credential, spec: CredentialSpec, stored: Any) -> None:
    if stored and "secret" not in stored:  # Its earlier type had none.
        stored = None
    secret_reference = {"env": _secret_variable(credential.name, spec, stored)}
    credential.definition["secret"] = secret_reference
    secret = value_of(spec.secret or "")
    if secret:
        credential.type.check_secret(secret)
        if not stored or not _has_secret(credential, secret):
            credential.secret = encrypt(secret.encode(), actor.account.pk)
            credential.secret_set_at = timezone.now()
            credential.secret_set_by = actor.name
        credential.secret_expires_at = credential.type.expires_at(secret)
        credential.secret_given = True
    elif stored and stored["secret"] == secret_reference:
        _check_change_without_secret(stored, credential.definition)
    elif isinstance(spec.secret, Env):
        raise unset_variable("secret", spec.secret.env)
    else:
        raise Invalid(Problem("A new credential needs its secret.", ("secret",)))


def may_bind(actor: Actor, credential: Credential) -> bool:
    """Whether this change may bind the credential to new addresses.

    A change that includes the secret may. So may the first use of a credential by the person who entered its secret,
    and any use of a credential that has no secret.
    """
    is_first_use = not credential.addresses and credential.secret_set_by == actor.name
    if is_first_use or not credential.type.secret_noun:
        credential.secret_given = True
    return credential.secret_given


def bind(actor: Actor, credential: Credential, url: str) -> None:
    """Bind the credential to `url`, or check that it is bound there.

    `url` is empty for an HTTP recipe that has no `base_url`.
    """
    check_use(credential, url, ("credential",))
    if credential.is_address:
        return
    origin_at("credential", url)
    if may_bind(actor, credential):
        credential.addresses = binding.minimal_addresses([*credential.addresses, url])
    elif not binding.covers(credential.addresses, url):
        raise _not_bound_error(credential)


@contextmanager
def bound_for_card_search(actor: Actor, credential: Credential, card_address: str) -> Iterator[None]:
    """Bind the credential to a card's address only while the card is searched for.

    That address is often a whole origin, which is too wide for a lasting binding.
    """
    check_use(credential, card_address, ("credential",))
    bound = credential.addresses
    if may_bind(actor, credential):
        credential.addresses = [*bound, binding.card_search_base(card_address)]
    elif origin(card_address) not in map(origin, bound):
        raise _not_bound_error(credential)
    try:
        yield
    finally:
        credential.addresses = bound


def unbind_unused(credential: Credential, in_use: Iterable[str]) -> None:
    """When a change gives the secret, unbind the credential from every address that is not in use."""
    if not credential.secret_given:
        return
    kept = []
    for url in in_use:
        # The credential's type may no longer suit an entry that the bundle does not mention.
        check_use(credential, url, ("credentials", credential.name, "type"))
        if url and binding.covers(credential.addresses, url):
            kept.append(url)
    credential.addresses = binding.minimal_addresses(kept)


def check_use(credential: Credential, url: str, path: Path) -> None:
    reason = credential.misuse(url)
    if reason:
        raise Invalid(Problem(f"The credential {credential.name} cannot be used like this. {reason}", path))


def _not_bound_error(credential: Credential) -> Invalid:
    """The message names no address, since an address may have come from the environment."""
    bound = "is bound to other addresses" if credential.addresses else "was given by someone else"
    remedy = "Give its secret again to use it for this address."
    return Invalid(Problem(f"The credential {credential.name} {bound}. {remedy}", ("credential",)))


def _has_secret(credential: Credential, secret: str) -> bool:
    try:
        return decrypt(credential.secret, credential.account_id) == secret.encode()
    except WrongKey:  # After an encryption key is lost, giving the secret again must store it anew.
        return False


def _secret_variable(name: str, spec: CredentialSpec, stored: Any) -> str:
    """The environment variable that an export names in place of the secret."""
    if isinstance(spec.secret, Env):
        return spec.secret.env
    if stored:
        return stored["secret"]["env"]
    return f"{name.upper().replace('-', '_')}_SECRET"


def _check_fields(credential_type: CredentialType, given: set[str]) -> None:
    fields = credential_type.fields()
    required = {name for name, info in fields.items() if info.required}
    subject = f"A credential of type {credential_type.name}"
    problems = [
        *(Problem(f"{subject} needs this.", (key,)) for key in sorted(required - given)),
        *(Problem(f"{subject} does not take this.", (key,)) for key in sorted(given - fields.keys())),
        *_choice_problems(credential_type),
        *credential_type.field_problems(),
    ]
    if problems:
        raise Invalid(*problems)


def _choice_problems(credential_type: CredentialType) -> Iterator[Problem]:
    for name, info in credential_type.fields().items():
        if info.choices and getattr(credential_type, name) not in info.choices:
            allowed = " or ".join(value for value in info.choices if value)
            yield Problem(f"Expected {allowed}. Leave it out for the default.", (name,))


def _check_change_without_secret(stored: dict[str, Any], changed: dict[str, Any]) -> None:
    """Someone who does not know the secret must not be able to send it somewhere new."""
    protected = [name for name, info in CREDENTIAL_FIELDS.items() if info.needs_secret_to_change]
    if stored.get("type") == TokenExchange.name:  # With Entra, the scopes choose the service that a token opens.
        protected.append("scopes")
    for key in ("type", *protected):
        if (changed.get(key) or "") != (stored.get(key) or ""):
            raise Invalid(Problem(f"Changing {key} needs the secret to be given again.", (key,)))
