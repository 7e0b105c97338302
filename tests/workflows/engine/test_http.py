"""Recipes that wrap a REST service."""

from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.workflows.engine.building import define, in_turn, outbound
from workflows import runs

KEY = "fraud-key-0123456789"


@pytest.fixture
def wrap(team, make_server):
    """Defines the recipe `score`, and gives its service."""

    def make(*replies, service=None, output="{{ output }}", **http):
        service = service or make_server(in_turn(*replies or [{}]))
        recipe = {"http": {"base_url": f"{service.url}/v1", "credential": "key"} | http, "output": output}
        team.apply({"credentials": {"key": {"type": "api_key", "secret": KEY}}, "recipes": {"score": recipe}})
        return service

    return make


def test_the_response_is_mapped_and_the_call_is_audited(team, wrap):
    output = ["{{ response.status }}", "{{ response.headers['x-model'] }}", "{{ response.body.p > 0.5 }}"]
    service = wrap((201, {"p": 0.9}, {"X-Model": "v7"}), method="POST", path="score", body="{{ input }}", output=output)
    assert team.run("score", {"amount": 10**20}).output == [201, "v7", True]
    [request] = service.requests
    assert (request.path, request.json, request.headers["X-API-Key"]) == ("/v1/score", {"amount": 10**20}, KEY)
    assert outbound("kind", "agent", "status") == [("http", "score", "completed")]


@pytest.mark.parametrize("value", ["../admin", "a/b?c=d&e#f", "%2e%2e", "@other", "é +\\", "{{ 7 * 7 }}"])
@pytest.mark.parametrize("template", ["{{ input.v }}", "{% if true %}{{ input.v ~ '' }}{% endif %}"])
def test_values_stay_values(team, wrap, value, template):
    path = f"orders/{template}/risk?fixed=1"
    service = wrap(path=path, query={"q": template}, headers={"X-Note": template}, credential=None)
    assert team.run("score", {"v": value}).state == "completed"
    [request] = service.requests
    url = urlsplit(request.path)
    assert [unquote(segment) for segment in url.path.split("/")] == ["", "v1", "orders", value, "risk"]
    assert parse_qs(url.query) == {"fixed": ["1"], "q": [value]}
    assert request.headers["X-Note"].encode("latin-1").decode() == value


@pytest.mark.parametrize(
    ("http", "value"),
    [({"path": "orders/{{ input.v }}"}, value) for value in ("..", ".", "", None)]
    + [({"headers": {"X-Note": "{{ input.v }}"}}, "a\r\nX-Admin: 1")],
)
def test_a_value_that_cannot_stay_one_is_refused(team, wrap, http, value):
    service = wrap(**http)
    assert (team.run("score", {"v": value}).error_code, service.requests) == ("invalid_input", [])


def test_lists_nulls_and_forms(team, wrap):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    fields = {"a": [1, True], "b": None}
    service = wrap(b"plain", method="POST", query=fields, headers=form, body={"x": "1&y=2"} | fields)
    assert team.run("score").output == "plain"
    [request] = service.requests
    assert (request.path, request.body) == ("/v1?a=1&a=true", b"x=1%26y%3D2&a=1&a=true")


@pytest.mark.parametrize(
    ("first", "http", "code", "sent"),
    [
        (None, {"method": "POST"}, "unknown_outcome", 1),
        (None, {"method": "POST", "idempotent": True}, "", 2),
        (None, {}, "", 2),
        ((404, b"No such order"), {}, "http_404", 1),
        ((200, b"{", {"Content-Type": "application/json"}), {}, "bad_reply", 1),
    ],
)
def test_what_is_sent_again(team, wrap, first, http, code, sent):
    service = wrap(first, {}, **http)
    assert (team.run("score").error_code, len(service.requests)) == (code, sent)
    assert len({request.headers["Idempotency-Key"] for request in service.requests}) == 1


def test_a_retry_is_spent_on_a_503_and_not_on_a_400(team, wrap):
    service = wrap((503, b""), (400, b""), {}, method="POST")
    define(team, {"id": "call", "recipe": "score", "retry": {"attempts": 5, "backoff": 0}})
    assert (team.run("flow").error_code, len(service.requests)) == ("http_400", 2)


@pytest.mark.parametrize(("method", "sent"), [("POST", 1), ("GET", 2)])
def test_mending_a_mapping_does_not_make_the_service_act_again(team, wrap, method, sent):
    service = wrap({"id": "r1"}, method=method, output="{{ response.body.idd }}")
    failed = team.run("score")
    wrap(service=service, method=method, output="{{ response.body.id }}")
    assert (team.finish(runs.resume(team.owner, failed)).output, len(service.requests)) == ("r1", sent)


@pytest.mark.parametrize("claim", ["Application/JSON", "text/plain; charset=hex"])
def test_a_reply_that_cannot_be_read_does_not_make_the_service_act_again(team, wrap, claim):
    service = wrap((200, b"Refunded", {"Content-Type": claim}), method="POST")
    failed = team.run("score")
    resumed = team.finish(runs.resume(team.owner, failed))
    assert (failed.error_code, resumed.output, len(service.requests)) == ("bad_reply", "Refunded", 1)


def test_a_credential_is_not_sent_where_a_server_might_read_a_value_as_a_way_up(team, wrap):
    service = wrap(path="orders/{{ input.v }}")
    assert (team.run("score", {"v": "../../admin"}).state, service.requests) == ("failed", [])
    assert team.run("score", {"v": "a/b..c"}).state == "completed"
