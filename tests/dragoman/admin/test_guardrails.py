"""Making, trying and using a guardrail in the admin."""

from django.urls import reverse
from playwright.sync_api import expect

from accounts.models import Submission
from accounts.roles import Role
from hosted.models import HostedAgent
from registry.models import Guardrail
from tests.dragoman.admin.editing import address, stored
from tests.harness.services import eventually

CARD = "4111 1111 1111 1111"


def test_a_guardrail_is_made_tried_and_put_to_use(team, browse):
    recipes = {"echo": {"compute": "{{ input }}"}, "fetch": {"http": {"base_url": "https://example.com"}}}
    team.apply({"recipes": recipes, "hosted": {"desk": {"skills": ["echo"]}}})
    page = browse(team, Role.EDITOR, reverse("admin:registry_guardrail_add"))
    expect(page.get_by_label("It holds for the whole account")).to_be_disabled()
    page.get_by_label("Name", exact=True).fill("cards")
    page.get_by_label("Card numbers").check()
    page.get_by_label("Patterns").fill("EMP-[0-9")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("[data-field=patterns] .error")).to_contain_text("not a regular expression")
    page.get_by_label("Patterns").fill("EMP-[0-9]{6}")
    page.get_by_role("button", name="Save").click()
    assert Guardrail.objects.get().definition == {"find": ["card_number", {"pattern": "EMP-[0-9]{6}"}]}

    submissions = Submission.objects.count()
    page.get_by_label("A text to try").fill(f"EMP-123456 pays with {CARD}")
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#trial pre")).to_have_text("[redacted pattern] pays with [redacted card_number]")
    assert Submission.objects.count() <= submissions

    page.goto(reverse("admin:hosted_hostedagent_edit", args=[HostedAgent.objects.get().pk]))
    page.get_by_label("cards", exact=True).check()
    page.get_by_role("button", name="Save").click()
    team.client("desk").send(CARD)
    page.goto(reverse("admin:registry_guardrail_change", args=[Guardrail.objects.get().pk]))
    expect(page.get_by_role("link", name="desk")).to_be_visible()
    page.locator(".table a").click()
    expect(page.get_by_text("cards redacted the request: card_number")).to_be_visible()

    page.goto(address("fetch"))
    page.get_by_label("cards", exact=True).check()
    assert eventually(lambda: stored("fetch").draft)["guardrails"] == ["cards"]


def test_editing_keeps_what_the_form_does_not_show(team, sign_in):
    named = {"pattern": "EMP-[0-9]+", "name": "employee"}
    team.apply({"guardrails": {"all": {"find": [named], "everywhere": True}}})
    edit = reverse("admin:registry_guardrail_edit", args=[Guardrail.objects.get().pk])
    posted = {"find": ["phone"], "patterns": "EMP-[0-9]+", "regions": "fr, gb", "everywhere": "on"}
    assert sign_in(team, Role.EDITOR).post(edit, posted).status_code == 403
    assert Guardrail.objects.get().definition["find"] == [named]
    sign_in(team).post(edit, posted)
    assert Guardrail.objects.get().definition == {"find": ["phone", named], "everywhere": True, "regions": ["FR", "GB"]}


def test_the_run_page_shows_a_judges_step_and_the_reply_that_it_held(team, sign_in, make_server):
    recipes = {
        "screen": {"compute": {"allow": False, "reason": "Not today."}},
        "fetch": {"http": {"base_url": make_server(lambda _: {}).url}, "guardrails": ["tone"]},
    }
    team.apply({"guardrails": {"tone": {"recipe": "screen", "direction": "reply"}}, "recipes": recipes})
    run = team.run("fetch")
    client = sign_in(team)
    paths = list(team.steps(run))
    assert len(paths) == 3
    for path in paths:
        page = client.get(reverse("admin:workflows_run_change", args=[run.pk]), {"step": path}, follow=True)
        assert "blocked the reply: Not today." in page.text
