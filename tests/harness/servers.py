"""Small servers on loopback, inside the test process."""

import json
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import uvicorn

from tests.harness.services import eventually, free_port


class Asgi:
    """Serves an ASGI application until it is closed."""

    def __init__(self, app, port=None, **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        options = {"host": "127.0.0.1", "port": self.port, "log_config": None, "timeout_graceful_shutdown": 1} | options
        self.server = uvicorn.Server(uvicorn.Config(app, **options))
        self.thread = threading.Thread(target=self.server.run, daemon=True)
        self.thread.start()
        eventually(lambda: self.server.started)

    def close(self):
        self.server.should_exit = True
        self.thread.join(30)


class Http:
    """Answers with `respond(request)`, and keeps the requests: `method`, `path`, `headers`, `body`, `json`.

    It may return a body, or (status, body) or (status, body, headers). A body is bytes, an iterator of bytes, or
    else JSON. None drops the connection. With a `tls` context it serves HTTPS, and keeps each request's `client_name`.
    """

    def __init__(self, respond, tls=None):
        self.respond, self.requests = respond, []
        self.server = _Server(("127.0.0.1", 0), _Handler)
        self.server.owner = self
        self.port = self.server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            try:
                super().handle()
            except ssl.SSLError:
                self.read_to_the_end()

    def read_to_the_end(self):
        """Closing with unread bytes would reset the connection, and the client could miss the TLS alert."""
        while socket.socket.recv(self.connection, 65536):
            pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body, json=None)
        if isinstance(self.connection, ssl.SSLSocket):
            names = (self.connection.getpeercert() or {}).get("subjectAltName")
            request.client_name = names[0][1] if names else None
        with suppress(ValueError):
            request.json = json.loads(body)
        self.server.owner.requests.append(request)
        reply = self.server.owner.respond(request)
        if reply is None:
            return
        status, content, headers = (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
        if not isinstance(content, bytes) and not hasattr(content, "__next__"):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json"} | headers
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        if isinstance(content, bytes):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        for chunk in [content] if isinstance(content, bytes) else content:
            self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass
