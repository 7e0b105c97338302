"""Looking for a text as an outsider with the keys would. It shares no code with the product's own search."""

import base64
import json
import re
import sqlite3
from contextlib import closing, suppress
from urllib.parse import unquote_to_bytes

import psycopg
import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.apps import apps
from django.conf import settings

from accounts.models import HighWriteModel, TenantModel

ADDRESS = "ada.lovelace@example.org"
CIPHERTEXT = re.compile(rb"[0-9a-f]{8}\.([A-Za-z0-9+/=]{38,})")
ZSTANDARD = b"\x28\xb5\x2f\xfd"


def readings(value, keys=(), account_id=0):
    """A stored value as it is, decrypted, decompressed, unescaped and decoded from base64."""
    data = bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode(errors="replace")
    if data[1:5] == ZSTANDARD:
        data = zstandard.decompress(data[1:])
    if encrypted := CIPHERTEXT.fullmatch(data):
        stored = base64.b64decode(encrypted[1])
        for key in keys:
            with suppress(InvalidTag):
                data = AESGCM(key).decrypt(stored[:12], stored[12:], b"%d" % account_id)
    yield unquote_to_bytes(data.replace(rb"\u0040", b"@"))
    for letters in re.findall(rb"[A-Za-z0-9+/]{24,}", data):
        yield base64.b64decode(letters + b"A" * (-len(letters) % 4))


def holds(value, text, keys=(), account_id=0):
    wanted = text.lower().encode()
    return any(wanted in reading.replace(b"\0", b"").lower() for reading in readings(value, keys, account_id))


def _columns_holding(table, rows, text, keys):
    return {
        f"{table}.{column}"
        for row in rows
        for column, value in row.items()
        if holds(value, text, keys, row.get("account_id") or 0)
    }


def columns_holding(team, text=ADDRESS):
    """The columns in which a row of the team's has the text, in this process's database."""
    found = set()
    for model in apps.get_models():
        if issubclass(model, TenantModel | HighWriteModel) and not model._meta.proxy:
            rows = model._base_manager.filter(account=team.account).values()
            found |= _columns_holding(model.__name__, rows, text, settings.ENCRYPTION_KEYS)
    return found


def columns_in_dump(stack, text=ADDRESS):
    """The same, for every table of a stack's database."""
    if stack.kind == "embedded":
        secrets = json.loads((stack.home / "secrets.json").read_text())
        database = sqlite3.connect(stack.sqlite_file)
        list_tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    else:
        secrets = stack.env
        database = psycopg.connect(stack.env["DATABASE_URL"])
        list_tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    keys = [base64.urlsafe_b64decode(secrets["ENCRYPTION_KEYS"])]
    found = set()
    with closing(database):
        for (table,) in database.execute(list_tables).fetchall():
            cursor = database.execute(f'SELECT * FROM "{table}"')
            names = [column[0] for column in cursor.description]
            rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
            found |= _columns_holding(table, rows, text, keys)
    return found
