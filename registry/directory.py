"""An account's agents, credentials and models, read once and then used from memory."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from django.utils.functional import cached_property

from accounts.models import Account, Configured
from accounts.scope import scope
from plumbing.database import releasing_connection
from protocol.a2a.card import Security
from protocol.errors import CallError
from protocol.guardrails.screens import NO_GUARD, Guard, Guardrails
from registry.authorizers import CredentialAuthorizer, credential_error, decrypt_secret
from registry.channel_models import Channel
from registry.http.connections import Deadline
from registry.http.masking import HiddenAddress, hidden_address
from registry.http.transport import GuardedTransport, outbound_policy
from registry.models import Agent, Credential, Guardrail, LanguageModel, McpServer
from registry.specs import Env, recorded_secret_url, value_of

C = TypeVar("C", bound=Configured)


class Directory:
    def __init__(self, account: Account, *, is_offline: bool = False) -> None:
        """An offline directory is for checking entries. It sends nothing, so it learns no card and no tool."""
        self.account = account
        self.is_offline = is_offline
        self._guardrail_sets: dict[frozenset[str], Guardrails] = {}

    def load(self, model: type[C]) -> dict[str, C]:
        with scope(self.account.pk), releasing_connection():
            return {obj.name: obj for obj in model.objects.all()}

    @cached_property
    def agents(self) -> dict[str, Agent]:
        return self.load(Agent)

    @cached_property
    def mcp_servers(self) -> dict[str, McpServer]:
        return self.load(McpServer)

    @cached_property
    def credentials(self) -> dict[str, Credential]:
        return self.load(Credential)

    @cached_property
    def models(self) -> dict[str, LanguageModel]:
        return self.load(LanguageModel)

    @cached_property
    def channels(self) -> dict[str, Channel]:
        return self.load(Channel)

    @cached_property
    def guardrails(self) -> dict[str, Guardrail]:
        return self.load(Guardrail)

    def guard(self, names: Iterable[str] = ()) -> Guard:
        """A guard for one call, with these guardrails and those that hold everywhere."""
        if not self.guardrails:
            return NO_GUARD
        key = frozenset(names)
        if key not in self._guardrail_sets:
            rules = [each.rule for name, each in self.guardrails.items() if name in key or each.spec.everywhere]
            self._guardrail_sets[key] = Guardrails(rules)
        return self._guardrail_sets[key].new_guard()

    def acts_for_person(self, credential: str | None) -> bool:
        if credential is None:
            return False
        found = self.credentials.get(credential)
        return found is not None and found.type.acts_for_person

    def transport(
        self, address: str | Env, credential: str | None, deadline: Deadline, schemes: Sequence[Security] = ()
    ) -> GuardedTransport:
        """Build the transport for one call.

        Pass `address` as the entry gives it, so that an `Env` is kept out of errors and records.
        A `secret_url` credential takes no address: its URL is the transport's `hidden.url`.
        """
        if self.is_offline:
            raise CallError("denied", "Nothing is sent while a bundle is checked offline.", nothing_ran=True)
        policy = outbound_policy(self.account)
        if credential is None:
            return GuardedTransport(policy, deadline, hidden=hidden_address(address))
        found = find(self.credentials, "credential", credential)
        url = value_of(address)
        # Nothing has checked this yet for a draft, or for the older version that a waiting run uses.
        reason = found.misuse(url) or found.type.refusal_for(self.account.slug)
        if reason:
            raise credential_error(found, reason)
        if found.is_address:
            hidden = HiddenAddress(decrypt_secret(found), recorded_secret_url(credential), is_secret=True)
            return GuardedTransport(policy, deadline, hidden=hidden)
        authorizer = CredentialAuthorizer(found, url, policy, deadline, schemes)
        return GuardedTransport(policy, deadline, authorizer, hidden=hidden_address(address))


def find(objects: dict[str, C], kind: str, name: str) -> C:
    if name not in objects:
        code = f"unknown_{kind.lower().replace(' ', '_')}"
        raise CallError(code, f"The account has no {kind} named {name}.", nothing_ran=True)
    return objects[name]
