from tests.harness.api import Api
from workflows.models import Run

BUNDLE = """
guardrails:
  cards: {find: [card_number, iban], everywhere: true}
  tone: {recipe: screen}
recipes:
  screen:
    input_schema: {type: string}
    compute: {allow: "{{ 'rude' not in input }}", reason: Be polite.}
"""


def test_a_guardrail_is_listed_and_tried(team, dragoman):
    def guardrail(*words, **options):
        return dragoman("guardrail", *words, "--account", team.slug, **options)

    team.apply(BUNDLE)
    assert guardrail("list").out.splitlines() == [
        "cards\tredacts\tcard_number, iban\teverywhere",
        "tone\tblocks\twhat screen refuses",
    ]
    assert guardrail("try", "cards", "Use 4111111111111111.").out == "Use [redacted card_number].\n"
    assert guardrail("try", "tone", "kind").out == "kind\n"
    assert guardrail("try", "tone", "rude", exits=1).err == "The guardrail tone blocked the request: Be polite."
    assert "Did you mean 'cards'?" in guardrail("try", "card", "x", exits=1).err
    assert not Run.objects.exists()


def test_the_api_tries_data_too(team):
    team.apply(BUNDLE)
    assert Api(team).ok("POST", "guardrails/cards/try/", {"input": {"iban": "DE89370400440532013000"}}) == {
        "allowed": True,
        "reason": "",
        "findings": [{"action": "redacted", "kind": "iban"}],
        "text": "",
        "input": {"iban": "[redacted iban]"},
        "files": [],
    }
