"""`GET /a2a/ACCOUNT/`: the hosted agents that a key or a token opens.

Whoever opens none gets one and the same refusal, whether or not the account exists.
"""

import asyncio
from functools import lru_cache
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from rest_framework.request import Request

from accounts.scope import scope
from hosted import admission, snapshots
from hosted.a2a import cards
from hosted.a2a.views import AgentView
from hosted.models import HostedAgent, Key
from hosted.snapshots import Principal
from hosted.views import ANY_ORIGIN, base_url_of
from plumbing.database import in_thread
from plumbing.json_text import dumps
from protocol.a2a.server import Binding, HttpJson
from protocol.errors import Code, ProtocolError
from workflows.catalog import Catalog

HEADERS = {"Cache-Control": "no-store", **ANY_ORIGIN}


class ListingView(AgentView):
    authentication_classes = []  # each agent identifies the caller for itself

    def binding(self, request: HttpRequest, body: bytes) -> Binding:
        return HttpJson("GET", "", {}, b"", "")

    async def find_account(self, slug: str) -> Catalog:
        if self.call.request.method not in ("GET", "HEAD"):
            raise ProtocolError(Code.AGENT_NOT_FOUND, "An agent's address is /a2a/ACCOUNT/AGENT.")
        try:
            return await super().find_account(slug)
        except ProtocolError:
            raise _opens_nothing() from None

    async def find_target(self, catalog: Catalog, name: str) -> None:
        self.catalog = catalog

    async def respond(self, request: Request) -> HttpResponseBase:
        principals = await _principals(self.catalog, self.call.request)
        if not principals:
            raise _opens_nothing()
        self.check_permissions(request)
        base_url = base_url_of(request)
        switched_on = [principal for principal in principals if principal.snapshot.spec.enabled]
        agents = [await in_thread(_describe, principal, base_url) for principal in switched_on]
        return HttpResponse(dumps({"agents": agents}), "application/json", headers=HEADERS)


def _opens_nothing() -> ProtocolError:
    return ProtocolError(Code.UNAUTHENTICATED, "Send a key or a token that opens an agent of this account.")


async def _principals(catalog: Catalog, request: HttpRequest) -> list[Principal]:
    """Who the caller is to each agent that would let it in."""
    secrets = admission.presented_secrets(request)
    if not secrets:
        return []
    principals = []
    for name in await in_thread(_candidates, catalog, secrets):
        try:
            snapshot = await snapshots.snapshot_of(catalog, name)
            token = await admission.verified_token(snapshot, request)
            principals.append(admission.identify(snapshot, request, token).principal)
        except ProtocolError:
            await asyncio.sleep(0)  # a token may be checked for many agents, and other requests must not wait
    return principals


def _candidates(catalog: Catalog, secrets: list[str]) -> list[str]:
    with scope(catalog.account.pk):
        keys = Key.objects.filter(digest__in=[Key.digest_of(secret) for secret in secrets])
        names = set(keys.values_list("caller__agent__name", flat=True))
    if any(map(admission.is_token, secrets)):
        names |= _agents_with_issuers(catalog)
    return sorted(names)


@lru_cache(maxsize=16)
def _agents_with_issuers(catalog: Catalog) -> set[str]:
    return {name for name, agent in catalog.load(HostedAgent).items() if agent.spec.oidc}


def _describe(principal: Principal, base_url: str) -> dict[str, Any]:
    snapshot = principal.snapshot
    skills = tuple(skill.id for skill in principal.card_skills)
    return {
        "name": snapshot.agent.name,
        "url": base_url + snapshot.agent.path,
        "caller": principal.name,
        "card": cards.card_of(snapshot, base_url, skills).document,
    }
