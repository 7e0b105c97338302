from django.urls import reverse
from playwright.sync_api import expect

from accounts.models import Submission
from audit.models import Invocation
from tests.dragoman.admin.test_every_page import check, submit
from tests.dragoman.erasure.dumps import ADDRESS, columns_holding
from tests.harness.api import Api
from workflows.models import Run

BUNDLE = {"recipes": {"echo": {"compute": "{{ input }}"}}, "hosted": {"desk": {"skills": ["echo"]}}}


def test_an_owner_finds_a_text_sees_what_would_go_and_erases_it(team, browse, closing):
    team.set(keep_exchanges="always")
    team.apply(BUNDLE)
    task = team.client("desk").send(ADDRESS)
    page = browse(team, at=reverse("admin:audit_invocation_change", args=[Invocation.objects.get().pk]))
    submit(page, "Open the exact exchange")
    [exchange_page] = Submission.objects.filter(account_pk=team.account.pk).exclude(result="")

    page.get_by_role("link", name="Open the run").click()
    page.get_by_role("link", name="Erase this run").click()
    expect(page.get_by_label("Run", exact=True)).to_have_value(task["id"])
    page.get_by_label("Text").fill(ADDRESS)
    submit(page, "Find")
    expect(page.get_by_role("alert")).to_contain_text("Erase the others one at a time")
    page.get_by_label("Run", exact=True).fill("")
    submit(page, "Find")
    expect(page.get_by_role("heading", name="This would be erased")).to_be_visible()
    expect(page.get_by_role("link", name=f"echo {task['id'][:8]}")).to_be_visible()
    assert Run.objects.get().erasure is None
    check(page)

    page.get_by_label("Text").fill("something that was never looked at")
    submit(page, "Erase for good")
    expect(page.get_by_role("heading", name="This was erased")).to_be_visible()
    assert columns_holding(team) == set()
    exchange_page.refresh_from_db()
    assert not exchange_page.result

    page.goto(reverse("admin:workflows_run_change", args=[task["id"]]))
    expect(page.get_by_text("This run was erased on")).to_be_visible()
    expect(page.get_by_role("button", name="Run again")).to_have_count(0)
    check(page)
    page.get_by_role("link", name="See who erased it").click()
    expect(page.get_by_text(f"Erased by {team.owner.name}")).to_be_visible()

    shown = closing(Api(team)).ok("GET", f"runs/{task['id']}/")
    assert shown["erased_at"] and shown["state"] == "completed"
    assert shown["input"] is shown["output"] is shown["text"] is None
