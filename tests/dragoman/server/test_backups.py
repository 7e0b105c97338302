"""The manual's commands for backup, restore and the move, run one after another on the same data."""

from tests.dragoman.server.support import desk, http, publish, relay_to, shell, state
from tests.harness import manual
from tests.harness.services import eventually
from tests.harness.signing_in import Visitor, app_code
from tests.harness.stack import Stack

PAGE = "docs/guides/back-up-and-upgrade.md"
AWKWARD = "NUL \0, half \ud83d, tab \t, back\\slash, \\N, é"
QUESTION = {"steps": [{"id": "question", "ask": {"message": "Which?"}}]}
EVERY_ROW = """
import json
from django.apps import apps
for model in apps.get_models(include_auto_created=True):
    for row in model._base_manager.values():
        print(model._meta.label, json.dumps(row, sort_keys=True, default=str))
"""


def rows(stack):
    return sorted(stack.run("shell", "--no-imports", "--command", EVERY_ROW).splitlines())


def test_data_survives_a_backup_the_move_and_a_restore(make_agent):
    back_up, dump = manual.under(PAGE, "Back up, restore and upgrade")
    restore_folder, restore_dump = manual.under(PAGE, "Restore a backup")
    peer = make_agent()
    bundle = relay_to(peer)
    bundle["workflows"]["question"] = QUESTION
    with Stack("embedded") as embedded, Stack("production") as production:
        key = publish(embedded, bundle)
        password = embedded.run("member", "add", "ada@example.com", "--account", "acme", "--role", "owner")
        client = desk(embedded.start().url, key)
        with Visitor(embedded.url) as visitor:
            visitor.use_password("ada@example.com", password)
            app_key, _ = visitor.add_app(password)
        done = client.send(AWKWARD, metadata={"skillId": "relay"})
        asking = client.send("go", metadata={"skillId": "question"})
        signing_keys = http.get(f"{client.url}/.well-known/jwks.json").json()
        eventually(lambda: "Records: 3." in embedded.run("audit", "verify", "--account", "acme"))

        # A backup of a running server, restored.
        original = embedded.env["DRAGOMAN_HOME"]
        shell(embedded, back_up + restore_folder)
        restored = embedded.env["DRAGOMAN_HOME"]
        assert restored != original

        # The move, after what it refuses.
        production.env["DATABASE_URL"] = production.postgres.new_database()
        assert "Stop the server" in production.attempt("move", DRAGOMAN_HOME=original).stderr
        embedded.webs[0].kill()
        production.env["DRAGOMAN_HOME"] = restored
        assert "secrets.json" in production.attempt("move").stderr
        shell(production, *manual.under(PAGE, "Move from SQLite to PostgreSQL"))
        assert rows(production) == rows(embedded)
        assert "Move into an empty one" in production.attempt("move").stderr

        # PostgreSQL's dump, restored.
        shell(production, dump)
        production.env["DATABASE_URL"] = production.postgres.new_database()
        shell(production, restore_dump)

        client = desk(production.start().url, key)
        assert client.call("GetTask", {"id": done["id"]})["artifacts"] == done["artifacts"]
        assert http.get(f"{client.url}/.well-known/jwks.json").json() == signing_keys
        assert state(client.send("that one", taskId=asking["id"])) == "completed"
        assert state(client.send("again", metadata={"skillId": "relay"})) == "completed"
        assert peer.requests[-1].headers["Authorization"] == "Bearer a-secret-of-theirs"
        with Visitor(production.url) as visitor:
            visitor.submit(visitor.use_password("ada@example.com", password).url, code=app_code(app_key))
            assert visitor.role_in("acme") == "owner"
        production.run("account", "create", "second")  # the sequences go on from where they were
        production.run("audit", "verify", "--account", "acme")
