from standardwebhooks import Webhook

SECRET = "whsec_" + "c2lnbmluZyBrZXkgZm9yIHRlc3RzIG9ubHkgIQ=="


def test_a_request_is_signed_and_does_not_hold_the_secret(team, make_server):
    server = make_server(lambda request: {})
    http = {"base_url": server.url, "method": "POST", "path": "/", "body": {"order": 7}, "credential": "hook"}
    team.apply(
        {
            "credentials": {"hook": {"type": "signing_secret", "secret": SECRET}},
            "recipes": {"post": {"http": http}},
        }
    )
    assert team.run("post").state == "completed"
    [request] = server.requests
    assert Webhook(SECRET).verify(request.body, dict(request.headers)) == {"order": 7}
    assert request.headers["webhook-id"] == request.headers["Idempotency-Key"]
    assert SECRET[6:20] not in str(request.headers)
