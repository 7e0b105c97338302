"""Recipes that wrap a REST service."""

from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.workflows.building import define, in_turn, outbound
from workflows.runs import actions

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
    assert (team.finish(actions.resume_run(team.owner, failed)).output, len(service.requests)) == ("r1", sent)


@pytest.mark.parametrize("claim", ["Application/JSON", "text/plain; charset=hex"])
def test_a_reply_that_cannot_be_read_does_not_make_the_service_act_again(team, wrap, claim):
    service = wrap((200, b"Refunded", {"Content-Type": claim}), method="POST")
    failed = team.run("score")
    resumed = team.finish(actions.resume_run(team.owner, failed))
    assert (failed.error_code, resumed.output, len(service.requests)) == ("bad_reply", "Refunded", 1)


def test_a_credential_is_not_sent_where_a_server_might_read_a_value_as_a_way_up(team, wrap):
    service = wrap(path="orders/{{ input.v }}")
    assert (team.run("score", {"v": "../../admin"}).state, service.requests) == ("failed", [])
    assert team.run("score", {"v": "a/b..c"}).state == "completed"


@pytest.mark.parametrize(
    ("http", "target"),
    [
        ({"path": "orders?describe"}, "/v1/orders?describe"),
        ({"path": "?wsdl"}, "/v1?wsdl"),
        ({"path": "o?b=1,2&a=x%20y&b=%2f+;&&c"}, "/v1/o?b=1,2&a=x%20y&b=%2f+;&&c"),
        ({"path": "o?describe", "query": {"q": "a&b"}}, "/v1/o?describe&q=a%26b"),
    ],
)
@pytest.mark.parametrize("place", ["header", "query"])
def test_a_query_is_sent_as_it_is_written(team, make_server, http, target, place):
    service = make_server(in_turn({}))
    recipe = {"http": {"base_url": f"{service.url}/v1", "credential": "key"} | http}
    team.apply({"credentials": {"key": {"type": "api_key", place: "k", "secret": KEY}}, "recipes": {"score": recipe}})
    team.run("score")
    assert service.requests[0].path == target + (f"&k={KEY}" if place == "query" else "")


def redirect(status, location):
    return status, b"", {"Location": location}


@pytest.mark.parametrize(
    ("method", "status", "location"),
    [("POST", 303, "/v1/orders/7"), ("PUT", 303, "orders/7"), ("POST", 302, "orders/7"), ("POST", 302, "orders?ok")],
)
def test_the_result_that_a_service_redirects_to_is_fetched(team, wrap, method, status, location):
    http = {"method": method, "path": "orders", "body": {}, "headers": {"X-Tenant": "é", "If-Match": "1"}}
    service = wrap(redirect(status, location), {"order": 7}, **http)
    assert team.run("score").output == {"order": 7}
    get = service.requests[1]
    assert (get.method, get.path, get.body) == ("GET", "/v1/" + location.removeprefix("/v1/"), b"")
    assert (get.headers["X-API-Key"], get.headers["X-Tenant"]) == (KEY, service.requests[0].headers["X-Tenant"])
    assert not {"content-type", "if-match", "idempotency-key"} & {name.lower() for name in get.headers}
    assert outbound("status") == ["completed", "completed"]


def test_a_result_at_another_origin_gets_no_credential_or_header(team, wrap, make_server):
    store = make_server(in_turn({"order": 7}))
    wrap(redirect(303, f"{store.url}/7?signature=abc"), method="POST", headers={"X-Tenant": "acme"})
    assert team.run("score").output == {"order": 7}
    [get] = store.requests
    assert (get.path, get.headers["X-API-Key"], get.headers["X-Tenant"]) == ("/7?signature=abc", None, None)
    assert outbound("address")[1] == store.url


@pytest.mark.parametrize(
    ("status", "location"), [(301, "/v1/purchases"), (301, "/v1/orders/"), (302, "/v1/orders/"), (302, "//LOCAL")]
)
def test_a_move_does_not_turn_a_post_into_a_get(team, wrap, make_server, status, location):
    other = make_server(in_turn([]))
    service = wrap(
        redirect(status, location.replace("//LOCAL", f"{other.url}/v1/orders")), [], method="POST", path="orders"
    )
    run = team.run("score")
    assert (run.state, len(service.requests), other.requests) == ("failed", 1, [])
    assert f"HTTP {status}: The service has moved this to" in run.error_message


def test_a_result_that_cannot_be_fetched_never_repeats_the_post(team, wrap):
    service = wrap(redirect(303, "/v1/orders/7"), (503, b""), (404, b"Not yet"), {"order": 7}, method="POST")
    define(team, {"id": "call", "recipe": "score", "retry": {"attempts": 5, "backoff": 0}})
    failed = team.run("flow")
    assert failed.error_code == "result_unavailable"
    assert "The POST took effect, but its result cannot be fetched. HTTP 404: Not yet" in failed.error_message
    assert team.finish(actions.resume_run(team.owner, failed)).output == {"order": 7}
    assert [request.method for request in service.requests] == ["POST", "GET", "GET", "GET"]


def test_a_result_outside_the_credentials_address_says_that_the_post_took_effect(team, wrap):
    service = wrap(redirect(303, "/admin"), {}, method="POST")
    assert (team.run("score").error_code, len(service.requests)) == ("result_unavailable", 1)
