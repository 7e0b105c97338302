"""`apply` with several files, and `--check`."""

from pathlib import Path

import pytest

from audit.models import Change
from workflows.models import Definition

RECIPES = "dragoman: 1\nrecipes:\n  one: {compute: 1}\n  two: {compute: 2}\n"
FLOW = "dragoman: 1\nworkflows:\n  flow:\n    steps:\n      - {id: first, recipe: one}\n"


def names():
    return sorted(Definition.objects.values_list("name", flat=True))


@pytest.fixture
def folder(write):
    write("acme/recipes.yaml", RECIPES)
    write("acme/flows/flow.YML", FLOW)
    write("acme/hosted.json", '{"hosted": {"desk": {"skills": ["flow"]}}, "recipes": null}')
    for other in ("README.md", "recipes.yaml.bak", ".github/ci.yaml", "._recipes.yaml", "bundle.schema.json"):
        write(f"acme/{other}", "not: [a bundle")


def test_files_and_folders_make_one_bundle(in_account, folder, write):
    Path("acme/flows/again").symlink_to("..")
    assert in_account("apply", "acme", "./acme/recipes.yaml").out.splitlines() == [
        "recipe one: created",
        "recipe two: created",
        "workflow flow: created",
        "hosted agent desk: created",
    ]
    assert in_account("apply", "acme/", "--prune").out == "No changes.\n"
    write("acme/recipes.yaml", "recipes: {one: {compute: 1}}")
    pruned = in_account("apply", "acme", "-", "--prune", stdin="recipes: {three: {compute: 3}}")
    assert pruned.out == "recipe two: removed\nrecipe three: created\n"


def test_a_problem_names_its_file_and_line(in_account, folder, write):
    write("acme/flows/flow.YML", FLOW.replace("recipe: one", "recipe: onne"))
    write("acme/hosted.json", '{"hosted": {\n"desk": {"skills": ["flows"]}}}')
    assert in_account("apply", "acme", exits=1).err.splitlines() == [
        "Applying acme failed.",
        "acme/flows/flow.YML: line 5: workflows.flow.steps[0].recipe: Unknown recipe 'onne'. Did you mean 'one'?",
        "acme/hosted.json: line 2: hosted.desk.skills[0]: There is no recipe or workflow named flows. "
        "Did you mean 'flow'?",
    ]
    assert names() == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            "recipes:\n  two: {compute: 2}",
            "line 2: recipes.two: This name is already defined in acme/recipes.yaml, line 4.",
        ),
        ("workflows: {one: {steps: []}}", "line 1: workflows.one: This name is already defined in acme/recipes.yaml"),
        ("dragoman: 2", "line 1: dragoman: This does not agree with acme/flows/flow.YML, line 1."),
        ("recipes: [three]", "line 1: recipes: This does not agree with acme/recipes.yaml, line 2."),
        ("\nagnets:", "line 2: agnets: Unknown key 'agnets'. Did you mean 'agents'?"),
        ("recipes:\n\tthree: 3", "line 2: Not valid YAML or JSON"),
        ("- recipes", "Expected a mapping, not a list."),
        ("# nothing yet", "The bundle is empty."),
    ],
)
def test_one_bad_file_stops_them_all(dragoman, team, folder, write, text, problem):
    write("acme/zeta.yaml", text)
    assert f"\nacme/zeta.yaml: {problem}" in dragoman("apply", "acme", "--account", team.slug, exits=1).err
    assert names() == []


def test_a_prune_removes_nothing_for_a_file_that_is_missing_or_empty(in_account, folder, write):
    write("more/spare.yaml", "recipes: {spare: {compute: 3}}")
    in_account("apply", "acme", "more")
    prune = ("apply", "acme", "more", "--prune")
    write("more/spare.yaml", "")
    assert "more/spare.yaml: The bundle is empty." in in_account(*prune, exits=1).err
    Path("more/spare.yaml").unlink()
    assert "more holds no file" in in_account(*prune, exits=1).err
    Path("acme/shared").symlink_to("../moved")
    assert "acme/shared cannot be read" in in_account("apply", "acme", "--prune", exits=1).err
    assert names() == ["flow", "one", "spare", "two"]


def test_the_size_limit_is_for_all_the_files(dragoman, team, folder, settings):
    settings.LIMIT_BUNDLE_BYTES = 100
    assert "Together, the files pass" in dragoman("apply", "acme", "--account", team.slug, exits=1).err


def test_check_reports_drift_and_changes_nothing(in_account, team, folder, write, make_agent, monkeypatch):
    write("acme/outside.yaml", "credentials: {key: {type: bearer, secret: {env: KEY}}}")
    write("acme/peer.yaml", "agents: {peer: {card: {env: PEER}, credential: key}}")
    write("acme/ops.yaml", "channels: {ops: {type: email, to: [ops@example.com], alerts: [audit_head]}}")
    write("acme/daily.yaml", "triggers: {daily: {every: 1d, run: one}}")
    monkeypatch.setenv("KEY", "first-secret")
    monkeypatch.setenv("PEER", make_agent().url)
    in_account("apply", "acme")
    assert in_account("apply", "acme", "--check").out == "No changes.\n"
    monkeypatch.setenv("KEY", "second-secret")
    assert "credential key: would be changed" in in_account("apply", "acme", "--check", exits=1).out
    monkeypatch.delenv("KEY")
    monkeypatch.delenv("PEER")

    team.apply("recipes: {extra: {compute: 0}}")
    assert in_account("apply", "acme", "--check").out == "No changes.\n"
    team.apply("recipes: {two: {compute: 22}}")
    logged = Change.objects.count()
    drift = in_account("apply", "acme", "--check", "--prune", exits=1).out
    assert "recipe extra: would be removed" in drift
    assert "-compute: 22\n+compute: 2\n" in drift
    assert Change.objects.count() == logged
