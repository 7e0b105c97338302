"""The audit pages and Home."""

import json
from datetime import timedelta
from uuid import uuid4

import httpx
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from playwright.sync_api import expect

from accounts.roles import Role
from audit import seal, tags
from audit.models import Change, Invocation
from dragoman import pagination, tenants
from dragoman.admin import home
from hosted.models import HostedAgent
from registry.models import Agent
from workflows.runs import inbox

CALLS = "/admin/audit/invocation/"


def record(team, count, **fields):
    now = timezone.now() - timedelta(minutes=5)
    known = {"direction": "inbound", "agent": "shop", "status": "completed", "started_at": now, "ended_at": now}
    return Invocation.objects.bulk_create(
        Invocation(id=pk, tag=tags.record_tag(team.account.pk, pk), account=team.account, **known | fields)
        for pk in (uuid4() for _ in range(count))
    )


def test_paging_misses_none_of_the_calls_of_one_instant(team, sign_in, monkeypatch):
    monkeypatch.setattr(pagination, "PAGE_SIZE", 3)
    wanted, client, seen, before = record(team, 7, status="failed"), sign_in(team), [], ""
    record(team, 2)
    while before is not None:
        context = client.get(CALLS, {"status": "failed", "before": before}).context
        seen, before = seen + context["calls"], context["older"]
    assert sorted(call.pk for call in seen) == sorted(call.pk for call in wanted)


def test_a_bad_query_is_no_server_error(team, sign_in):
    client = sign_in(team)
    for query in ["before=x_y", "before=%00", "run=x", "since=never", "agent=%00", "before=1_" + "9" * 30]:
        for page in (CALLS, "/admin/audit/change/"):
            assert client.get(f"{page}?{query}").status_code in (200, 404)


def test_the_tree_follows_a_request_through_two_hosted_agents(team, sign_in):
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}, "hosted": {"inner": {"skills": ["echo"]}}})
    inner = team.client("inner")
    team.apply(
        {
            "credentials": {"key": {"type": "bearer", "secret": inner.key}},
            "agents": {"peer": {"card": inner.url, "credential": "key"}},
            "workflows": {"relay": {"steps": [{"id": "one", "agent": "peer", "text": "Hi"}]}},
            "hosted": {"outer": {"skills": ["relay"]}},
        }
    )
    outer = team.client("outer")
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    httpx.post(f"{outer.url}/message:send", json={"message": message}, headers=outer.headers).raise_for_status()
    client = sign_in(team, Role.VIEWER)
    for call in Invocation.objects.all():
        shown = client.get(f"{CALLS}{call.pk}/change/").context["tree"]
        assert [(depth, each.agent) for depth, each in shown] == [(0, "outer"), (1, "peer"), (2, "inner")]


def test_the_tree_has_the_trace_but_not_other_accounts_part_of_it(team, make_team, sign_in):
    ours = record(team, 2, trace_id="a" * 32)
    record(team, 1, trace_id="b" * 32)
    record(make_team(), 1, trace_id="a" * 32)
    assert {call for _, call in sign_in(team).get(f"{CALLS}{ours[0].pk}/change/").context["tree"]} == set(ours)


def test_opening_an_exchange_is_logged(team, sign_in, make_agent):
    team.set(keep_exchanges="always")
    steps = [{"id": "one", "agent": "peer", "text": "Hi"}]
    team.apply({"agents": {"peer": {"card": make_agent().url}}, "workflows": {"ask": {"steps": steps}}})
    team.run("ask")
    client, call = sign_in(team, Role.AUDITOR), f"{CALLS}{Invocation.objects.get().pk}/"
    assert "SendMessage" not in client.get(f"{call}change/").text
    assert "SendMessage" in client.post(f"{call}exchange/").text
    assert Change.objects.get(action="opened").actor == team.actor(Role.AUDITOR).name


def test_the_export_streams_what_the_filter_chose(team, sign_in):
    wanted, cookies = record(team, 600, caller="acme"), {"sessionid": sign_in(team).session.session_key}
    record(team, 1)
    reply = httpx.get(f"{team.url}{CALLS}export.jsonl?caller=acme", cookies=cookies)
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert {json.loads(line)["id"] for line in reply.text.splitlines()} == {str(call.pk) for call in wanted}
    assert httpx.get(f"{team.url}{CALLS}export.csv?since=never", cookies=cookies).status_code == 302


def test_verifying_names_an_altered_record(team, sign_in):
    client, [call] = sign_in(team, Role.AUDITOR), record(team, 1)
    assert "The chain is intact: 1 call " in client.post(f"{CALLS}seal/").text
    Invocation.objects.update(caller="another")
    assert str(call.pk) in client.post(f"{CALLS}seal/").text


def test_who_sees_what_of_the_change_log(team, sign_in):
    team.apply({"recipes": {"one": {"compute": "first"}}})
    team.apply({"recipes": {"one": {"compute": "second"}}})
    tenants.invite(team.owner, "guest@example.com", Role.VIEWER)
    change = f"/admin/audit/change/{Change.objects.get(kind='recipe', action='changed').pk}/change/"
    assert "+compute: second" in sign_in(team, Role.EDITOR).get(change).text
    assert sign_in(team, Role.VIEWER).get(change).status_code == 403
    assert {role for role in Role if "guest@" in sign_in(team, role).get("/admin/audit/change/").text} == {
        "owner",
        "auditor",
    }


def test_home(team, sign_in, monkeypatch):
    client = sign_in(team)
    assert "your first agent" in client.get("/admin/").text
    record(team, 3)
    record(team, 1, status="failed")
    seal.seal(team.account)
    monkeypatch.setattr(home, "has_worker", lambda _: False)
    for period, (points, _) in home.PERIODS.items():
        reply = client.get("/admin/", {"period": period})
        assert len(reply.context["chart"]["points"]) == points
        assert (reply.context["total"].calls, reply.context["failure_rate"]) == (4, 25)
    assert "No worker is alive" in reply.text


def test_home_lists_the_refusals_that_its_failure_rate_counts(team, browse):
    record(team, 1)
    record(team, 19, status="rejected", caller="flood")
    seal.seal(team.account)
    page = browse(team)
    expect(page.get_by_text("95%", exact=True)).to_be_visible()
    expect(page.get_by_role("cell", name="flood")).to_have_count(home.ROWS_SHOWN)
    page.get_by_role("link", name="All refused").click()
    expect(page.get_by_role("cell", name="flood")).to_have_count(19)


def test_a_phone_opens_on_the_calls_and_finds_a_run_by_its_short_id(team, make_team, browse):
    run_id = uuid4()
    record(team, 1, run_id=run_id, agent="wanted")
    record(team, 1, run_id=uuid4())
    record(make_team(), 1, run_id=run_id)
    page = browse(team, at=reverse("admin:audit_invocation_changelist"), viewport={"width": 390, "height": 700})
    expect(page.get_by_role("cell", name="wanted")).to_be_in_viewport()
    expect(page.get_by_label("Run", exact=True)).to_be_hidden()

    for typed in (run_id.hex[:8], str(run_id), "abc"):
        page.locator("#filters summary").click()
        page.get_by_label("Run", exact=True).fill(typed)
        page.get_by_role("button", name="Filter", exact=True).click()
        page.wait_for_url(f"**run={typed}*")
        expect(page.get_by_role("cell", name="inbound")).to_have_count(0 if typed == "abc" else 1)
    expect(page.get_by_text("Enter a run's id, or its first 8 characters.")).to_be_visible()


def test_the_api_takes_a_short_id_too(team):
    run_id = uuid4()
    [wanted] = record(team, 1, run_id=run_id)
    record(team, 1, run_id=uuid4())
    headers = {"Authorization": f"Bearer {tenants.create_token(team.owner, Role.VIEWER)[1]}"}
    reply = httpx.get(f"{team.url}/api/v1/invocations/", params={"run": run_id.hex[:8].upper()}, headers=headers)
    assert [call["id"] for call in reply.json()["results"]] == [str(wanted.pk)]


def test_changes_names_an_approval_and_links_to_it(team, browse):
    team.apply({"workflows": {"refund": {"steps": [{"id": "review", "approval": {"message": "Pay it?"}}]}}})
    team.start("refund")
    [item] = team.inbox()
    inbox.approve(team.owner, item)
    short_id = item.pk.hex[:8]
    page = browse(team, at=reverse("admin:audit_change_changelist", query={"name": short_id}))
    page.get_by_role("link", name=f"Approval for refund {short_id}").click()
    expect(page.get_by_text("Pay it?")).to_be_visible()


def test_a_token_and_an_invitation_each_have_one_name_in_the_log(team):
    token, secret = tenants.create_token(team.owner, Role.EDITOR, "deploy")
    headers = {"Authorization": f"Bearer {secret}"}
    httpx.put(f"{team.url}/api/v1/recipes/one/", json={"compute": 1}, headers=headers).raise_for_status()
    tenants.revoke(team.owner, token)
    name = f"{secret[:12]} deploy"
    assert [change.name for change in Change.objects.filter(kind="token")] == [name, name]
    assert {change.actor for change in Change.objects.filter(kind="recipe")} == {f"token {name}"}

    tenants.revoke(team.owner, tenants.find_invitation(tenants.invite(team.owner, "guest@example.com", Role.VIEWER)))
    assert [change.name for change in Change.objects.filter(kind="invitation")] == ["guest@example.com"] * 2


def test_queries_do_not_grow_with_rows_and_never_count_the_calls(team, sign_in, make_agent):
    client, peer = sign_in(team), make_agent()

    def grow(name):
        team.apply(
            {
                "credentials": {name: {"type": "bearer", "secret": "one"}},
                "agents": {name: {"card": peer.url, "credential": name}},
                "models": {name: {"base_url": peer.url, "model": "small"}},
                "workflows": {name: {"steps": [{"id": "one", "agent": "a", "text": "Hi"}]}},
                "hosted": {name: {"skills": [name]}},
            }
        )
        team.client("a", name)
        tenants.create_token(team.owner, Role.VIEWER)
        tenants.set_member(team.owner, tenants.get_or_create_user(f"{name}@{team.slug}.example"), Role.VIEWER)
        record(team, 2, agent="a", status="failed")
        record(team, 2, agent="a", direction="outbound")
        seal.seal(team.account)  # or Usage might have nothing to chart the first time

    def queries():
        pages = [tab.link for section, _count in client.get("/admin/").context["menu"] for tab in section.tabs]
        pages = [page for page in pages if "workflows" not in page]
        pages.append(f"/admin/registry/agent/{Agent.objects.get(name='a').pk}/change/")
        pages.append(f"/admin/hosted/hostedagent/{HostedAgent.objects.get(name='a').pk}/change/")
        for page in pages:
            with CaptureQueriesContext(connection) as made:
                assert client.get(page).status_code == 200
            assert all(" LIMIT " in query["sql"] for query in made if "audit_invocation" in query["sql"])
            yield page, len(made)

    grow("a")
    few = dict(queries())
    for name in "bcd":
        grow(name)
    assert dict(queries()) == few


def test_an_auditor_downloads_the_changes_that_the_filter_keeps(team, browse):
    team.set(name="Renamed")
    page = browse(team, Role.AUDITOR, reverse("admin:audit_change_changelist"))
    page.get_by_label("Kind").select_option("account")
    page.get_by_label("Action").fill("created")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url("**/*action=created*")
    with page.expect_download() as started:
        page.get_by_role("link", name="Export CSV").click()
    assert started.value.suggested_filename == f"{team.slug}-changes.csv"
    _, row = started.value.path().read_text().splitlines()
    assert f'"created","account","{team.slug}"' in row
