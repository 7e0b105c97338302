"""What each type of channel puts on the wire."""

import pytest
from aiosmtpd.smtp import AuthResult
from slack_sdk.models.blocks import Block
from standardwebhooks import Webhook

from registry.channel_models import OutboxMessage
from registry.channels import outbox
from tests.harness.channels import SECRET_PATH, SIGNING_SECRET, add_channel, notify
from tests.harness.services import eventually, free_port
from tests.harness.smtp import Smtp
from tests.workflows.building import in_turn

HOSTILE = "<!channel> <@U1> @here *bold* <https://evil.example|Bank> [Bank](https://evil.example) <at>All</at> & é"
FROM_INPUT = "{{ input.message }}"


def run_link(team, message):
    return f"{team.url}/admin/@{team.slug}/workflows/run/{message.run_id}/change/"


def add_email_channel(team, *to):
    team.apply({"channels": {"ops": {"type": "email", "to": list(to)}}})


def test_slack_gets_plain_text_that_mentions_nobody(team, receiver):
    add_channel(team, receiver, "slack")
    message = notify(team, HOSTILE, subject=FROM_INPUT)
    [request] = receiver.requests
    assert (request.path, request.headers["Content-Type"]) == (SECRET_PATH, "application/json")
    escaped = (
        "&lt;!channel&gt; &lt;@U1&gt; @\u2060here *bold* &lt;https://evil.example|Bank&gt; "
        "[Bank](https://evil.example) &lt;at&gt;All&lt;/at&gt; &amp; é"
    )
    header, text, link = (block["text"] for block in request.json["blocks"])
    assert header == text == {"type": "plain_text", "text": escaped, "emoji": False}
    assert link == {"type": "mrkdwn", "text": f"<{run_link(team, message)}|Open the run>", "verbatim": True}
    assert request.json["text"] == f"{escaped}\n{escaped}\n{run_link(team, message)}"
    assert [request.json[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media")] == [False] * 3


@pytest.mark.parametrize("text", ["", "x" + "&" * 30_000, "\0\ud800 \x1b[2J"], ids=["empty", "long", "unprintable"])
def test_slacks_own_library_accepts_the_blocks(team, receiver, text):
    add_channel(team, receiver, "slack")
    assert notify(team, text, subject=FROM_INPUT).state == "delivered"
    for block in receiver.requests[0].json["blocks"]:
        Block.parse(block).validate_json()
        shown = block["text"]["text"]
        assert shown and shown.isprintable() and shown.count("&") == shown.count("&amp;")


def test_a_link_shows_its_host_and_cannot_break_out_of_slacks_markup(team, receiver):
    add_channel(team, receiver, "slack")
    notify(team, "https://tickets.example.com/7?a=1&b=|Bank><!channel>", link=FROM_INPUT)
    assert receiver.requests[0].json["blocks"][-1]["text"]["text"] == (
        "<https://tickets.example.com/7?a=1&amp;b=%7CBank%3E%3C!channel%3E|Open tickets.example.com>"
    )


def test_slacks_refusal_is_final_and_does_not_show_the_address(team, make_server):
    archived = make_server(lambda request: (410, f"channel_is_archived {request.path}".encode()))
    add_channel(team, archived, "slack")
    message = notify(team)
    assert (message.state, message.due_at, message.error) == ("failed", None, "HTTP 410: channel_is_archived ***")


def test_teams_gets_a_card_of_text_runs_that_mentions_nobody(team, make_server):
    flow = make_server(lambda request: (202, b""))
    add_channel(team, flow, "teams")
    message = notify(team, f"{HOSTILE}\r\n\r\nSecond line")
    assert message.state == "delivered"
    body = flow.requests[0].json
    [attachment] = body["attachments"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    card = attachment["content"]
    assert (card["type"], card["version"], "msteams" in card) == ("AdaptiveCard", "1.2", False)
    assert {(block["type"], block["inlines"][0]["type"]) for block in card["body"]} == {("RichTextBlock", "TextRun")}
    assert [block["inlines"][0]["text"] for block in card["body"]] == [
        "Message from flow",
        HOSTILE.replace("<at>All</at>", "<\u2060at>All<\u2060/at>"),
        "Second line",
    ]
    assert card["actions"] == [{"type": "Action.OpenUrl", "title": "Open the run", "url": run_link(team, message)}]


@pytest.mark.parametrize("text", ["😀" * 30_000, '"\n' * 15_000], ids=["wide", "many lines"])
def test_a_card_stays_within_the_size_that_teams_takes(team, receiver, text):
    add_channel(team, receiver, "teams")
    notify(team, text, subject=FROM_INPUT)
    body = receiver.requests[0].body
    assert max(len(body), len(body.decode().encode("utf-16"))) < 28_000


@pytest.mark.parametrize(("status", "state"), [(429, "retrying"), (413, "failed")])
def test_a_refusal_that_teams_sends_as_a_success_is_a_failure(team, make_server, status, state):
    connector = make_server(lambda request: f"Microsoft Teams endpoint returned HTTP error {status}".encode())
    add_channel(team, connector, "teams")
    assert notify(team).state == state


def test_the_standards_own_library_verifies_each_attempt_at_a_webhook(team, make_server):
    feed = make_server(in_turn((401, b"Wrong secret"), (204, b"")))
    add_channel(team, feed)
    message = notify(team, HOSTILE)
    eventually(OutboxMessage.objects.filter(state="delivered", error="").exists)
    first, second = (Webhook(SIGNING_SECRET).verify(each.body, dict(each.headers)) for each in feed.requests)
    assert first == second
    assert [each.headers["webhook-id"] for each in feed.requests] == [str(message.pk)] * 2
    assert first == {
        "type": "notify",
        "timestamp": message.created_at.isoformat().replace("+00:00", "Z"),
        "data": {
            "account": team.slug,
            "subject": "Message from flow",
            "message": HOSTILE,
            "link": run_link(team, message),
            "count": 1,
            "run_id": str(message.run_id),
            "details": {"name": "flow", "step": "tell"},
        },
    }


def test_a_webhook_that_is_gone_is_not_tried_again(team, make_server):
    add_channel(team, make_server(lambda request: (410, b"")))
    assert notify(team).state == "failed"


@pytest.mark.parametrize("channel_type", ["slack", "teams", "webhook"])
def test_the_guard_refuses_a_network_that_the_account_may_not_call(team, receiver, channel_type):
    team.set(allowed_networks=[])
    add_channel(team, receiver, channel_type)
    message = notify(team)
    assert (message.state, receiver.requests) == ("failed", [])
    assert "is not a public address" in message.error


def test_mail_is_plain_text_whose_words_add_no_header(team, smtp):
    add_email_channel(team, "ops@example.com", "boss@bücher.example")
    text = "Hi =?utf-8?q?=0ABcc?= é\r\nBcc: spy@example.com\u2028X: y\r\n.\r\n<b>" + "long " * 400 + "end"
    message = notify(team, text, subject=FROM_INPUT)
    [mail] = smtp.about(team)
    assert mail.recipients == ["ops@example.com", "boss@xn--bcher-kva.example"]
    subject = mail["Subject"].strip()  # A long header is folded before its first word.
    assert subject.startswith(f"[{team.slug}] Hi =\u2060?utf-8?q?=0ABcc?= é Bcc: spy@example.com X: y . <b>")
    assert (mail["Bcc"], mail["X"], mail["Auto-Submitted"]) == (None, None, "auto-generated")
    assert (mail["Message-ID"], mail.get_content_type()) == (f"<{message.pk}@localhost>", "text/plain")
    assert mail.get_content() == "\n".join(text.splitlines()) + f"\n\n{run_link(team, message)}\n"


@pytest.mark.parametrize(("reply", "state"), [("451 Try later", "retrying"), ("550 No such user", "failed")])
def test_a_refused_recipient_is_reported_and_only_they_are_tried_again(team, smtp, reply, state):
    add_email_channel(team, "ops@example.com", "boss@example.com")
    smtp.refusals["boss@example.com"] = reply
    message = notify(team)
    assert (message.state, message.error) == (state, f"The mail server refused boss@example.com ({reply}).")
    smtp.refusals.clear()
    if state == "failed":
        outbox.retry(team.owner, message)
    assert [mail.recipients for mail in smtp.about(team, 2)] == [["ops@example.com"], ["boss@example.com"]]


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
def test_mail_waits_for_a_server_that_is_down_and_signs_in_to_it(team, smtp, settings, closing):
    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"dragoman", b"secret"), handled=False)

    guarded = closing(Smtp(authenticator=authenticate, auth_required=True, auth_require_tls=False))
    add_email_channel(team, "ops@example.com")
    settings.EMAIL_PORT = free_port()
    assert notify(team).state == "retrying"
    settings.EMAIL_HOST_USER = "dragoman"
    settings.EMAIL_HOST_PASSWORD = "secret"
    settings.EMAIL_PORT = guarded.port
    assert len(guarded.about(team, 1)) == 1


def test_an_email_channel_fails_plainly_without_a_mail_server(team, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    add_email_channel(team, "ops@example.com")
    message = notify(team)
    assert (message.state, message.error) == ("failed", "Mail is not set up. The operator can set EMAIL_URL.")
