import time
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from protocol.webhooks import standard
from protocol.webhooks.signatures import BadSignature

SECRET = "whsec_" + "c2lnbmluZyBrZXkgZm9yIHRlc3RzIG9ubHkgIQ=="
BODY = '{"name": "Zoë"}'.encode()


@pytest.mark.parametrize(
    ("secret", "for_library"),
    [
        (SECRET, SECRET),
        (SECRET.rstrip("="), SECRET),
        (SECRET.removeprefix("whsec_"), SECRET),
        ("not base64!", b"not base64!"),
    ],
)
def test_the_standards_library_accepts_our_signature(secret, for_library):
    assert Webhook(for_library).verify(BODY, standard.sign(secret, "msg_1", BODY, time.time())) == {"name": "Zoë"}


def test_one_right_signature_among_several_is_enough():
    right = Webhook(SECRET).sign("msg_1", datetime.fromtimestamp(1000, UTC), BODY.decode())
    headers = {"webhook-id": "msg_1", "webhook-timestamp": "1000", "webhook-signature": f"v1a,AAAA v1,BBBB {right}"}
    standard.verify(SECRET, headers, BODY, 1300)
    with pytest.raises(BadSignature, match="does not match"):
        standard.verify(SECRET, headers | {"webhook-id": "msg_2"}, BODY, 1300)
    for now in (699, 1301):
        with pytest.raises(BadSignature, match="more than 300 seconds"):
            standard.verify(SECRET, headers, BODY, now)
