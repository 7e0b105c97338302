"""Dragoman as an operator runs it: real processes, driven through the command line."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dragoman.server.data_folder import DATABASE_FILE, locked
from tests.harness import services
from tests.harness.services import Process

ROOT = Path(__file__).resolve().parents[2]


def migrated_database(kind):
    """SQLite's file, or PostgreSQL's dump. Migrating takes seconds, so a run does it once for all its processes."""
    file = services.RUN_FOLDER / kind
    with locked(services.RUN_FOLDER):
        if not file.exists():
            file.write_bytes(_migrate(kind))
    return file.read_bytes()


def _migrate(kind):
    with Stack("embedded", empty=True) as stack:
        if kind == "embedded":
            stack.run("migrate")
            return stack.sqlite_file.read_bytes()
        postgres = services.shared_postgres()
        url = postgres.new_database()
        stack.run("migrate", DATABASE_URL=url, **services.made_secrets())
        return postgres.dump(url, "--format=custom")


class Stack:
    """`kind` is "embedded" or "production". Nothing is served until `start`.

    The database has its tables, unless it is the embedded one and `empty` is set.
    """

    def __init__(self, kind, postgres=None, empty=False, **settings):
        self.kind, self.webs, self.workers, self.redis = kind, [], [], None
        self.home = Path(tempfile.mkdtemp(prefix="dragoman-home-"))
        self.sqlite_file = self.home / DATABASE_FILE
        self.env = {name: value for name, value in os.environ.items() if name not in services.PRODUCT_VARIABLES}
        self.env |= {"DRAGOMAN_HOME": str(self.home), "PYTHONPATH": str(ROOT), "NO_GCE_CHECK": "true"}
        self.env |= {"PYTHON_RECIPES": "tests.harness.functions=*"}
        if kind == "production":
            self.postgres, self.redis = postgres or services.shared_postgres(), services.Redis()
            self.env |= services.made_secrets()
            if not self.postgres.migrated:
                template = self.postgres.new_database()
                self.postgres.restore(template, migrated_database(kind))
                self.postgres.migrated = template
            database = self.postgres.new_database(like=self.postgres.migrated)
            self.env |= {"DATABASE_URL": database, "REDIS_URL": self.redis.url}
        elif not empty:
            self.sqlite_file.touch(mode=0o600)
            self.sqlite_file.write_bytes(migrated_database(kind))
        self.env |= {name: str(value) for name, value in settings.items()}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.webs, *self.workers):
            process.kill()
        if self.redis:
            self.redis.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def command(self, *words):
        return [sys.executable, str(ROOT / "manage.py"), *map(str, words)]

    def attempt(self, *words, stdin="", **env):
        options = {"input": stdin, "capture_output": True, "text": True, "timeout": 120, "cwd": self.home}
        done = subprocess.run(self.command(*words), env=self.env | env, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run(self, *words, **options):
        """What a command that must succeed prints."""
        done = self.attempt(*words, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def run_all(self, *commands, stdin=""):
        """Several commands in one process, since starting it is most of what a command costs."""
        script = f"from django.core.management import call_command\nfor words in {commands!r}: call_command(*words)"
        return self.run("shell", "--no-imports", "--command", script, stdin=stdin)

    def apply(self, account, bundle, **env):
        return self.run("apply", "-", "--account", account, stdin=json.dumps(bundle), **env)

    def add_web(self, *options, port=None):
        port = port or services.free_port()
        self.webs.append(Process(self.command("serve", "--port", port, *options), port, env=self.env, cwd=self.home))
        return self.webs[-1]

    def add_worker(self, *options):
        self.workers.append(Process(self.command("worker", *options), env=self.env, cwd=self.home))
        return self.workers[-1]

    def start(self, port=None):
        if self.kind == "production":
            self.add_worker()
        self.add_web(port=port)
        return self

    @property
    def url(self):
        return f"http://127.0.0.1:{self.webs[0].port}"

    @property
    def logs(self):
        return "\n".join(process.output for process in (*self.webs, *self.workers))
