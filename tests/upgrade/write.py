"""Writes `0.1.0/`: the data that the released version stores, by way of its commands and its HTTP interfaces.

    mkdir /tmp/released && git archive 8da4d59 | tar -x -C /tmp/released
    python -m tests.upgrade.write /tmp/released

Run it again only to add a case. A test that fails on this data is a fault in today's code.
"""

import json
import re
import shutil
import socket
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.dragoman.server.support import signed_in
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.harness.stack import Stack
from tests.upgrade.clients import MEMBER, Management, desk
from tests.upgrade.peer import Peer
from tests.upgrade.restore import DATA

BUNDLE = Path(__file__).with_name("bundle.yaml")
ACCOUNT = ("--account", "acme")


class Released(Stack):
    """A stack that runs the code in another folder."""

    def __init__(self, kind, source):
        self.source = source
        super().__init__(kind, empty=True, PYTHONPATH=source, LOGNAME="operator")

    def command(self, *words):
        return [sys.executable, str(self.source / "manage.py"), *map(str, words)]


def give_access(stack):
    def key(*options):
        return stack.run("key", "create", "desk", *ACCOUNT, *options)

    def token(role, *options):
        return stack.run("token", "create", *ACCOUNT, "--role", role, *options)

    keys = {
        "shop": key("--caller", "shop", "--expires", "90d"),
        "default": key(),
        "expired": key("--expires", "1h"),
        "revoked": key(),
    }
    tokens = {"owner": token("owner"), "viewer": token("viewer", "--expires", "90d"), "revoked": token("owner")}
    stack.run("key", "revoke", keys["revoked"], *ACCOUNT)
    stack.run("token", "revoke", tokens["revoked"], *ACCOUNT)
    password = stack.run("member", "add", MEMBER, *ACCOUNT, "--role", "owner")
    cookies, _ = signed_in(stack.url, MEMBER, password)
    return {"keys": keys, "tokens": tokens, "password": password, "cookies": cookies}


def start_tasks(client, peer):
    """The A2A tasks of one caller, each with the message that began it."""

    def send(skill, part, webhook=None):
        message = Rpc.message(part, metadata={"skillId": skill})
        configuration = {}
        if webhook:
            configuration["taskPushNotificationConfig"] = {"url": f"{peer.url}/webhook/{webhook}", "token": "sesame"}
        task = client.call("SendMessage", {"message": message, "configuration": configuration})["task"]
        return {"message": message, "task": task}

    tasks = {
        "completed": send("vat", {"data": {"net": 40}}, webhook="behind"),
        "chat": send("chat", "My name is Ada."),
        "caller-question": send("caller-question", "Go.", webhook="waiting"),
        "relayed-question": send("relayed-question", "Go."),
    }
    eventually(lambda: peer.requests_to("/webhook/behind") and peer.requests_to("/webhook/waiting"))
    return tasks


def start_runs(api, peer):
    runs = {}
    for name in ("approval", "lapsing", "inbox-question", "long-timer"):
        runs[name] = api.start(name)
        api.inbox_item(runs[name])
    for name in ("failed", "unknown-outcome", "unmapped"):
        runs[name] = api.start(name)
        assert api.ended(runs[name])["state"] == "failed"
    for name in ("timer", "retry", "remote-task", "tool-loop", "cut-off"):
        runs[name] = api.start(name)
    for text in ("fail and retry", "slow report", "slow tool", "hold the payment"):
        eventually(lambda text=text: peer.messages_saying(text))
    time.sleep(5)  # by now every run that can be parked is
    return runs


def release_second_version(api):
    """Runs that have begun must keep to the first."""
    recipe = api.call("GET", "recipes/vat/")["definition"]
    recipe["compute"] = {"total": "{{ (input.net * 1.25) | money }}"}
    recipe["tests"] = [{"input": {"net": 40}, "expect": {"total": 50}}]
    api.call("PUT", "recipes/vat/", recipe)


def dump(stack):
    if stack.kind == "embedded":
        with closing(sqlite3.connect(stack.sqlite_file)) as database:
            text = "\n".join(database.iterdump()) + "\n"
    else:
        text = stack.postgres.dump(stack.env["DATABASE_URL"], "--inserts", "--no-owner").decode()
        # Comments, session settings and psql's own commands differ between versions of PostgreSQL.
        text = re.sub(r"^(--|SET |\\|$).*\n", "", text, flags=re.MULTILINE)
    return text.replace(f" {socket.gethostname()}:", " localhost:")


def write(kind, source):
    folder = DATA / kind
    folder.mkdir(parents=True, exist_ok=True)
    with Released(kind, source) as stack, closing(Peer(upgraded=False)) as peer:
        networks = ("--allow-network", "127.0.0.1/32", "--allow-webhook-network", "127.0.0.1/32")
        stack.run("account", "create", "acme", *networks)
        stack.run("apply", BUNDLE, *ACCOUNT, **peer.variables)
        stack.start()
        facts = give_access(stack)
        api = Management(stack, facts["tokens"]["owner"])
        client = desk(stack, facts["keys"]["shop"])
        facts["tasks"] = start_tasks(client, peer)
        facts["runs"] = start_runs(api, peer)
        facts["signing_keys"] = Rpc.http.get(f"{client.url}/.well-known/jwks.json").json()
        release_second_version(api)
        for process in (*stack.webs, *stack.workers):
            process.kill()

        (folder / "export.yaml").write_text(stack.run("export", *ACCOUNT) + "\n")
        (folder / "audit.jsonl").write_text(stack.run("audit", "export", *ACCOUNT) + "\n")
        (folder / "audit-key.json").write_text(stack.run("audit", "key") + "\n")
        facts["verdict"] = stack.run("audit", "verify", *ACCOUNT)
        facts["written_at"] = time.time()
        facts["peer"] = {"url": peer.url, "tasks": peer.tasks, "messages": peer.messages}
        (folder / "database.sql").write_text(dump(stack))
        (folder / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
        if kind == "embedded":
            shutil.copyfile(stack.home / "secrets.json", folder / "secrets.json")
        else:
            secrets = {name: stack.env[name] for name in ("SECRET_KEY", "ENCRYPTION_KEYS")}
            (folder / "secrets.json").write_text(json.dumps(secrets, indent=2))


if __name__ == "__main__":
    for kind in ("embedded", "production"):
        write(kind, Path(sys.argv[1]).resolve())
