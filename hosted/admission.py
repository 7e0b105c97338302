"""Identifying and admitting callers, both when a call arrives and while the call stays open."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host

from accounts.models import Account
from accounts.scope import all_accounts
from hosted import oidc, snapshots
from hosted.calls import Call
from hosted.models import Key
from hosted.snapshots import AgentSnapshot, Principal
from plumbing.batching import writer
from plumbing.periodic import run_periodically
from protocol.errors import Code, ProtocolError
from workflows.catalog import catalog_at
from workflows.runs import reading
from workflows.runs.reading import Watch

SWEEP_SECONDS = 0.25

_open_calls: dict[Watch, Call] = {}


class Identity(NamedTuple):
    principal: Principal
    expires_at: float = math.inf  # when the key or token expires, in seconds since 1970


def presented_secrets(request: HttpRequest) -> list[str]:
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    given = [request.META.get("HTTP_X_API_KEY", ""), token if scheme.lower() == "bearer" else ""]
    return [secret.strip() for secret in given if secret.strip()]


def is_token(secret: str) -> bool:
    return secret.count(".") == 2


async def verified_token(snapshot: AgentSnapshot, request: HttpRequest, resource: str = "") -> oidc.Token | None:
    """The request's token, if it has one and the agent takes tokens. This may wait for the issuer."""
    if snapshot.spec.oidc:
        for secret in presented_secrets(request):
            if is_token(secret):
                return await oidc.verify(snapshot, secret, resource if _names_this_server(resource) else "")
    return None


def _names_this_server(url: str) -> bool:
    """Under `*`, the sender chooses the host, and could pass off a token that was made for another server."""
    return bool(settings.PUBLIC_URL) or is_named_host(urlsplit(url).netloc)


def is_named_host(host_and_port: str) -> bool:
    """Whether the operator has given this server the name. `*` gives it none."""
    host, _ = split_domain_port(host_and_port)
    return validate_host(host, [pattern for pattern in settings.ALLOWED_HOSTS if pattern != "*"])


def identify(snapshot: AgentSnapshot, request: HttpRequest, token: oidc.Token | None) -> Identity:
    """The caller that the token or the request's key belongs to. This reads nothing from the database."""
    if token:
        return Identity(snapshot.principal_for(token.claims), token.expires_at)
    secrets = presented_secrets(request)
    for secret in secrets:
        key, principal = snapshot.keys.get(Key.digest_of(secret), (None, None))
        if key and principal and key.is_valid:
            if key.should_record_use():
                writer.submit(_mark_used, key)
            return Identity(principal, key.expires_at.timestamp() if key.expires_at else math.inf)
    if secrets:
        message = "The key is not valid for this agent, or has expired or been revoked."
        raise ProtocolError(Code.UNAUTHENTICATED, message)
    if not snapshot.spec.public:
        raise ProtocolError(Code.UNAUTHENTICATED, "Send a key, in `Authorization: Bearer` or in `X-API-Key`.")
    return Identity(snapshot.anonymous)


def _mark_used(keys: list[Key]) -> None:
    with all_accounts():
        Key.objects.bulk_update(keys, ["last_used_at"])


def check_inbound(account: Account) -> None:
    if not account.inbound:
        raise ProtocolError(Code.PERMISSION_DENIED, "The operator has switched off calls to this account's agents.")


def check_expiry(call: Call) -> None:
    if time.time() >= call.expires_at:
        raise ProtocolError(Code.UNAUTHENTICATED, "The key or token has expired.")


async def readmit(call: Call) -> None:
    """Refuse an open call if the configuration, as it is now, would not let the same caller in."""
    catalog = await snapshots.catalog_of(call.account.slug)
    snapshot = await snapshots.snapshot_of(catalog, call.agent)
    identity = identify(snapshot, call.request, await verified_token(snapshot, call.request, call.resource))
    check_inbound(catalog.account)
    if identity.principal.namespace != call.principal.namespace:
        raise ProtocolError(Code.PERMISSION_DENIED, "The task's caller has been removed or replaced.")
    call.account = catalog.account
    call.snapshot = snapshot
    call.needs_readmission = False


@contextmanager
def monitored(call: Call, watch: Watch) -> Iterator[None]:
    """Within this block, a change to the account's configuration marks the call for readmission and wakes it."""
    _start_sweeping()
    _open_calls[watch] = call
    try:
        yield
    finally:
        del _open_calls[watch]


@cache
def _start_sweeping() -> None:
    run_periodically(_find_outdated_calls, SWEEP_SECONDS)


def _find_outdated_calls() -> None:
    """Mark the open calls whose account has changed. One query serves all the open calls of this process."""
    calls = list(_open_calls.copy().items())
    if not calls:
        return
    slugs = list({call.account.slug for _, call in calls})
    revisions = dict(zip(slugs, snapshots.read_revisions(slugs), strict=True))
    outdated = [
        (watch, call)
        for watch, call in calls
        if revisions[call.account.slug] != (call.account.pk, call.account.revision)
    ]
    try:
        for slug, agent in {(call.account.slug, call.agent) for _, call in outdated}:
            current = revisions[slug]
            if current:
                # Load the snapshot once here, or thousands of streams would each load it.
                snapshots.load(catalog_at(*current), agent)
    finally:
        for _, call in outdated:
            call.needs_readmission = True
        reading.notify([watch.run_id for watch, _ in outdated])
