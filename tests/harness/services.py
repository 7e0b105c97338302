"""PostgreSQL, Redis and other programs, started on loopback by whoever needs them."""

import atexit
import base64
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psycopg

PRODUCT_VARIABLES = (
    "DATABASE_URL",
    "REDIS_URL",
    "PAYLOAD_STORE_URL",
    "PUBLIC_URL",
    "OIDC_ISSUER",
    "OIDC_CLIENT_ID",
    "OIDC_CLIENT_SECRET",
    "OIDC_REQUIRED",
    "OUTBOUND_PROXY",
    "GOOGLE_IDENTITY_ACCOUNTS",
    "SECRET_KEY",
    "ENCRYPTION_KEYS",
    "DRAGOMAN_HOME",
    "DRAGOMAN_URL",
    "DRAGOMAN_TOKEN",
    "DJANGO_SETTINGS_MODULE",
)

# What the processes of one run share. The first makes it, and pytest's workers inherit it.
if "TEST_RUN_FOLDER" not in os.environ:
    os.environ["TEST_RUN_FOLDER"] = tempfile.mkdtemp(prefix="dragoman-run-")
    atexit.register(shutil.rmtree, os.environ["TEST_RUN_FOLDER"], ignore_errors=True)
RUN_FOLDER = Path(os.environ["TEST_RUN_FOLDER"])

# A run that is ended from outside still stops its programs, which have sessions of their own.
signal.signal(signal.SIGTERM, signal.default_int_handler)


class Missing(Exception):
    """A program is not installed. In a test, this is a skip."""


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"], "/usr/sbin"]))
    if not found:
        raise Missing(f"{name} is not installed")
    return found


def free_port():
    """From below the range that outgoing connections use, so that it is still free a moment later."""
    while True:
        port = 12_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def eventually(look, seconds=30, what=""):
    """The first true thing that `look` gives."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (seen := look()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds}s for {what or look}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return seen


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def made_secrets():
    return {name: base64.urlsafe_b64encode(os.urandom(32)).decode() for name in ("SECRET_KEY", "ENCRYPTION_KEYS")}


class Process:
    """A program in a process group of its own, with its output in a file."""

    def __init__(self, command, port=None, **options):
        self.command, self.port, self.options = [str(word) for word in command], port, options
        self.log = tempfile.NamedTemporaryFile(prefix="dragoman-log-")  # noqa: SIM115
        self.popen = None
        atexit.register(self.kill)
        self.start()

    def start(self):
        self.popen = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **self.options,
        )
        if self.port:
            eventually(lambda: self.popen.poll() is not None or listens(self.port), 90, self.command)
            assert self.popen.poll() is None, self.output

    @property
    def output(self):
        return Path(self.log.name).read_text(errors="replace")

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(60)

    def kill(self):
        if self.popen and self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Postgres:
    def __init__(self, durable=False, standby_of=None):
        folders = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
        self.bin = Path(program("initdb", *folders)).resolve().parent
        self.folder, self.port = tempfile.mkdtemp(prefix="dragoman-postgres-"), free_port()
        self.migrated, user = None, {}  # the URL of a database for stacks to copy
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(self.folder, "nobody")
            user = {"user": "nobody", "cwd": self.folder}
        if standby_of:
            create = [self.bin / "pg_basebackup", "-d", standby_of.url(), "--write-recovery-conf", "--checkpoint=fast"]
        else:
            create = [self.bin / "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C"]
        subprocess.run([*create, "-D", self.folder, "--no-sync"], check=True, capture_output=True, **user)
        options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"fsync={durable}", "max_connections=200"]
        command = [self.bin / "postgres", "-D", self.folder, "-p", self.port, *(f"-c{option}" for option in options)]
        self.process = Process(command, self.port, **user)
        atexit.register(self.close)
        eventually(self._answers)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, like="template1"):
        name = f"d{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return self.url(name)

    def dump(self, url, *options):
        return subprocess.check_output([self.bin / "pg_dump", *options, url])

    def restore(self, url, dump):
        subprocess.run([self.bin / "pg_restore", "--single-transaction", "--dbname", url], input=dump, check=True)

    def execute(self, *statements):
        """The rows of the last statement."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall()

    @contextmanager
    def frozen(self):
        """Each of the server's processes leads a group of its own, so they are stopped one by one."""
        server = self.process.popen.pid
        os.kill(server, signal.SIGSTOP)
        children = [int(pid) for pid in Path(f"/proc/{server}/task/{server}/children").read_text().split()]
        try:
            _signal_all(children, signal.SIGSTOP)
            yield
        finally:
            _signal_all([*children, server], signal.SIGCONT)

    def crash(self):
        """Stop with no checkpoint and no goodbye to its clients."""
        self.process.stop(signal.SIGQUIT)

    def start(self):
        self.process.start()
        eventually(self._answers)

    def close(self):
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)


@cache
def shared_postgres():
    return Postgres()


class PgBouncer:
    def __init__(self, postgres, mode):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="dragoman-pgbouncer-"))
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\ndefault_pool_size = 40\n"
            "server_round_robin = 1\n",  # so that a client does not get the same session again by luck
        )
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        self.process = Process([program("pgbouncer"), "pgbouncer.ini"], self.port, cwd=self.folder, **user)

    def close(self):
        self.process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis:
    def __init__(self, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", "", *options]
        self.process = Process(command, self.port, cwd=tempfile.gettempdir())

    def close(self):
        self.process.kill()
