from typing import get_args

import pytest
from msgspec.structs import fields

from dragoman.bundles.apply import remove
from dragoman.bundles.format import export
from plumbing.errors import Conflict, Invalid
from registry.channel_models import Topic
from registry.channels.alerts import SUMMARIES
from registry.channels.types import CHANNEL_TYPES
from registry.specs import Alert, ChannelSpec
from tests.harness.channels import add_channel, notify
from tests.workflows.building import define, parked

CREDENTIALS = {
    "address": {"type": "secret_url", "secret": "https://hooks.example.com/secret"},
    "signing": {"type": "signing_secret", "secret": "a signing secret"},
}


def test_the_tables_of_types_and_alerts_agree_with_the_spec():
    assert set(get_args(fields(ChannelSpec)[0].type)) == set(CHANNEL_TYPES)
    assert set(get_args(Alert)) == {*SUMMARIES, Topic.AUDIT_HEAD}


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"type": "slack"}, "credential: A channel of type slack needs this."),
        ({"type": "teams", "credential": "address", "url": "https://example.com"}, "url: .* does not take this."),
        ({"type": "slack", "credential": "signing"}, "needs a secret_url, but signing is of type signing_secret"),
        ({"type": "slack", "credential": "adress"}, "no credential named adress. Did you mean 'address'"),
        ({"type": "webhook", "url": "https://example.com"}, "credential: A channel of type webhook needs this."),
        ({"type": "webhook", "url": "ftp://example.com", "credential": "signing"}, "url: This address cannot be used"),
        ({"type": "email"}, "to: A channel of type email needs this."),
        ({"type": "email", "to": ["a@example.com\nBcc: b@example.com"]}, r"to\[0\]: .* is not an email address"),
        ({"type": "email", "to": ["a@example.com"] * 51}, "at most 50"),
        ({"type": "email", "to": ["a@example.com"], "alerts": ["run_faild"]}, "run_failed"),
    ],
)
def test_a_bad_entry_is_refused(team, entry, problem):
    with pytest.raises(Invalid, match=problem):
        team.apply({"credentials": CREDENTIALS, "channels": {"ops": entry}})


def test_an_export_applies_with_no_change_and_hides_an_address_from_the_environment(team, make_server):
    refusing = make_server(lambda request: (400, f"No route for {request.path}".encode()))
    url = {"env": "FEED_URL", "value": f"{refusing.url}/a-path-that-is-a-secret"}
    team.apply(
        {"credentials": CREDENTIALS, "channels": {"ops": {"type": "webhook", "url": url, "credential": "signing"}}}
    )
    exported = export(team.account)
    assert exported["channels"]["ops"]["url"] == {"env": "FEED_URL"}
    assert team.apply(exported) == []
    assert notify(team).error == "HTTP 400: No route for ***"
    assert refusing.requests[0].path == "/a-path-that-is-a-secret"


def test_a_signing_secret_signs_for_no_other_address_without_being_given_again(team, receiver):
    add_channel(team, receiver)
    moved = {"type": "webhook", "url": "https://elsewhere.example.com", "credential": "ops-secret"}
    with pytest.raises(Invalid, match="bound to other addresses"):
        team.apply({"channels": {"ops": moved}})


def test_what_a_channel_needs_cannot_be_taken_from_it(team, receiver):
    add_channel(team, receiver)
    with pytest.raises(Conflict, match="It uses the credential ops-secret"):
        remove(team.owner, "credentials", "ops-secret")
    with pytest.raises(Invalid, match="needs a signing_secret"):
        team.apply({"credentials": {"ops-secret": {"type": "bearer", "secret": "a token"}}})


def test_a_channel_stays_while_a_workflow_or_a_waiting_run_needs_it(team, receiver):
    tell = {"id": "tell", "notify": {"channel": "ops", "message": "Done"}}
    with pytest.raises(Invalid, match=r"notify\.channel: Unknown channel 'ops'"):
        define(team, tell)
    add_channel(team, receiver)
    define(team, {"id": "pause", "wait": "1h"}, tell)
    with pytest.raises(Conflict, match="This would break"):
        remove(team.owner, "channels", "ops")
    parked(team.start("flow"))
    define(team, {"id": "pause", "wait": "1h"})
    with pytest.raises(Conflict, match="unfinished runs may need it"):
        remove(team.owner, "channels", "ops")
