"""The editor's pages and the answers to its script, without a browser."""

import copy
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from accounts.roles import Role
from audit.models import Change
from dragoman.admin.editor import choices, drafts, review
from plumbing import yaml_io
from plumbing.errors import Conflict, Invalid
from registry.models import Credential
from tests.dragoman.admin.editing import SHOP, address, stored
from workflows import definitions
from workflows.models import Definition, Run, Version
from workflows.runs import actions

NESTED = """
input_schema:
  type: object
  properties:
    lines: {type: array, items: {type: object, properties: {sku: {type: string}, "unit price": {type: number}}}}
steps:
  - {id: first, set: {rate: 2}}
  - id: both
    parallel:
      left: [{id: a, recipe: totals, input: {quantity: 1, unit_price: 2}}]
      right: [{id: b, approval: {message: Fine?}}]
  - id: each
    for_each: {items: "{{ input.lines }}", as: line, steps: [{id: inner, set: 1}]}
  - id: again
    repeat: {steps: [{id: poll, set: {done: true}}], until: steps.poll.output.done}
    undo: [{id: back, wait: {until: "{{ error.message }}"}}]
  - id: route
    switch: [{when: "steps.first.output.rate > 1", steps: [{id: pause, wait: 1s}]}, {steps: []}]
on_failure: [{id: tell, set: "{{ error.code }}"}]
output: "{{ steps.first.output }}"
"""


@pytest.fixture
def client(team, sign_in):
    team.apply(SHOP)
    return sign_in(team, Role.EDITOR)


def ask(client, name, page, data, **more):
    body = {"source": data if isinstance(data, str) else json.dumps(data)} | more
    return client.post(address(name, page), body, "application/json", headers={"Accept": "application/json"})


def save(client, name, data, opened=None, **more):
    opened = opened or stored(name)
    return ask(
        client, name, "draft", data, edits=opened.edits, digest=drafts.draft_status(opened)["digest"], **more
    ).json()


def release(client, name, query="", **fields):
    return client.post(address(name, "release") + query, {"edits": stored(name).edits} | fields, follow=True)


def described(name, description):
    return stored(name).definition | {"description": description}


def offered(client, draft, *place):
    return [one["expression"] for one in ask(client, "quote", "sources", draft, place=place).json()["sources"]]


def test_a_list_shows_version_draft_and_publisher_with_no_query_for_a_row(team, client):
    def listing():
        with CaptureQueriesContext(connection) as queries:
            return client.get("/admin/workflows/workflow/").text, len(queries)

    save(client, "quote", described("quote", "Changed."))
    listing()
    text, few = listing()
    assert all(words in text for words in ("v1", ">draft<", ">orders<"))
    assert "totals" not in text
    names = [f"flow-{number}" for number in range(8)]
    hosted = {name: {"skills": [name]} for name in names}
    team.apply({"workflows": dict.fromkeys(names, stored("quote").definition), "hosted": hosted})
    assert listing()[1] == few


@pytest.mark.parametrize(("name", "words"), [("totals", "There is a recipe named totals"), ("a b", "Expected a name")])
def test_a_name_must_be_free_and_well_formed(client, name, words):
    assert words in client.post("/admin/workflows/workflow/add/", {"name": name}).text


@pytest.mark.parametrize(("name", "user"), [("totals", "quote"), ("quote", "orders")])
def test_what_is_in_use_is_not_removed(client, name, user):
    page = client.post(address(name, "remove"), {"edits": stored(name).edits}, follow=True)
    [message] = page.context["messages"]
    assert "is in use" in str(message) and user in str(message)
    assert stored(name).version


def test_a_draft_that_was_never_released_can_be_removed(client):
    client.post("/admin/workflows/recipe/add/", {"name": "scratch", "kind": "http"})
    assert stored("scratch").draft == {"http": {"base_url": ""}}
    client.post(address("scratch", "remove"), {"edits": 1})
    assert not Definition.objects.filter(name="scratch").exists()


def test_faults_of_form_and_of_names_come_together_each_with_its_line(client):
    source = 'steps:\n  - {id: a, agent: ""}\n  - {id: b, wait: soon}\n  - {id: c, set: "{{ steps.d.output }}"}\n'
    problems = save(client, "quote", source, is_yaml=True)["problems"]
    assert [(one["place"], one["line"]) for one in problems] == [
        ("steps[0].agent", 2),
        ("steps[1].wait", 3),
        ("steps[2].set", 4),
    ]
    assert problems[0]["message"] == "Choose an agent."


@pytest.mark.parametrize(
    ("tool", "path", "message"),
    [({"agent": ""}, [0, "agent"], "Choose an agent."), ("", [0], "Choose a recipe.")],
)
def test_an_empty_tool_is_asked_for_and_its_placeholder_is_not_reported(client, tool, path, message):
    problems = save(client, "totals", {"prompt": {"tools": [tool]}})["problems"]
    of_tools = [(problem["path"][2:], problem["message"]) for problem in problems if "tools" in problem["path"]]
    assert of_tools == [(path, message)]


def test_yaml_that_cannot_be_read_is_kept_but_never_released(client):
    answer = save(client, "quote", "steps: [\n  oops", is_yaml=True)
    assert "Not valid YAML" in answer["problems"][0]["message"]
    assert client.get(address("quote")).context["editor_data"]["yaml"] == "steps: [\n  oops"
    assert "It was not released" in release(client, "quote").text
    assert stored("quote").version.number == 1


def test_the_second_of_two_editors_is_shown_the_change_of_the_first(team, client, sign_in):
    opened = stored("quote")
    save(sign_in(team), "quote", described("quote", "Theirs."), opened)
    conflict = save(client, "quote", described("quote", "Mine."), opened)["conflict"]
    assert conflict["by"] == team.owner.name
    assert ["good", "+description: Theirs."] in conflict["diff"]
    assert stored("quote").draft["description"] == "Theirs."
    assert "conflict" not in save(client, "quote", described("quote", "Theirs."), opened)

    client.post(address("quote", "discard"), {"edits": opened.edits})
    assert "has changed since" in release(client, "quote", edits=opened.edits).text
    assert (stored("quote").draft["description"], stored("quote").version.number) == ("Theirs.", 1)


def test_a_removal_spares_a_draft_that_was_saved_meanwhile(team, client):
    opened = definitions.save_draft(team.owner, "scratch", "recipe", {"compute": 1})
    definitions.save_draft(team.owner, "scratch", "recipe", {"compute": 2}, opened.edits)
    page = client.post(address("scratch", "remove"), {"edits": opened.edits}, follow=True)
    assert "Someone has changed scratch" in page.text
    assert stored("scratch").draft == {"compute": 2}


def test_two_editors_conflict_on_a_name_that_was_removed_and_made_again(team, client, sign_in):
    team.apply({"recipes": {"again": {"compute": 1}}})
    removed = stored("again")
    client.post(address("again", "remove"), {"edits": removed.edits})
    opened = definitions.save_draft(team.owner, "again", "recipe", {"compute": 2})
    with pytest.raises(Conflict), transaction.atomic():
        definitions.locked(removed)

    # Version numbers go on from before the removal, so this one release is v2.
    team.apply({"recipes": {"again": {"compute": 3}}})
    save(sign_in(team), "again", {"compute": "Theirs"})
    assert save(client, "again", {"compute": "Mine"}, opened)["conflict"]["by"] == team.owner.name
    assert stored("again").draft == {"compute": "Theirs"}


def test_a_conflict_names_whoever_discarded_the_draft(team, client, sign_in):
    save(client, "quote", described("quote", "Drafted."))
    opened = stored("quote")
    client.post(address("quote", "discard"), {"edits": opened.edits})
    conflict = save(sign_in(team), "quote", described("quote", "Late."), opened)["conflict"]
    assert conflict["by"] == team.actor(Role.EDITOR).name


def test_of_simultaneous_saves_one_is_stored_and_the_others_conflict(client):
    """This runs on PostgreSQL too, where transactions do overlap."""
    clients = [Client() for _ in range(6)]
    for tab in clients:
        tab.cookies = copy.deepcopy(client.cookies)
    url = address("quote", "draft")
    together = threading.Barrier(len(clients))

    def save_together(number, status):
        body = {"source": json.dumps({"description": f"{number} after {status['edits']}"})} | status
        together.wait(30)
        try:
            return clients[number].post(url, body, "application/json").json()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(clients)) as threads:
        for _ in range(3):
            status = drafts.draft_status(stored("quote"))
            replies = list(threads.map(partial(save_together, status=status), range(len(clients))))
            [winner] = [number for number, reply in enumerate(replies) if "conflict" not in reply]
            assert stored("quote").draft == {"description": f"{winner} after {status['edits']}"}
            assert stored("quote").edits == status["edits"] + 1


def test_a_draft_undoes_an_apply_only_when_told_to(team, client):
    unedited = stored("quote")
    save(client, "quote", described("quote", "Drafted."))
    opened = stored("quote")
    team.apply({"workflows": {"quote": described("quote", "Applied.")}})
    assert "conflict" in save(client, "quote", described("quote", "Late."), unedited)
    assert save(client, "quote", described("quote", "Drafted more."), opened)["status"]["is_stale"]

    assert "+description: Applied." in release(client, "quote").text
    assert stored("quote").definition["description"] == "Applied."
    release(client, "quote", replace="on")
    assert (stored("quote").definition["description"], stored("quote").draft) == ("Drafted more.", None)


def test_failing_tests_hold_a_release_until_it_is_forced_and_a_rollback_is_a_new_version(team, client):
    first = stored("totals").definition
    save(client, "totals", first | {"compute": {"net": 1, "total": 2}})
    assert "output.total is 2, not 48" in release(client, "totals").text
    assert stored("totals").version.number == 1

    release(client, "totals", force="")
    forced = stored("totals").version
    assert (forced.number, forced.forced, forced.author) == (2, True, team.actor(Role.EDITOR).name)
    assert Change.objects.filter(action="forced", name="totals").exists()
    assert '"good">+  total: 2<' in client.get(address("totals", "versions")).text

    release(client, "totals", "?version=1")
    assert (stored("totals").version.number, stored("totals").definition) == (3, first)
    assert Version.objects.filter(name="totals").count() == 3
    assert client.get(address("totals", "versions") + "?version=x").status_code == 404


def test_a_release_that_would_break_a_workflow_names_it(client):
    save(client, "totals", {"input_schema": {"type": "object", "required": ["currency"]}, "compute": 1})
    assert "workflows.quote.steps[1].input: This would break" in release(client, "totals").text


def test_a_draft_is_tested_with_a_credential_that_nothing_uses_yet(team, sign_in, make_server):
    service = make_server(
        lambda request: (200 if request.headers["Authorization"] == "Bearer a-long-secret" else 401, {})
    )
    team.apply(SHOP + "credentials: {fraud: {type: bearer, secret: a-long-secret}}")
    draft = {
        "http": {"base_url": service.url, "credential": "fraud"},
        "output": "{{ response.status }}",
        "tests": [{"expect": 200}],
    }
    assert ask(sign_in(team), "totals", "tests", draft).json()["results"][0]["fault"] == ""
    [problem] = ask(sign_in(team, Role.EDITOR), "totals", "tests", draft).json()["problems"]
    assert "was given by someone else" in problem["message"]


def test_a_test_run_binds_a_new_credential_only_to_an_address_that_its_giver_sees(team, sign_in, make_server):
    service = make_server(lambda request: {})
    other = make_server(lambda request: {})
    team.apply(SHOP + "credentials: {fraud: {type: bearer, secret: a-long-secret}}")
    giver = sign_in(team)
    colleague = sign_in(team, Role.EDITOR)

    def draft_for(base_url):
        return {"input_schema": {"type": "object"}, "http": {"base_url": base_url, "credential": "fraud"}}

    def try_draft(client, base_url, data="{}"):
        return client.post(address("totals", "try"), {"source": json.dumps(draft_for(base_url)), "data": data}).json()

    assert "given by someone else" in try_draft(colleague, other.url)["problems"][0]["message"]
    save(colleague, "totals", draft_for({"env": "FRAUD_URL", "value": other.url}))
    assert "cannot show you the address" in try_draft(giver, {"env": "FRAUD_URL"})["problems"][0]["message"]
    release = giver.post(address("totals", "release"), {"edits": Definition.objects.get(name="totals").edits})
    assert "cannot show you the address" in release.text
    playground = giver.get(reverse("admin:workflows_run_playground"), {"name": "totals", "draft": 1}, follow=True)
    assert "First use Test run" in playground.text
    assert try_draft(giver, other.url, data="5")["problems"]
    assert Credential.objects.get().addresses == []

    try_draft(giver, service.url)
    assert team.finish(Run.objects.get()).state == "completed"
    assert service.requests[0].headers["Authorization"] == "Bearer a-long-secret"
    logged = Change.objects.get(kind="credential", action="changed")
    assert (logged.actor, logged.after["addresses"]) == (team.owner.name, [service.url])
    assert "bound to other addresses" in try_draft(giver, other.url)["problems"][0]["message"]
    assert not other.requests

    team.apply("credentials: {fraud: {type: bearer, secret: a-long-secret}}")
    assert Credential.objects.get().addresses == []


def test_only_builders_change_and_only_members_see(team, make_team, client, sign_in):
    viewer, outsider = sign_in(team, Role.VIEWER), sign_in(make_team())
    for page in ("draft", "sources", "try", "tests", "release", "discard", "remove"):
        assert ask(viewer, "totals", page, {}).status_code == 403
        assert ask(outsider, "totals", page, {}).status_code == 404
    for page in ("change", "versions"):
        assert viewer.get(address("totals", page)).status_code == 200
        assert outsider.get(address("totals", page)).status_code == 404
    progress = client.post(address("totals", "try"), {"source": "compute: 1", "data": "{}"}).json()["progress"]
    progress = progress.replace(f"@{team.slug}/", "")  # Each of them then asks in their own account.
    assert [one.get(progress).status_code for one in (client, viewer, outsider)] == [200, 403, 404]


def test_the_picker_offers_what_a_step_can_see_even_in_a_faulty_draft(client):
    draft = yaml_io.load(NESTED).data
    draft["steps"][0]["timeout"] = "soon"
    draft["steps"][1]["parallel"]["right"].append({"id": "new", "agent": ""})
    beside = offered(client, draft, "steps", 1, "parallel", "right", 1, "input")
    assert {"input.lines", "steps.first.output.rate", "steps.b.output.comment"} <= set(beside)
    assert not any(one.startswith(("steps.a", "steps.each", "line")) for one in beside)
    inside = offered(client, draft, "steps", 2, "for_each", "steps", 0, "set")
    assert {"line.sku", 'line["unit price"]', "index", "steps.a.output.total"} <= set(inside)


def test_the_picker_knows_rounds_and_failures_while_their_steps_are_half_written(client):
    draft = yaml_io.load(NESTED).data
    loop = draft["steps"][3]
    loop["repeat"]["until"] = ""
    loop["undo"].insert(0, {"id": "new"})
    in_round = set(offered(client, draft, "steps", 3, "repeat", "steps", 0, "set"))
    assert {"index", "previous.poll.output.done", "previous.poll.error.message"} <= in_round
    assert in_round.isdisjoint({"steps.poll.output", "error"})
    assert "steps.poll.output.done" in offered(client, draft, "steps", 3, "repeat", "until")
    assert "index" not in offered(client, draft, "steps", 3, "if")
    in_undo = set(offered(client, draft, "steps", 3, "undo", 1, "wait", "until"))
    assert {"error.step", "steps.again.output", "steps.new.output"} <= in_undo
    assert {"error.code", "steps.route.output"} <= set(offered(client, draft, "on_failure", 0, "set"))

    loop["repeat"]["steps"] = []
    assert not [each for each in offered(client, draft, "steps", 3, "repeat", "until") if "placeholder" in each]
    messages = [problem["message"] for problem in save(client, "quote", draft)["problems"]]
    assert {"Add a step to repeat.", "Give the condition that ends the loop."} <= set(messages)


@pytest.mark.parametrize("size", [1, 50_000])
def test_the_picker_learns_fields_from_the_last_run(team, client, size):
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}})
    draft = {"steps": [{"id": "first", "recipe": "echo", "input": {"found": "x" * size}}]}
    team.apply({"workflows": {"quote": draft}})
    assert "steps.first.output.found" not in offered(client, draft, "output")
    team.run("quote")
    assert "steps.first.output.found" in offered(client, draft, "output")


@pytest.mark.parametrize("name", ["quote", "totals"])
def test_any_damage_to_a_draft_is_reported_if_and_only_if_it_cannot_be_released(team, client, name):
    def places(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from places(item) if isinstance(item, dict | list) else ()

    thing, catalog, chance = stored(name), actions.current_catalog(team.account), random.Random(6)
    whole = yaml_io.load(NESTED).data if name == "quote" else thing.definition
    for _ in range(150):
        draft = copy.deepcopy(whole)
        for holder, key in chance.sample(list(places(draft)), 2):
            holder[key] = chance.choice([None, "", "{{ (", 5, [], {}, [5], {"x": []}])
        problems = review.problems_in(catalog, thing, json.dumps(draft))
        try:
            definitions.check_definition(catalog, name, thing.kind, draft)
            assert not problems, draft
        except Invalid as error:
            assert {one.path for one in error.problems} <= {one.path for one in problems}, draft
        assert choices.sources(catalog, thing, draft, ("output",)), draft
