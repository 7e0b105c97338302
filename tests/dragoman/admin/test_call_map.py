"""Home's map of who calls whom, and the counts behind it."""

from datetime import timedelta

import httpx
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from audit import edges, seal
from audit.models import EdgeTally, Invocation
from dragoman.admin.call_map import MAX_DRAWN, call_map
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import define, in_turn
from workflows.runs import inbox

CALL = {"id": "call", "agent": "peer", "text": "pay"}


def hours_ago(hours):
    return timezone.now() - timedelta(hours=hours)


def counted(since):
    return {(edge.pair.source, edge.pair.target): (edge.calls, edge.failures) for edge in edges.since(since)}


def seal_all(team):
    def is_sealed():
        seal.seal(team.account)
        return not Invocation.objects.filter(sequence=None, ended_at__isnull=False).exists()

    eventually(is_sealed)


def add(team, caller, count=1, status="completed", hours=0):
    record = {"direction": "inbound", "kind": "agent", "agent": "desk", "caller": caller, "run_id": None}
    edges.add(team.account.pk, [record | {"count": count, "status": status, "started_at": hours_ago(hours)}])


def test_each_edge_leads_to_its_calls(team, make_agent, sign_in):
    define(team, CALL, agent=make_agent(in_turn(task("failed"), echo)))
    team.apply({"hosted": {"back": {"skills": ["flow"]}}})
    acme = team.client("front", "acme")
    for client in (acme, acme, team.client("back", "globex")):
        client.send("hi")
    for name in ("invented", "another"):
        httpx.post(f"{team.url}/a2a/{team.slug}/{name}", json={}, trust_env=False)
    seal_all(team)
    assert counted(hours_ago(1)) == {
        ("acme", "front"): (2, 1),
        ("globex", "back"): (1, 0),
        ("front", "peer"): (2, 1),
        ("back", "peer"): (1, 0),
        ("", ""): (2, 2),
    }

    client = sign_in(team)
    shown = client.get("/admin/", follow=True).context["map"]
    assert (len(shown["drawn"]), shown["strangers"]) == (4, 2)
    for link in shown["drawn"]:
        assert len(client.get(link.url, follow=True).context["calls"]) == link.edge.calls


def test_a_call_that_is_sealed_before_its_run_ends_has_its_source(team, make_agent):
    define(team, CALL, {"id": "review", "approval": {"message": "Fine?"}}, agent=make_agent())
    team.client("front", "acme").send("hi", wait=False)
    [item] = team.inbox()
    seal_all(team)
    assert counted(hours_ago(1)) == {("front", "peer"): (1, 0)}
    inbox.approve(team.owner, item)


def test_hours_and_days_add_up_for_any_start(team):
    for hours in range(72):
        add(team, "acme", hours=hours)
    for hours in range(0, 72, 5):
        assert counted(hours_ago(hours)) == {("acme", "desk"): (hours + 1, 0)}


def test_the_map_is_one_query_and_draws_the_busiest_and_the_failing(team):
    for number in range(30):
        add(team, f"busy-{number}", count=100 + number)
    add(team, "failing", status="failed")
    with CaptureQueriesContext(connection) as queries:
        shown = call_map(hours_ago(24))
    [query] = queries
    assert "audit_invocation" not in query["sql"]
    drawn = {link.source.name: link for link in shown["drawn"]}
    assert (len(drawn), shown["count"], len(shown["listed"])) == (MAX_DRAWN, 31, 31)
    assert (drawn["busy-29"].rate, drawn["failing"].failure_share) == ("5.4/h", "100%")
    assert len({link.label_y for link in drawn.values()}) == MAX_DRAWN


def test_old_counts_are_deleted(team):
    add(team, "old", hours=33 * 24)
    add(team, "recent", hours=30 * 24)
    edges.delete_old()
    assert set(EdgeTally.objects.values_list("source", flat=True)) == {"recent"}
