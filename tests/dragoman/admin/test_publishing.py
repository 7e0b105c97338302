"""Publishing, callers and keys."""

import os
import subprocess
import sys

import httpx
import pytest
import yaml
from django.urls import reverse
from playwright.sync_api import expect

from accounts.roles import Role
from dragoman.admin.hosted.examples import example_for
from hosted.models import Caller, HostedAgent, Key
from tests.harness.peers import QUIET, python_of
from tests.harness.services import eventually, program
from workflows.catalog import Runnable

HOSTED = "/admin/hosted/hostedagent/"
AWKWARD = """it's "$HOME" `id` \\ {0} é"""
SCHEMA = {
    "type": "object",
    "required": ["word", "times"],
    "properties": {"word": {"type": "string", "default": AWKWARD}, "times": {"type": "integer", "minimum": 21}},
}
RECIPES = {
    "double": {"input_schema": SCHEMA, "compute": "twice is {{ input.times * 2 }} in {{ input.word | length }}"},
    "echo": {"compute": "heard {{ input }}"},
}


@pytest.fixture
def client(team, sign_in):
    team.apply({"recipes": RECIPES})
    client = sign_in(team, Role.EDITOR)
    client.defaults["HTTP_HOST"] = team.url.removeprefix("http://")
    return client


def publish(client, *skills):
    return client.post(f"{HOSTED}add/", {"name": "shop", "skills": skills}).context


def paste(language, snippet, **variables):
    if language == "curl":
        program("curl")
    runner = {"curl": lambda: "sh", "Python SDK": lambda: sys.executable, "Google ADK": lambda: python_of("adk")}
    environment = {"PATH": os.environ["PATH"]} | QUIET | variables
    done = subprocess.run(
        [runner[language](), "-c", snippet], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("language", ["curl", "Python SDK", "Google ADK"])
def test_a_snippet_works_when_pasted(client, language):
    snippet = publish(client, "double", "echo")["snippets"][language]
    assert f"twice is 42 in {len(AWKWARD)}" in paste(language, snippet)


@pytest.mark.parametrize("language", ["curl", "Python SDK"])
def test_the_key_is_shown_once_and_later_snippets_read_it_from_the_environment(client, language):
    key = publish(client, "echo")["secret"]
    later = client.get(f"{HOSTED}{HostedAgent.objects.get().pk}/change/")
    assert key not in later.text + str(client.cookies) + str(dict(client.session))
    assert "heard Hello" in paste(language, later.context["snippets"][language], DRAGOMAN_KEY=key)


def test_the_openai_snippet_works_when_pasted(client):
    page = publish(client, "double", "echo")
    title = "OpenAI's Python client"
    assert "twice is 42" in paste("Python SDK", page["chat_settings"][title])
    later = client.get(f"{HOSTED}{HostedAgent.objects.get().pk}/change/").context["chat_settings"]
    assert "twice is 42" in paste("Python SDK", later[title], DRAGOMAN_KEY=page["secret"])
    [endpoint] = yaml.safe_load(later["LibreChat"])["endpoints"]["custom"]
    assert (endpoint["baseURL"], endpoint["apiKey"]) == (page["chat_url"], "${DRAGOMAN_KEY}")


def test_an_example_is_made_for_a_schema_that_refers_to_itself(team):
    schema = {
        "type": "object",
        "required": ["left", "right"],
        "properties": {k: {"$ref": "#"} for k in ("left", "right")},
    }
    assert set(example_for(Runnable(team.account, "tree", "recipe", {"input_schema": schema, "compute": 1})).value) == {
        "left",
        "right",
    }


def order_recipe(order_schema, **more):
    schema = {"type": "object", "required": ["order"], "properties": {"order": order_schema}}
    return {"input_schema": schema, "compute": "got {{ input.order }}"} | more


PATTERN = {"type": "string", "pattern": "^A-[0-9]+$"}
NO_SCHEMA = {"compute": "got {{ input.order }}"}
TESTS = [{"input": {"order": "bad"}, "error": "invalid_input"}, {"input": {"order": "A-2"}}]


@pytest.mark.parametrize(
    ("recipe", "answer"),
    [
        (order_recipe(PATTERN, examples=["Refund my order", '{"order": 1}', '{"order": "A-1"}']), "got A-1"),
        (order_recipe(PATTERN, examples=["order: A-3"]), "got A-3"),
        (order_recipe(PATTERN, tests=TESTS), "got A-2"),
        (order_recipe({"type": "number", "minimum": 2.5}), "got 3"),
        (order_recipe({"type": "number", "minimum": 0.1, "maximum": 0.5}), "got 0.5"),
        (order_recipe({"type": "array", "minItems": 2, "items": {"type": "integer"}}), "got [1,"),
        (NO_SCHEMA | {"examples": ["Refund my order"], "tests": TESTS[1:]}, "got A-2"),
        ({"compute": "got {{ input.upper() }}", "examples": ["a word"]}, "got A WORD"),
    ],
)
def test_the_curl_line_sends_an_input_that_the_skill_accepts(team, client, recipe, answer):
    team.apply({"recipes": {"refund": recipe}})
    page = publish(client, "refund")
    assert page["example"].to_fill_in == []
    assert answer in paste("curl", page["snippets"]["curl"])


@pytest.mark.parametrize(
    ("bundle", "advice"),
    [
        ({"recipes": {"refund": order_recipe(PATTERN)}}, "order: The schema asks for text, in the pattern"),
        ({"recipes": {"refund": NO_SCHEMA}}, "order: The skill reads this field."),
        ({"workflows": {"refund": {"steps": [{"id": "one", "set": "got {{ input.order }}"}]}}}, "order: The skill"),
    ],
)
def test_the_page_marks_what_must_be_filled_in(team, browse, bundle, advice):
    team.apply(bundle)
    page = browse(team, at=reverse("admin:hosted_hostedagent_add", query={"skill": "refund"}))
    page.get_by_role("button", name="Publish").click()
    expect(page.locator("#fill-in")).to_contain_text(advice)
    line = page.locator("#curl").text_content()
    assert "got A-7" in paste("curl", line.replace("<FILL IN>", "A-7"))


def test_a_key_is_offered_for_the_new_caller_and_otherwise_for_none(team, browse):
    team.apply({"recipes": RECIPES, "hosted": {"shop": {"skills": ["echo"]}}})
    team.client("shop")
    page = browse(team, at=reverse("admin:hosted_hostedagent_add_caller", args=[HostedAgent.objects.get().pk]))
    page.get_by_label("Name").fill("partner")
    page.get_by_label("Rate limit").fill("5/s")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Create a key").click()
    expect(page.get_by_text("Copy the key of the caller partner")).to_be_visible()
    expect(page.get_by_label("For the caller")).to_have_value("")


def test_callers_and_keys(team, client):
    publish(client, "double", "echo")
    base = f"{HOSTED}{HostedAgent.objects.get().pk}/"
    fields = {"name": "acme", "skills": ["echo"], "rate_limit": "often"}
    assert "Expected a rate" in client.post(f"{base}callers/add/", fields).context["form"].errors["rate_limit"][0]
    client.post(f"{base}callers/add/", fields | {"rate_limit": "5/s"})
    caller = Caller.objects.get(name="acme")
    client.post(f"{base}callers/{caller.pk}/", {"skills": ["echo"]})
    assert Caller.objects.get(name="acme").definition == {"skills": ["echo"]}

    made = client.post(f"{base}keys/", {"caller": "acme", "expires": 7 * 24 * 3600}).context
    assert made["key"].expires_at
    assert "heard Hello" in paste("curl", made["snippets"]["curl"])
    client.post(f"{base}keys/{made['key'].pk}/revoke/")
    assert "heard" not in paste("curl", made["snippets"]["curl"])
    client.post(f"{base}callers/{caller.pk}/remove/")
    assert [key.caller.name for key in Key.objects.all()] == ["default"]


def test_editing_keeps_callers_and_places_problems(client):
    publish(client, "echo")
    edit = f"{HOSTED}{HostedAgent.objects.get().pk}/edit/"
    fields = {"skills": ["echo"], "public": "on", "rate_limit": "9/m", "issuer": "http://127.0.0.1:1"}
    assert list(client.post(edit, fields).context["form"].errors) == ["audience"]
    client.post(edit, fields | {"audience": "us"})
    spec = HostedAgent.objects.get().spec
    assert (spec.public, str(spec.rate_limit), spec.oidc.audience) == (True, "9/m", "us")
    client.post(edit, fields | {"audience": "us them"})
    assert HostedAgent.objects.get().spec.oidc.audience == ["us", "them"]
    assert client.get(edit).context["form"]["audience"].value() == "us them"
    client.post(edit, {"skills": ["echo"]})
    assert HostedAgent.objects.get().definition == {"skills": ["echo"]}
    assert Key.objects.get().is_valid


def test_push_deliveries_show_their_attempts_but_not_to_a_later_agent_of_that_name(team, client, make_server):
    key, hook = publish(client, "echo")["secret"], make_server(lambda request: {})
    team.set(webhook_networks=["127.0.0.0/8"])
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    body = {"message": message, "configuration": {"taskPushNotificationConfig": {"url": f"{hook.url}/s3cr3t"}}}
    httpx.post(
        f"{team.url}/a2a/{team.slug}/shop/message:send", json=body, headers={"X-API-Key": key}
    ).raise_for_status()
    deliveries = f"{HOSTED}{HostedAgent.objects.get().pk}/deliveries/"
    eventually(lambda: " delivered</p>" in client.get(deliveries).text, what="a delivery")
    assert "s3cr3t" not in client.get(deliveries).text

    team.apply({}, remove=[("hosted", "shop")])
    assert publish(client, "echo")["calls"] == []
    new_deliveries = reverse("admin:hosted_hostedagent_deliveries", args=[HostedAgent.objects.get().pk])
    assert "No push deliveries yet" in client.get(new_deliveries).text


def test_a_caller_is_given_claims(team, sign_in):
    oidc = {"issuer": "https://id.example.com", "audience": "desk"}
    team.apply({"recipes": {"one": {"compute": 1}}, "hosted": {"desk": {"skills": ["one"], "oidc": oidc}}})
    agent = HostedAgent.objects.get()
    fields = {"name": "staff", "claims": "groups: [sales, support]", "priority": "2"}
    page = sign_in(team).post(f"/admin/hosted/hostedagent/{agent.pk}/callers/add/", fields, follow=True)
    assert "for each person with groups sales or support, priority 2" in page.text
    assert agent.callers.get().definition == {"claims": {"groups": ["sales", "support"]}, "priority": 2}
    form = page.client.get(f"/admin/hosted/hostedagent/{agent.pk}/callers/{agent.callers.get().pk}/")
    assert "groups:" in form.text
