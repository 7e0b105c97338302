"""`versions` and `rollback`."""

import json

from dragoman.bundles.apply import remove
from tests.harness.api import Api

FLOW = "workflows: {flow: {steps: [{id: rate, recipe: rate}], tests: [{expect: 21}]}}"


def release(team, *rates):
    for rate in rates:
        team.apply({"recipes": {"rate": {"compute": rate}}})


def test_list_show_and_diff(in_account, team):
    release(team, 19, 20, 21)
    lines = [line.split("\t") for line in in_account("versions", "list", "rate").out.splitlines()]
    assert [(number, *rest) for number, _, *rest in lines] == [
        ("3", team.owner.name, "live"),
        ("2", team.owner.name),
        ("1", team.owner.name),
    ]
    assert in_account("versions", "show", "rate").out == "recipes:\n  rate:\n    compute: 21\n"
    first = json.loads(in_account("versions", "show", "rate", "1", "--json").out)
    assert (first["number"], first["live"], first["definition"]) == (1, False, {"compute": 19})
    assert in_account("versions", "diff", "rate").out.endswith("-compute: 20\n+compute: 21\n")
    assert in_account("versions", "diff", "rate", "1", "--against", "3").out.endswith("-compute: 21\n+compute: 19\n")
    assert json.loads(in_account("versions", "diff", "rate", "1", "--json").out)["against"] is None

    assert "rate has no version 9. Its latest is 3." in in_account("versions", "show", "rate", "9", exits=1).err
    assert "Did you mean 'rate'?" in in_account("versions", "list", "rat", exits=1).err
    assert "Expected a whole number from 1" in in_account("rollback", "rate", "0", exits=1).err


def test_an_address_from_the_environment_is_not_shown(in_account, team):
    for host in ("old", "new"):
        base_url = {"env": "SHOP", "value": f"https://{host}.example.com"}
        team.apply({"recipes": {"shop": {"http": {"base_url": base_url, "path": "/"}}}})
    printed = [
        in_account("versions", "show", "shop").out,
        in_account("versions", "diff", "shop").out,
        in_account("rollback", "shop", "1", "--dry-run").out,
    ]
    assert all("env: SHOP" in text and "example.com" not in text for text in printed)


def test_a_rollback_is_a_release(in_account, team):
    release(team, 20, 21)
    assert "+compute: 20" in in_account("rollback", "rate", "1", "--dry-run").out
    assert team.run("rate").output == 21
    assert in_account("rollback", "rate", "2").out == "No changes.\n"

    team.apply(FLOW)
    assert "The test fails. output is 20, not 21." in in_account("rollback", "rate", "1", exits=1).err
    assert in_account("rollback", "rate", "1", "--force").out == "recipe rate: changed\nrecipe rate: forced\n"
    assert team.run("flow").output == 20
    assert in_account("versions", "list", "rate").out.splitlines()[0].endswith("\tlive\tforced")


def test_a_rollback_restores_what_was_removed_but_replaces_no_other_kind(in_account, team):
    release(team, 20)
    remove(team.owner, "recipes", "rate")
    assert "live" not in in_account("versions", "list", "rate").out
    assert in_account("rollback", "rate", "1").out == "recipe rate: created\n"
    team.apply("workflows: {rate: {steps: [{id: one, set: 1}]}}")
    assert "a workflow has this one" in in_account("rollback", "rate", "1", exits=1).err


def test_the_api_pages_by_number(team, closing):
    release(team, *range(11))
    api = closing(Api(team))
    first = api.ok("GET", "versions/rate/?limit=2")
    second = api.ok("GET", f"versions/rate/?limit=2&cursor={first['next_cursor']}")
    assert [version["number"] for version in first["results"] + second["results"]] == [11, 10, 9, 8]
    assert api.refused(404, "GET", f"versions/rate/{10**30}/")["code"] == "not_found"
    assert api.refused(404, "GET", f"versions/rate/1/diff/?against={10**30}")["code"] == "not_found"
