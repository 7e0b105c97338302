"""The Usage page, and the fields for prices and budgets."""

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from accounts.models import Account
from accounts.roles import Role
from audit.usage.reports import today
from dragoman.admin.templatetags.dragoman import amount
from hosted.models import Caller, HostedAgent
from registry.models import LanguageModel
from tests.dragoman.admin.test_every_page import SCREENS, check, go_to, submit
from tests.harness.usage import PRICE, add_calls
from tests.workflows.recipes.stand_in import Model


@pytest.fixture
def desk(team, closing):
    team.apply(
        {
            "models": {"default": closing(Model("Hello.")).entry | {"price": PRICE}},
            "recipes": {"think": {"prompt": {}}},
            "hosted": {"desk": {"skills": ["think"], "callers": {"acme": {"budget": {"cost": 1, "per": "day"}}}}},
        }
    )


@pytest.mark.parametrize("screen", SCREENS)
def test_the_page_charts_and_narrows_down(team, desk, browse, screen):
    for number in range(7):
        add_calls(team, number + 1, days_ago=number, caller=f"caller{number}")
    add_calls(team, 9, agent="large", estimated=True)
    add_calls(team, 1, cost_nanos=None)
    team.set(budget=[{"tokens": 10**6, "per": "month"}, {"cost": 2, "per": "run"}])
    page = browse(team, Role.VIEWER, reverse("admin:audit_usagetally_changelist"), **SCREENS[screen])
    page.get_by_role("link", name="7 days").click()
    expect(page.locator(".figure")).to_have_text(["3.70", "4,180", "38"])
    page.wait_for_function("window.Chart?.getChart('calls')")
    bars = page.evaluate("Chart.getChart('calls').data.datasets.map(({ label, data }) => [label, data])")
    assert bars[0] == ["acme", [0, 0, 0, 0, 0, 0, 10]]
    assert bars[-1] == ["Everything else", [0, 0, 0, 0, 3, 2, 1]]
    expect(page.locator("#budgets tr").nth(1)).to_contain_text("90%")
    check(page)

    page.locator("#groups").get_by_role("link", name="acme").click()
    expect(page.locator("#groups td:first-child")).to_have_text(["large", "default"])
    expect(page.locator("#groups .badge")).to_have_text(["9 estimated", "1 unpriced"])
    exported = page.request.get(page.get_by_role("link", name="Export CSV").get_attribute("href")).text()
    assert exported.splitlines()[1] == f'"{today()}","large",9,900,90,"0.9",9,0'
    page.get_by_role("link", name="Caller: acme").click()
    expect(page.locator(".figure").last).to_have_text("38")


@pytest.mark.parametrize("query", ["since=soon", "since=0001-01-01", "until=2001-01-01", "group_by=x", "caller=%00"])
def test_a_bad_query_shows_no_figures(team, sign_in, query):
    add_calls(team)
    reply = sign_in(team).get(f"{reverse('admin:audit_usagetally_changelist')}?{query}", follow=True)
    assert (reply.status_code, bool(reply.context["form"].errors), "chart" in reply.context) == (200, True, False)


def test_prices_and_budgets_are_set_in_forms(team, desk, browse):
    page = browse(team)
    go_to(page, "registry_languagemodel_edit", LanguageModel.objects.get().pk)
    expect(page.get_by_label("million output")).to_have_value("10")
    page.get_by_label("million cached").fill("0")
    submit(page, "Save")
    assert LanguageModel.objects.get().definition["price"] == PRICE | {"cached_input": 0}
    expect(page.get_by_text("2.5 in (0 if cached) and 10 out")).to_be_visible()

    agent = HostedAgent.objects.get()
    go_to(page, "hosted_hostedagent_edit", agent.pk)
    page.get_by_label("Budget").fill("500 a month")
    submit(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("such as 500/month")
    page.get_by_label("Budget").fill("500/month\n0.25/run")
    submit(page, "Save")
    assert HostedAgent.objects.get().definition["budget"] == [
        {"cost": 500, "per": "month"},
        {"cost": 0.25, "per": "run"},
    ]

    go_to(page, "hosted_hostedagent_edit_caller", agent.pk, Caller.objects.get().pk)
    expect(page.get_by_label("Budget")).to_have_value("1/day")
    page.get_by_label("Budget").fill("")
    submit(page, "Save")
    assert Caller.objects.get().definition == {}

    go_to(page, "accounts_account_changelist")
    card = page.get_by_role("form", name="Budget")
    card.get_by_role("textbox").fill("100000 tokens/day")
    with page.expect_navigation():
        card.get_by_role("button").click()
    assert Account.objects.get(pk=team.account.pk).budget == [{"tokens": 100_000, "per": "day"}]

    go_to(page, "workflows_run_change", team.run("think", text="Hi").pk)
    expect(page.locator("#tokens")).to_have_text("11 in, 5 out")
    expect(page.locator("#cost")).to_have_text("0.0000775")


@pytest.mark.parametrize(
    ("exact", "shown"),
    [("0", "0.00"), ("0.5", "0.50"), ("0.000000001", "0.000000001"), ("0.123456", "0.1235"), ("1234.567", "1,234.57")],
)
def test_an_amount_is_never_shown_as_nothing(exact, shown):
    assert amount(exact) == shown
