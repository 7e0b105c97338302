from tests.harness.services import eventually

BUNDLE = """
recipes:
  echo: {compute: "{{ input }}"}
workflows:
  order: {steps: [{id: paid, event: {name: paid, key: "{{ input }}"}}]}
"""


def test_a_schedule_is_shown_and_fired(api, team):
    team.apply(BUNDLE)
    entry = {"schedule": "0 2 1 1 *", "timezone": "Europe/Paris", "run": "echo", "input": "{{ trigger.name }}"}
    shown = api.ok("PUT", "triggers/yearly/", entry)
    assert (shown["definition"], shown["path"], shown["skipped"]) == (entry, None, [])
    assert [time[4:] for time in shown["next_times"]] == ["-01-01T02:00:00+01:00"] * 5

    first, again = (api.ok("POST", "triggers/yearly/run/?wait=30", headers={"Idempotency-Key": "a"}) for _ in range(2))
    assert (first["output"], again["id"], api.ok("GET", "triggers/yearly/")["last_run"]) == (
        "yearly",
        *[first["id"]] * 2,
    )
    [call] = api.ok("GET", "triggers/yearly/deliveries/")["results"]
    assert (call["run_id"], call["status"]) == (first["id"], "completed")

    api.ok("DELETE", "triggers/yearly/")
    api.ok("PUT", "triggers/yearly/", entry)
    assert api.ok("GET", "triggers/yearly/deliveries/")["results"] == []


def test_events(api, team):
    team.apply(BUNDLE)
    run = api.ok("POST", "runs/", {"name": "order", "input": 7})
    [wait] = eventually(lambda: api.ok("GET", "event-waits/?name=paid")["results"])
    assert (wait["run_id"], wait["key"], wait["step"]) == (run["id"], "7", "paid")
    event = {"name": "paid", "key": 7, "data": {"amount": 5}}
    reply = api.post("events/", json=event, headers={"Idempotency-Key": "a"})
    assert (reply.status_code, reply.json()["run_id"]) == (202, run["id"])
    assert api.ok("GET", f"runs/{run['id']}/?wait=30")["output"] == {"amount": 5}
    assert api.ok("POST", "events/", event, headers={"Idempotency-Key": "a"}) == reply.json()

    receipt = api.ok("POST", "events/", event)
    [kept] = api.ok("GET", "events/")["results"]
    assert (kept["id"], kept["data"], receipt["run_id"]) == (receipt["event_id"], {"amount": 5}, None)
    assert api.ok("GET", f"invocations/{kept['id']}/")["kind"] == "event"
    api.ok("DELETE", f"events/{kept['id']}/")
    api.refused(404, "DELETE", f"events/{kept['id']}/")
    assert api.refused(400, "POST", "events/", {"name": "paid", "key": ""})["problems"][0]["path"] == ["key"]
