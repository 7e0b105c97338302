from collections.abc import Iterable
from typing import Any

from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from plumbing.errors import Problem
from registry.channel_models import Channel
from registry.channels import configuration
from registry.specs import ChannelSpec
from workflows.catalog import Catalog


class Channels(Section):
    name = "channels"
    kind = "channel"
    spec = ChannelSpec
    model = Channel
    stage = Stage.TARGETS
    is_read_by_runs = True

    def objects_in(self, catalog: Catalog) -> dict[str, Channel]:
        return catalog.channels

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Channel:
        return configuration.prepare(proposal.actor, proposal.after, name, entry)

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        """The bundle may change the type of a credential that an unchanged channel uses."""
        for name, channel in proposal.after.channels.items():
            for problem in configuration.credential_problems(proposal.after, channel.spec):
                yield problem._replace(path=(name, *problem.path))

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        for name, channel in objects.items():
            yield CredentialUse(name, channel.spec.credential, channel.spec.url)
