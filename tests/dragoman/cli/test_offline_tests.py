"""`dragoman test`."""

import re
from xml.etree import ElementTree

import pytest

from audit.references import PLACES
from dragoman.bundles import sections
from plumbing import yaml_io
from tests.harness.stack import ROOT, Stack
from workflows.models import Definition

ONE = "dragoman: 1\nrecipes:\n  one:\n    compute: 1\n    tests:\n      - {name: is one, expect: 1}\n"
USES_ONE = "dragoman: 1\nworkflows:\n  flow: {steps: [{id: first, recipe: one}], tests: [{expect: 1}]}\n"
EVERYTHING = """
credentials:
  stored: {type: bearer}
  login: {type: basic, username: {env: USER_NAME}, secret: {env: PASSWORD}}
  mutual: {type: client_certificate, secret: {env: PEM}}
  client: {type: oauth2, token_url: {env: URL}, client_id: {env: CLIENT}, secret: {env: SECRET}}
  slack: {type: secret_url, secret: {env: URL}}
  hook: {type: signing_secret, secret: {env: SECRET}}
agents:
  peer: {card: "SERVER/card", endpoint: "SERVER/rpc", credential: stored, trust: verified}
  other: {card: {env: URL}, endpoint: {env: URL}, credential: mutual}
mcp_servers:
  crm: {url: "SERVER/mcp", credential: client, idempotent: [find]}
  erp: {url: {env: URL}}
models:
  default: {base_url: {env: URL}, model: {env: MODEL}}
channels:
  ops: {type: slack, credential: slack}
guardrails:
  cards: {find: [card_number]}
recipes:
  fetch:
    input_schema: {type: object, required: [id]}
    http: {base_url: "SERVER", path: /things, credential: login}
    tests: [{name: real, input: {id: 1}}, {name: no id, input: {}, error: invalid_input}]
  elsewhere: {http: {base_url: {env: URL}, path: /things}}
  chat: {prompt: {system: Help., tools: [{mcp: crm}, {agent: peer, skill: any}]}, tests: [{text: Hello}]}
  code: {python: not_installed_here, tests: [{}]}
workflows:
  flow:
    steps:
      - {id: ask, agent: peer, skill: any, input: {a: 1}}
      - {id: find, mcp: crm, tool: find, input: {name: "{{ steps.ask.output.name }}"}}
      - {id: code, recipe: code, input: "{{ steps.find.output }}"}
      - {id: tell, notify: {channel: ops, message: "{{ steps.code.output.total }}"}}
    tests:
      - mocks: {ask: {output: {name: Ana}}, find: {output: {id: 7}}, code: {output: {total: 3}}}
        steps: {find: {input: {name: Ana}}, tell: {message: "3"}}
hosted:
  gate: {agent: peer, oidc: {issuer: {env: URL}, audience: gate}, callers: {shop: {skills: [any]}}}
triggers:
  hook: {webhook: {signature: github, credential: hook}, run: flow}
"""


def test_the_examples_pass_and_nothing_is_stored_or_read():
    """The variables are those of another program in the same pipeline."""
    foreign = {"DATABASE_URL": "mysql://db", "REDIS_URL": "cache", "PUBLIC_URL": "/app", "DRAGOMAN_URL": "nowhere"}
    with Stack("embedded", empty=True, PYTHON_RECIPES="") as stack:
        printed = stack.run("test", ROOT / "examples", DJANGO_SETTINGS_MODULE="shop.settings", **foreign)
        assert list(stack.home.iterdir()) == []
    for example in ROOT.glob("examples/*.yaml"):
        assert re.search(f"^{re.escape(str(example))}\n  (ok|skip) ", printed, re.MULTILINE), example


def test_what_the_operator_allows_an_account_counts_as_allowed():
    identity = "credentials: {google: {type: google_attached_identity}}"
    with Stack("embedded", PYTHON_RECIPES="examples.ledger=finance") as stack:
        printed = stack.run("test", ROOT / "examples/ledger.yaml", "-", "--run-python", stdin=identity)
    assert printed.endswith("Tests: 1 passed and 0 failed.")


def test_every_section_is_checked_with_no_value_and_no_request(dragoman, make_server, monkeypatch):
    server = make_server(lambda request: {})
    monkeypatch.setenv("URL", "not an address, and not read")
    bundle = EVERYTHING.replace("SERVER", server.url)
    assert dragoman("test", "-", stdin=bundle).out.splitlines()[1:] == [
        "  skip fetch: real. It would make a call.",
        "  ok   fetch: no id.",
        "  skip chat: test 1. It would make a call.",
        "  skip code: test 1. It would make a call.",
        "  ok   flow: test 1.",
        "Tests: 2 passed and 0 failed. Skipped: 3.",
    ]
    assert server.requests == []


def test_the_sample_has_every_section_and_every_kind_of_value():
    assert set(yaml_io.load(EVERYTHING).data) == set(sections.BY_NAME)
    assert set(re.findall(r"(\w+): {env:", EVERYTHING)) == {place[-1] for place in PLACES}


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [
        ("agent: peer, skill: any, input", "agent: pear, input", "Unknown agent 'pear'"),
        ("mcp: crm, tool", "mcp: cmr, tool", "Unknown MCP server 'cmr'"),
        ("credential: client", "credential: clients", "There is no credential named clients"),
        ('card: "SERVER/card"', "card: ftp://example.com", "This address cannot be used"),
        ("secret: {env: PEM}", "secret: no key", "The secret cannot be used"),
        ("steps.ask.output", "steps.asked.output", "Unknown step 'asked'"),
    ],
)
def test_a_mistake_is_found(dragoman, good, bad, problem):
    bundle = EVERYTHING.replace(good, bad).replace("SERVER", "https://example.com")
    assert problem in dragoman("test", "-", stdin=bundle, exits=1).out


def test_python_runs_only_when_asked_for(dragoman):
    bundle = (
        "recipes: {loud: {python: shout, tests: [{input: {text: a}, expect: B}, {error: invalid_input, input: 1}]}}"
    )
    assert "1 passed and 0 failed. Skipped: 1." in dragoman("test", "-", stdin=bundle).out
    assert "FAIL loud: test 1. output is" in dragoman("test", "-", "--run-python", stdin=bundle, exits=1).out
    missing = dragoman("test", "-", "--run-python", stdin=bundle.replace("shout", "whisper"), exits=1)
    assert "is not installed" in missing.out


def test_files_are_one_bundle_unless_they_are_whole_bundles_that_share_a_name(dragoman, team, write):
    write("all/sales/one.yaml", ONE)
    write("all/sales/flow.yaml", USES_ONE)
    together = dragoman("test", "all")
    assert together.out == "all\n  ok   one: is one.\n  ok   flow: test 1.\nTests: 2 passed and 0 failed.\n"

    write("all/support.yaml", ONE)
    apart = dragoman("test", "all")
    assert re.findall("^all.*", apart.out, re.MULTILINE) == ["all/sales", "all/support.yaml"]
    assert "3 passed" in apart.out
    assert "separate bundles" in apart.err

    write("all/support.yaml", ONE.removeprefix("dragoman: 1\n"))
    clash = "all/support.yaml: line 2: recipes.one: This name is already defined in all/sales/one.yaml, line 3."
    assert clash in dragoman("test", "all", exits=1).out

    team.apply("recipes: {one: {compute: 1}}")
    assert "Unknown recipe 'one'" in dragoman("test", "all/sales/flow.yaml", exits=1).out
    assert [definition.name for definition in Definition.objects.all()] == ["one"]


def test_junit(dragoman, write):
    odd_name = r'"<b> & \e[0m \uFFFF"'
    write("all/a.yaml", f"{ONE}      - {{name: {odd_name}, expect: 2}}\n  two: {{python: two, tests: [{{}}]}}")
    write("all/b.yaml", ONE.replace("tests:", "test:"))
    printed = dragoman("test", "all", "--junit", "reports/junit.xml", exits=1)
    assert "output is 1, not 2. (all/a.yaml, line 7)" in printed.out
    assert printed.err.endswith("Not valid, and so not tested: all/b.yaml")

    root = ElementTree.parse("reports/junit.xml").getroot()
    assert root.attrib == {"tests": "4", "failures": "1", "skipped": "1", "errors": "1"}
    passed, failed, skipped, invalid = root.iterfind("testsuite/testcase")
    assert passed.attrib == {"classname": "one", "name": "is one", "file": "all/a.yaml", "line": "6"}
    assert failed.get("name") == "<b> & \\u001b[0m \ufffd"
    assert failed.find("failure").get("message") == "output is 1, not 2."
    assert [child.tag for child in skipped] == ["skipped"]
    assert invalid.find("error").text.startswith("all/b.yaml: line 5: recipes.one.test: Unknown key")

    dragoman("test", "missing.yaml", "--junit", "reports/junit.xml", exits=1)
    assert "missing.yaml cannot be read" in ElementTree.parse("reports/junit.xml").find(".//error").text
    assert "reports cannot be written" in dragoman("test", "-", "--junit", "reports", stdin=ONE, exits=1).err
