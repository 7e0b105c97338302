import json

from tests.dragoman.erasure.dumps import ADDRESS, columns_holding
from workflows.models import Run

UNDO = [{"id": "sure", "approval": {"message": "Undo {{ input }}?"}}]
STEPS = [{"id": "book", "set": 1, "undo": UNDO}, {"id": "review", "approval": {"message": "Well?"}}]


def test_the_command_shows_what_would_go_and_says_what_is_left(team, in_account):
    team.apply({"workflows": {"book": {"steps": STEPS}}})
    run = team.start("book", text=ADDRESS)
    team.inbox()
    assert "Name what to erase" in in_account("erase", exits=1).err

    preview = in_account("erase", "--containing", ADDRESS, "--dry-run").out
    assert preview.startswith("Would erase:\n       1  runs\n")
    assert f"\n{run.pk}\t" in preview and "would be canceled first: 1." in preview
    assert Run.objects.get().state == "working"

    assert f"The run {run.pk} is canceled, and is erased once" in in_account("erase", "--run", run.pk, exits=3).out
    report = json.loads(in_account("erase", "--run", run.pk, "--force", "--json").out)
    assert report["counts"]["runs"] == 1 and report["pending"] == []
    assert columns_holding(team) == set()
    assert in_account("erase", "--containing", "-", stdin=ADDRESS).out == "Nothing was found to erase.\n"
