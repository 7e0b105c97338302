import pytest

from accounts import signing_keys
from audit import export, verification
from audit.models import Change, Invocation
from audit.offline import verify_export
from dragoman.erasure import actions
from dragoman.erasure.subjects import Subject
from tests.harness.services import eventually
from tests.hosted.conftest import issuer  # noqa: F401 (a fixture)
from workflows.models import Run

BUNDLE = """
recipes:
  echo: {compute: "{{ input }}", files: "{{ message.files }}"}
  ignore: {compute: done}
workflows:
  failing:
    steps:
      - {id: copy, set: "{{ input }}"}
      - {id: stop, fail: {message: "No {{ input }}"}}
  review:
    steps: [{id: review, approval: {message: "Pay {{ input }}?"}}]
  asking:
    steps: [{id: who, ask: {message: "Who?"}}]
  paying:
    steps: [{id: paid, event: {name: paid, key: "{{ input }}"}}]
hosted:
  echo: {skills: [echo]}
  ignore: {skills: [ignore]}
  failing: {skills: [failing]}
  review: {skills: [review]}
  asking: {skills: [asking]}
"""


@pytest.fixture
def shop(team):
    team.set(keep_exchanges="always", webhook_networks=["127.0.0.0/8"])
    team.apply(BUNDLE)
    return team


def erase(team, dry_run=False, force=False, **subject):
    with team.scope():
        return actions.erase(team.owner, Subject(**subject), dry_run=dry_run, force=force)


def erased_runs():
    return {str(pk) for pk in Run.objects.filter(erased_at__isnull=False).values_list("pk", flat=True)}


def wait_until_idle():
    eventually(lambda: not Run.objects.filter(leased=True).exists() and not Run.objects.filter(commits=0).exists())


def verdicts(team):
    """Of the database, and then of the export of each log."""
    online = verification.verify(team.account)
    exports = [export.lines(model.objects.all(), "jsonl") for model in (Invocation, Change) if model.objects.exists()]
    key, *older_keys = signing_keys.latest().all
    return [online, *[verify_export(lines, key, older_keys=older_keys) for lines in exports]]


def faults(team):
    return [fault for verdict in verdicts(team) for fault in verdict.faults]
