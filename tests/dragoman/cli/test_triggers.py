import json

BUNDLE = """
credentials:
  hook: {type: signing_secret, secret: s3cret}
workflows:
  order: {steps: [{id: paid, event: {name: paid, key: A-1}}]}
triggers:
  yearly: {schedule: "@yearly", run: order}
  paid: {webhook: {signature: token, credential: hook}, event: {name: paid, key: A-1}}
"""


def test_event_and_trigger(in_account, team):
    team.apply(BUNDLE)
    paid, yearly = in_account("trigger", "list").out.splitlines()
    assert paid == f"paid\tsends paid\t/hooks/{team.slug}/paid"
    assert yearly.startswith("yearly\truns order\tnext at 2") and yearly.endswith("-01-01T00:00:00Z")

    assert "--data: Not valid JSON" in in_account("event", "paid", "A-1", "--data", "{", exits=1).err
    assert json.loads(in_account("event", "paid", "A-1", "--data", '{"amount": 5}').out)["run_id"] is None
    assert json.loads(in_account("trigger", "run", "yearly").out) == {"amount": 5}
    assert "only a delivery" in in_account("trigger", "run", "paid", exits=1).err
    assert "no trigger" in in_account("trigger", "run", "other", exits=1).err
