"""Putting the data of 0.1.0 back into a stack, as if that version had been stopped two hours ago.

Two things are changed on the way, outside the sealed tables: times are moved, so that today's date does not matter,
and the peer's address is replaced, so that no fixed port is needed.
"""

import base64
import json
import os
import re
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import psycopg
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

DATA = Path(__file__).with_name("0.1.0")
DOWNTIME = timedelta(hours=2)

STATEMENT_START = re.compile(r"^(?=INSERT INTO |CREATE |ALTER |SELECT )", re.MULTILINE)
TABLE = re.compile(r'INSERT INTO (?:public\.|")(\w+)')
TIME_COLUMN = re.compile(r"(?<=')\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")
EPOCH_SECONDS = re.compile(r"\b(1\d{9}\.\d+|1\.\d+e\+09)\b")
CIPHERTEXT = re.compile(r"(?<='[0-9a-f]{8}\.)[\w+/=]+")
ACCOUNT_ID = b"1"
NONCE_BYTES = 12


def read_facts(kind):
    """What `write.py` saw and was given: ids, keys, passwords and the state of the peer."""
    return json.loads((DATA / kind / "facts.json").read_text())


def restore(stack, peer_url):
    folder = DATA / stack.kind
    secrets = json.loads((folder / "secrets.json").read_text())
    facts = read_facts(stack.kind)
    shift = time.time() - DOWNTIME.total_seconds() - facts["written_at"]

    def adapt(statement):
        table = TABLE.match(statement)
        if table is None or table[1].startswith("audit_"):
            return statement
        if table[1] == "hosted_webhook":
            statement = _replace_encrypted(statement, secrets["ENCRYPTION_KEYS"], facts["peer"]["url"], peer_url)
        return _move_times(statement, shift).replace(facts["peer"]["url"], peer_url)

    script = "".join(map(adapt, STATEMENT_START.split((folder / "database.sql").read_text())))
    if stack.kind == "embedded":
        shutil.copyfile(folder / "secrets.json", stack.home / "secrets.json")
        stack.sqlite_file.unlink()
        with closing(sqlite3.connect(stack.sqlite_file)) as database:
            database.executescript(script)
    else:
        stack.env |= secrets | {"DATABASE_URL": stack.postgres.new_database()}
        with psycopg.connect(stack.env["DATABASE_URL"]) as database:
            database.execute(script)


def _move_times(statement, seconds):
    def move_column(match):
        return str(datetime.fromisoformat(match[0]) + timedelta(seconds=seconds))

    statement = TIME_COLUMN.sub(move_column, statement)
    return EPOCH_SECONDS.sub(lambda match: repr(float(match[0]) + seconds), statement)


def _replace_encrypted(statement, key, old, new):
    """Replace text inside a row's ciphertext, which stays in the format of 0.1.0."""
    cipher = AESGCM(base64.urlsafe_b64decode(key))

    def replace(match):
        stored = base64.b64decode(match[0])
        plain = cipher.decrypt(stored[:NONCE_BYTES], stored[NONCE_BYTES:], ACCOUNT_ID)
        nonce = os.urandom(NONCE_BYTES)
        encrypted = cipher.encrypt(nonce, plain.replace(old.encode(), new.encode()), ACCOUNT_ID)
        return base64.b64encode(nonce + encrypted).decode()

    return CIPHERTEXT.sub(replace, statement)
