"""Mail that 0.1.0 had not sent yet moves to the outbox."""

import sqlite3
from contextlib import closing

from tests.harness.services import eventually
from tests.harness.smtp import Smtp
from tests.harness.stack import Stack
from tests.upgrade.peer import Peer
from tests.upgrade.restore import restore


def test_unsent_mail_is_sent_after_the_upgrade():
    with (
        closing(Smtp()) as smtp,
        closing(Peer(upgraded=True)) as peer,
        Stack("embedded", EMAIL_URL=f"smtp://127.0.0.1:{smtp.port}") as stack,
    ):
        restore(stack, peer.url)
        with closing(sqlite3.connect(stack.sqlite_file)) as database, database:
            database.execute("UPDATE workflows_inboxitem SET mail_due_at = created_at WHERE message = 'Pay 2400?'")
        stack.start()
        [mail] = eventually(lambda: smtp.mails)
        assert (mail["Subject"], len(mail.recipients)) == ("[acme] Approval for approval", 1)
        assert mail.get_content().startswith(f"Pay 2400?\n\n{stack.url}/admin/@acme/workflows/inboxitem/")
