"""0.1.0 let one address have several users. After the upgrade, each password opens what it opened before."""

import sqlite3
from contextlib import closing

from django.contrib.auth.hashers import PBKDF2PasswordHasher

from tests.harness.signing_in import Visitor
from tests.harness.stack import Stack
from tests.upgrade.clients import MEMBER
from tests.upgrade.restore import read_facts, restore

INVITED_PASSWORD = "chosen at an invitation"
# The rows that 0.1.0 wrote for a second account, and for an invitation to it that was accepted with a new password.
SECOND_ACCOUNT = """
    CREATE TEMP TABLE copy AS SELECT * FROM accounts_account;
    UPDATE copy SET id = 2, slug = 'other';
    INSERT INTO accounts_account SELECT * FROM copy;
    INSERT INTO accounts_member VALUES (2, 'editor', 2, 2);
"""
INVITED_USER = "INSERT INTO auth_user VALUES (2, ?, NULL, 0, ?, '', ?, 0, 1, '2027-01-02 11:30:00', '')"


def test_two_users_of_one_address_stay_apart(make_agent):
    peer = make_agent()
    facts = read_facts("embedded")
    with Stack("embedded") as stack:
        restore(stack, peer.url)
        with closing(sqlite3.connect(stack.sqlite_file)) as database, database:
            database.executescript(SECOND_ACCOUNT)
            hashed = PBKDF2PasswordHasher().encode(INVITED_PASSWORD, "salt")
            database.execute(INVITED_USER, [hashed, f"{MEMBER}#invited:0123456789abcdef", MEMBER])
        stack.start()
        for password, roles in [(facts["password"], ["owner", None]), (INVITED_PASSWORD, [None, "editor"])]:
            with Visitor(stack.url) as visitor:
                visitor.use_password(MEMBER, password)
                assert [visitor.role_in(slug) for slug in ("acme", "other")] == roles
