"""Checking a channel's entry."""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils import timezone

from accounts.roles import Actor
from plumbing import validation
from plumbing.errors import Invalid, Path, Problem
from registry.agents import bind
from registry.channel_models import Channel, Topic
from registry.channels.types import CHANNEL_TYPES
from registry.directory import Directory
from registry.specs import ChannelSpec, origin_at, value_of, with_known_addresses

MAX_RECIPIENTS = 50
KEYS_BY_TYPE = ("url", "credential", "to")


def prepare(actor: Actor, directory: Directory, name: str, data: Any) -> Channel:
    """Return the channel as it would be after this change."""
    validation.read(data, ChannelSpec)
    channel = Channel.named(actor.account, name)
    channel.definition = with_known_addresses(data, channel.definition)
    spec = channel.spec
    problems = [*_key_problems(spec), *recipient_problems(spec.to, ("to",)), *credential_problems(directory, spec)]
    if problems:
        raise Invalid(*problems)
    if spec.url:
        origin_at("url", value_of(spec.url))
    bind(actor, directory, spec.credential, value_of(spec.url))
    # A changed channel may lead to someone who has not had the heads yet.
    channel.heads_sent = ""
    channel.heads_due_at = timezone.now() if Topic.AUDIT_HEAD in spec.alerts else None
    return channel


def _key_problems(spec: ChannelSpec) -> Iterator[Problem]:
    needed = CHANNEL_TYPES[spec.type].keys
    for key in KEYS_BY_TYPE:
        is_given = bool(getattr(spec, key))
        if key in needed and not is_given:
            yield Problem(f"A channel of type {spec.type} needs this.", (key,))
        elif is_given and key not in needed:
            yield Problem(f"A channel of type {spec.type} does not take this.", (key,))


def credential_problems(directory: Directory, spec: ChannelSpec) -> Iterator[Problem]:
    wanted = CHANNEL_TYPES[spec.type].credential_type
    credential = directory.credentials.get(spec.credential or "")
    if wanted and credential and credential.spec.type != wanted:
        message = f"A channel of type {spec.type} needs a {wanted}, but {credential} is of type {credential.spec.type}."
        yield Problem(message, ("credential",))


def recipient_problems(addresses: list[Any], path: Path) -> Iterator[Problem]:
    if len(addresses) > MAX_RECIPIENTS:
        yield Problem(f"Give at most {MAX_RECIPIENTS} addresses.", path)
        return
    for index, address in enumerate(addresses):
        if not is_email_address(address):
            yield Problem(f"{validation.quote(address)} is not an email address.", (*path, index))


def is_email_address(value: Any) -> bool:
    # Django's check lets control characters through inside quotes.
    if not isinstance(value, str) or not value.isprintable():
        return False
    try:
        validate_email(value)
    except ValidationError:
        return False
    return True
