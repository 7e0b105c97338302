"""Django's dumpdata and loaddata, on the data that 0.1.0 stored plus some awkward text."""

import json
import stat

import pytest

from tests.harness.stack import Stack
from tests.upgrade.restore import DATA, read_facts, restore

AWKWARD = " NUL \0, half \ud83d, line \u2028, return \r\n, é "
# Django's advice for a dump that another database will load.
PORTABLE = ("--natural-foreign", "--exclude", "contenttypes", "--exclude", "auth.permission")

LOG_AWKWARD_TEXT = f"""
from audit.changes import log_action
from dragoman.cli.base import acting_in
with acting_in("acme") as actor:
    log_action(actor, "changed", "note", " padded ", before={AWKWARD!a}, after={{"b": 10**30, "a": 1.0}})
"""
ADD_WAYS_TO_SIGN_IN = """
from allauth.mfa.totp.internal.auth import TOTP
from django.core.cache import cache
from dragoman import single_sign_on
identity = single_sign_on.admit({"sub": "1", "email": "ada@example.com", "email_verified": True, "groups": ["a"]})
TOTP.activate(identity.user, "A" * 32)
cache.set("a used code", "y", 3600)
"""
EVERY_ROW = """
import json
from django.apps import apps
from django.db.models import TextField
from django.db.models.functions import Cast
from accounts.fields import JSONText
for model in apps.get_models(include_auto_created=True):
    if model._meta.model_name not in ("contenttype", "permission"):
        stored_text = {
            f"{field.name}_text": Cast(field.name, TextField())
            for field in model._meta.concrete_fields if isinstance(field, JSONText)
        }
        for row in model._base_manager.annotate(**stored_text).values():
            print(model._meta.label, json.dumps(row, sort_keys=True, default=str))
"""
DUMP_WHILE_AN_ACCOUNT_IS_MADE = """
import io
from concurrent.futures import ThreadPoolExecutor
from django.core.management import call_command
from dragoman import tenants

class Output(io.StringIO):
    def write(self, text):
        if "accounts.account" in text and "accounts.account" not in self.getvalue():
            with ThreadPoolExecutor() as threads:
                threads.submit(tenants.create_account, "operator", "latecomer").result()
        return super().write(text)

output = Output()
call_command("dumpdata", "accounts.Account", "audit.Change", stdout=output)
print(output.getvalue())
"""


def python(stack, script):
    return stack.run("shell", "--no-imports", "--command", script)


def rows(stack):
    return sorted(python(stack, EVERY_ROW).splitlines())


def secrets_of(kind):
    return json.loads((DATA / kind / "secrets.json").read_text())


@pytest.fixture(scope="module", params=["embedded", "production"])
def source(request):
    with Stack(request.param) as stack:
        restore(stack, read_facts(stack.kind)["peer"]["url"])
        stack.run_all(
            ["migrate"],
            ["shell", "--no-imports", "--command", LOG_AWKWARD_TEXT + ADD_WAYS_TO_SIGN_IN],
            ["audit", "verify", "--account", "acme"],
        )
        yield stack


@pytest.mark.parametrize(
    ("target_kind", "format", "options"),
    [("embedded", "json", ()), ("production", "jsonl", PORTABLE)],
)
def test_a_dump_loads_into_an_empty_database_unchanged(source, tmp_path, target_kind, format, options):
    dump = tmp_path / f"dump.{format}"
    source.run("dumpdata", "--format", format, "--output", dump, *options)
    assert stat.S_IMODE(dump.stat().st_mode) == 0o600
    old_head = read_facts(source.kind)["verdict"].split()[-1]

    with Stack(target_kind, **secrets_of(source.kind)) as target:
        target.run("loaddata", dump)
        assert rows(target) == rows(source)
        printed = target.run_all(
            ["account", "create", "next"],  # ids go on from the loaded ones
            ["audit", "verify", "--account", "acme", "--head", old_head],
        )
        assert "The chain is intact" in printed


def test_a_dump_is_of_one_instant_and_does_not_block_writers(source):
    dumped = python(source, DUMP_WHILE_AN_ACCOUNT_IS_MADE)
    assert "audit.change" in dumped
    assert "latecomer" not in dumped
    assert "latecomer" in source.run("dumpdata", "audit.Change")


@pytest.mark.parametrize("source", ["embedded"], indirect=True)
def test_what_would_lose_data_is_refused(source, tmp_path):
    assert "Use --format json" in source.attempt("dumpdata", "--format", "xml").stderr
    dump = tmp_path / "dump.json"
    source.run("dumpdata", "--output", dump)
    source.run("loaddata", dump)  # an installation takes its own dump back

    with Stack("embedded") as other:
        assert "ENCRYPTION_KEYS lacks the key" in other.attempt("loaddata", dump).stderr
        other.env |= secrets_of("embedded")
        other.run("account", "create", "resident")
        before = rows(other)
        assert "from another installation" in other.attempt("loaddata", dump).stderr
        broken = other.attempt("loaddata", "--format", "json", "-", stdin="[{")
        assert "Nothing was loaded" in broken.stderr
        assert rows(other) == before
