import socket
import subprocess
import time
from collections import defaultdict, deque

import pytest

from protocol.errors import CallError
from registry.http import connections, guard, tls
from registry.http.transport import GuardedTransport
from tests.harness.servers import Asgi
from tests.harness.services import program
from tests.registry.http.test_transport import LOOPBACK, client, failure


async def say_hello(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"hello"})


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    """Serves on loopback with a self-signed certificate for agent.test."""
    folder = tmp_path_factory.mktemp("tls")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    subject = ["-subj", "/CN=agent.test", "-addext", "subjectAltName=DNS:agent.test"]
    command = [program("openssl"), "req", "-x509", *key, *subject, "-out", "certificate.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    server = Asgi(say_hello, ssl_keyfile=folder / "key.pem", ssl_certfile=folder / "certificate.pem", lifespan="off")
    server.certificate = folder / "certificate.pem"
    yield server
    server.close()


@pytest.fixture(autouse=True)
def fresh_tls_context(monkeypatch):
    monkeypatch.setattr(guard, "resolve", lambda host, port: ["127.0.0.1"])
    monkeypatch.setattr(connections, "_idle", defaultdict(deque))  # A pooled connection keeps its context.
    tls.default_context.cache_clear()
    yield
    tls.default_context.cache_clear()


@pytest.mark.parametrize("host", ["agent.test", "agent.test."])
def test_a_certificate_from_the_systems_store_is_trusted(tls_server, monkeypatch, host):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_server.certificate))
    reply = client().get(f"https://{host}:{tls_server.port}", headers={"Connection": "close"})
    assert reply.text == "hello"


@pytest.mark.parametrize(
    ("host", "trusted", "reason"),
    [("agent.test", False, "self.signed"), ("other.test", True, "Hostname mismatch")],
)
def test_a_wrong_certificate_is_refused_before_anything_is_sent(tls_server, monkeypatch, host, trusted, reason):
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tls_server.certificate))
    with pytest.raises(CallError, match=reason) as raised:
        client().get(f"https://{host}:{tls_server.port}")
    assert (raised.value.code, raised.value.nothing_ran) == ("unreachable", True)


@pytest.mark.parametrize(
    ("scheme", "size", "code"),
    [("https", 0, "unreachable"), ("http", 0, "timeout"), ("http", 2**25, "timeout")],
    ids=["handshake", "reading", "writing"],
)
def test_a_silent_server_is_left_at_the_deadline(scheme, size, code):
    tls.default_context()  # Loading the certificates must not use up the deadline.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        assert failure(lambda: client(0.5).post(url, content=bytes(size))).code == code


@pytest.mark.parametrize("size", [0, 2**25], ids=["reading", "writing"])
def test_a_deadline_that_moves_closer_ends_a_wait(size):
    canceled_at = time.time() + 0.5
    transport = GuardedTransport(LOOPBACK, lambda: time.time() + 3600 if time.time() < canceled_at else 0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert failure(lambda: transport.client().post(url, content=bytes(size))).code == "timeout"
