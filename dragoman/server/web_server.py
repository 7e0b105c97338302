"""Running the web server."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

import uvicorn
from django.conf import settings
from uvicorn.supervisors import Multiprocess

from dragoman.server.lifespan import ADDRESS_VARIABLE
from plumbing.errors import Invalid

# For each address that stands for every interface, one at which the server can be reached.
WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
SHUTDOWN_SECONDS = 10
# libuv accepts one connection for each listening descriptor in a pass of its loop. With only one descriptor, new
# callers would queue for seconds while the process is busy.
ACCEPTS_PER_PASS = 32


def free_port(preferred: int = 0) -> int:
    """The preferred port if it is free, or else any free one."""
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return probe.getsockname()[1]
    return free_port()


def wait_for_signal() -> None:
    signaled = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: signaled.set())
    signaled.wait()


def set_address(host: str, port: int) -> str:
    """Check that the address is free, pass it on to the web processes, and return its URL."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        raise _cannot_listen(host, port, str(error)) from None
    reachable = WILDCARDS.get(host, host)
    name = f"[{reachable}]" if ":" in reachable else reachable
    if host in WILDCARDS and not settings.PUBLIC_URL:
        # A server on every interface cannot know the names that it is reached by.
        settings.ALLOWED_HOSTS.append("*")
    else:
        settings.ALLOWED_HOSTS.append(name)
    os.environ["ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)
    address = f"http://{name}:{port}"
    os.environ[ADDRESS_VARIABLE] = address
    return address


def _cannot_listen(host: str, port: int, reason: str) -> Invalid:
    return Invalid(f"Cannot listen on {host}:{port}: {reason}. Choose another with --host or --port.")


class CheckedServer(uvicorn.Server):
    """Stops if another process has taken the port while this one was starting. uvloop would not report that."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        try:
            for listener in sockets or []:
                listener.listen(self.config.backlog)
        except OSError:
            await self.lifespan.shutdown()
            raise _cannot_listen(self.config.host, self.config.port, "another process has taken it") from None


def uvicorn_options(host: str, port: int) -> dict[str, Any]:
    return {
        "app": "config.asgi:application",
        "host": host,
        "port": port,
        "log_config": None,
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,  # the application reads them, from TRUSTED_PROXIES alone
        "ws": "none",
        "lifespan": "on",
        "backlog": 4096,
        "timeout_keep_alive": 75,
        # On a busy machine, the default would kill processes while they start.
        "timeout_worker_healthcheck": 60,
        "timeout_graceful_shutdown": SHUTDOWN_SECONDS,
    }


def serve(host: str, port: int, workers: int) -> None:
    # Once it has stopped, uvicorn raises the signal again, which would look like a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    config = uvicorn.Config(**uvicorn_options(host, port), workers=workers)
    listener = config.bind_socket()
    listeners = [listener.dup() for _ in range(ACCEPTS_PER_PASS)]
    listener.close()
    with suppress(KeyboardInterrupt):
        if workers > 1:
            Multiprocess(config, listeners).run()
        else:
            CheckedServer(config).run(listeners)
