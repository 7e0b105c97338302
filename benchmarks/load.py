"""A load generator that costs little of the CPU that it shares with the servers. It checks every reply."""

import asyncio
import json
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httptools
import uvloop


@dataclass(frozen=True)
class Target:
    url: str
    headers: dict[str, str] = field(default_factory=dict)


class Connection(asyncio.Protocol):
    """One keep-alive connection, with one request at a time."""

    def __init__(self, target: Target) -> None:
        url = urlsplit(target.url)
        headers = {"Host": url.netloc, "Content-Type": "application/json", "A2A-Version": "1.0"} | target.headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.head = f"POST {url.path or '/'} HTTP/1.1\r\n{lines}Content-Length: ".encode()
        self.parser = httptools.HttpResponseParser(self)
        self.chunks: list[bytes] = []
        self.reply: asyncio.Future[tuple[int, bytes]] | None = None

    @classmethod
    async def open(cls, target: Target) -> "Connection":
        url = urlsplit(target.url)
        transport, made = await asyncio.get_running_loop().create_connection(
            lambda: cls(target), url.hostname, url.port
        )
        made.transport = transport
        return made

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self.chunks.append(body)

    def on_message_complete(self) -> None:
        self.reply.set_result((self.parser.get_status_code(), b"".join(self.chunks)))
        self.chunks = []

    def connection_lost(self, error: Exception | None) -> None:
        if self.reply and not self.reply.done():
            self.reply.set_exception(ConnectionError(error))

    def post(self, document: Any) -> Awaitable[tuple[int, bytes]]:
        body = json.dumps(document).encode()
        self.reply = asyncio.get_running_loop().create_future()
        self.transport.write(b"%s%d\r\n\r\n%s" % (self.head, len(body), body))
        return self.reply

    async def rpc(self, method: str, params: Any) -> Any:
        """The result, or for a stream the list of them."""
        status, body = await self.post(request(method, params))
        assert status == 200, (status, body[:500])
        if body.startswith(b"{"):
            reply = json.loads(body)
            assert "result" in reply, body[:500]
            return reply["result"]
        return [json.loads(line[5:])["result"] for line in body.splitlines() if line.startswith(b"data:")]


def request(method: str, params: Any) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def message(*parts: dict[str, Any], wait: bool = True) -> dict[str, Any]:
    params: dict[str, Any] = {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts}}
    return params if wait else params | {"configuration": {"returnImmediately": True}}


@dataclass
class Measure:
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def median_ms(self) -> float:
        return statistics.median(self.latencies) * 1000


Work = Callable[[Connection], Awaitable[object]]


def measure(target: Target, work: Work, callers: int, seconds: float, into: Measure | None = None) -> Measure:
    """Each caller repeats `work` until the time is up."""
    result = into or Measure()

    async def call(connection: Connection, until: float) -> None:
        while (started := time.perf_counter()) < until:
            await work(connection)
            result.latencies.append(time.perf_counter() - started)
        connection.transport.close()

    async def run() -> None:
        connections = [await Connection.open(target) for _ in range(callers)]
        started = time.perf_counter()
        await asyncio.wait_for(asyncio.gather(*(call(each, started + seconds) for each in connections)), seconds + 300)
        result.seconds += time.perf_counter() - started

    uvloop.run(run())
    return result


def once(target: Target, work: Work) -> tuple[Any, float]:
    """What `work` gives, and the seconds that it took."""

    async def run() -> tuple[Any, float]:
        connection, started = await Connection.open(target), time.perf_counter()
        try:
            return await asyncio.wait_for(work(connection), 300), time.perf_counter() - started
        finally:
            connection.transport.close()

    return uvloop.run(run())
