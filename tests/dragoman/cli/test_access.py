import uuid

from django.contrib.auth.models import User

from accounts.models import Account, Member, Token
from audit.models import Change
from hosted.models import Key
from tests.dragoman.api.samples import BUNDLE
from workflows.definitions import save_draft


def test_account(dragoman):
    slug = f"a-{uuid.uuid4().hex[:8]}"
    dragoman("account", "create", slug, "--allow-network", "10.0.0.0/8", "--allow-network", "127.0.0.1:9000")
    assert "already" in dragoman("account", "create", slug, exits=1).err
    dragoman("account", "update", slug, "--remove-network", "10.0.0.0/8", "--no-inbound", "--trust", "unknown=deny")
    dragoman("account", "update", slug, "--name", "Acme")
    account = Account.objects.get(slug=slug)
    assert (len(account.allowed_networks), account.inbound, account.trust_policy) == (1, False, {"unknown": "deny"})
    assert f"{slug}\tAcme\n" in dragoman("account", "list").out
    for wrong in (("--allow-network", "nowhere"), ("--max-running", "-1"), ("--trust", "unknown")):
        dragoman("account", "update", slug, *wrong, exits=1)
    assert f"Did you mean '{slug}'" in dragoman("export", "--account", slug + "x", exits=1).err
    assert "not valid UTF-8" in dragoman("account", "update", slug, "--name", "caf\udce9", exits=1).err
    assert "Give --account" in dragoman("export", exits=1).err


def test_member(dragoman, team):
    email, here = f"ana@{team.slug}.example", ("--account", team.slug)
    password = dragoman("member", "add", email.upper(), "--role", "editor", *here).out.strip()
    assert dragoman("member", "add", email, "--role", "owner", *here).out == ""
    assert User.objects.get(email=email).check_password(password)
    dragoman("member", "add", email, "--role", "owner", "--password-stdin", *here, stdin="a long new phrase\r\n")
    dragoman("member", "add", email, "--role", "owner", "--password-stdin", *here, exits=1)
    assert User.objects.get(email=email).check_password("a long new phrase")
    assert dragoman("member", "list", *here).out == f"{email}\towner\n"
    dragoman("member", "remove", email, *here)
    dragoman("member", "remove", email, *here, exits=1)
    assert not Member.objects.exists()


def test_operator(dragoman, team):
    email = f"root@{team.slug}.example"
    password = dragoman("operator", "add", email).out.strip()
    assert User.objects.get(email=email, is_superuser=True).check_password(password)
    assert email in dragoman("operator", "list").out
    dragoman("operator", "remove", email)
    assert email not in dragoman("operator", "list").out
    assert [change.action for change in Change.objects.filter(name=email).order_by("pk")] == ["created", "removed"]


def test_key(dragoman, team):
    team.apply(BUNDLE)
    here = ("--account", team.slug)
    secret = dragoman("key", "create", "desk", "--caller", "new", "--expires", "90d", *here).out.removesuffix("\n")
    key = Key.objects.get(digest=Key.digest_of(secret), caller__name="new", expires_at__isnull=False)
    assert dragoman("key", "list", *here).out.startswith(f"{key.hint}\tdesk\tnew\tvalid\texpires")
    dragoman("key", "revoke", key.hint, *here)
    assert "revoked" in dragoman("key", "list", "desk", *here).out
    assert "Did you mean 'desk'" in dragoman("key", "create", "dsk", *here, exits=1).err


def test_token(dragoman, team):
    here = ("--account", team.slug)
    secret = dragoman("token", "create", "--role", "viewer", "--name", "ci", *here).out.removesuffix("\n")
    assert Token.objects.get(digest=Token.digest_of(secret)).role == "viewer"
    dragoman("token", "revoke", "dgt_", *here, exits=1)
    dragoman("token", "revoke", secret, *here)
    assert "\tci\tviewer\trevoked\t" in dragoman("token", "list", *here).out


def test_recipe_test(dragoman, team):
    team.apply(
        "recipes: {good: {compute: 1, tests: [{expect: 1}]}, bad: {compute: 1, tests: [{expect: 2}]}}", force=True
    )
    assert "1 passed and 0 failed" in dragoman("recipe", "test", "good", "--account", team.slug).out
    assert "FAIL bad" in dragoman("recipe", "test", "--account", team.slug, exits=1).out


def test_recipe_test_serves_workflows(dragoman, team):
    flow = {"steps": [{"id": "one", "set": 1}], "tests": [{"name": "is one", "expect": 1}]}
    team.apply({"workflows": {"flow": flow}})
    save_draft(team.owner, "flow", "workflow", flow | {"output": 2}, edits=1)
    save_draft(team.owner, "unfinished", "workflow", {"steps": []})
    command = ("recipe", "test", "--account", team.slug)
    assert dragoman(*command, "flow").out == "ok   flow: is one.\nTests: 1 passed and 0 failed.\n"
    assert "FAIL flow: is one. output is 2, not 1." in dragoman(*command, "--draft", exits=1).out
