"""A load generator that costs little of the CPU that it shares with the servers. It checks every reply."""

import asyncio
import math
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httptools
import msgspec
import uvloop

CALLERS = 32
WARM_UP_SECONDS = 3  # longer than the pause between two passes of the sealer
TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Target:
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    tool: tuple[str, str] = ("", "")  # of an MCP server: the name of the tool to call, and of its argument


class Connection(asyncio.Protocol):
    """One keep-alive connection, with one request at a time."""

    def __init__(self, target: Target) -> None:
        self.target = target
        url = urlsplit(target.url)
        headers = {"Host": url.netloc, "Content-Type": "application/json", "A2A-Version": "1.0"} | target.headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.head = f"POST {url.path or '/'} HTTP/1.1\r\n{lines}Content-Length: ".encode()
        self.parser = httptools.HttpResponseParser(self)
        self.chunks: list[bytes] = []
        self.reply: asyncio.Future[tuple[int, bytes]] | None = None
        self.on_piece: Callable[[bytes], None] | None = None  # is told of each piece of a body as it arrives

    @classmethod
    async def open(cls, target: Target) -> "Connection":
        url = urlsplit(target.url)
        loop = asyncio.get_running_loop()
        _, connection = await loop.create_connection(lambda: cls(target), url.hostname, url.port)
        return connection

    def close(self) -> None:
        if self.reply:
            self.reply.cancel()
        self.transport.close()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self.chunks.append(body)
        if self.on_piece:
            self.on_piece(body)

    def on_message_complete(self) -> None:
        self.reply.set_result((self.parser.get_status_code(), b"".join(self.chunks)))
        self.chunks = []

    def connection_lost(self, error: Exception | None) -> None:
        if self.reply and not self.reply.done():
            self.reply.set_exception(ConnectionError(error))

    def post(self, document: Any) -> Awaitable[tuple[int, bytes]]:
        body = msgspec.json.encode(document)
        self.reply = asyncio.get_running_loop().create_future()
        self.transport.write(b"%s%d\r\n\r\n%s" % (self.head, len(body), body))
        return self.reply

    async def wait_for(self, text: bytes) -> None:
        """Wait until the stream that is being received contains `text`."""
        async with asyncio.timeout(60):
            while text not in b"".join(self.chunks):
                await asyncio.sleep(0.005)

    async def rpc(self, method: str, params: Any) -> Any:
        """Call a JSON-RPC method, and give its result, or a stream's list of results."""
        status, body = await self.post(request(method, params))
        assert status == 200, (status, body[:500])
        if body.startswith(b"{"):
            reply = msgspec.json.decode(body)
            assert "result" in reply, body[:500]
            return reply["result"]
        events = [line.removeprefix(b"data:") for line in body.splitlines() if line.startswith(b"data:")]
        return [msgspec.json.decode(event)["result"] for event in events]


def request(method: str, params: Any) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def message(*parts: dict[str, Any], wait: bool = True) -> dict[str, Any]:
    params: dict[str, Any] = {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts}}
    return params if wait else params | {"configuration": {"returnImmediately": True}}


@dataclass
class Timings:
    """How long each call took, and how long the calls went on."""

    latencies: list[float] = field(default_factory=list)
    seconds: float = 0

    def __add__(self, other: "Timings") -> "Timings":
        return Timings(self.latencies + other.latencies, self.seconds + other.seconds)

    @property
    def count(self) -> int:
        return len(self.latencies)

    @property
    def rate(self) -> float:
        return self.count / self.seconds

    @property
    def median_ms(self) -> float:
        return statistics.median(self.latencies) * 1000

    @property
    def p99_ms(self) -> float:
        return sorted(self.latencies)[math.ceil(self.count * 0.99) - 1] * 1000


Work = Callable[[Connection], Awaitable[object]]


def measure(target: Target, work: Work, callers: int, seconds: float) -> Timings:
    """Each caller repeats `work` until the time is up."""
    latencies = []

    async def call(connection: Connection, deadline: float) -> None:
        while time.perf_counter() < deadline:
            started = time.perf_counter()
            await work(connection)
            latencies.append(time.perf_counter() - started)
        connection.close()

    async def run() -> Timings:
        connections = [await Connection.open(target) for _ in range(callers)]
        started = time.perf_counter()
        async with asyncio.timeout(seconds + TIMEOUT_SECONDS):
            await asyncio.gather(*(call(connection, started + seconds) for connection in connections))
        return Timings(latencies, time.perf_counter() - started)

    return uvloop.run(run())


def measure_warm(target: Target, work: Work, callers: int, seconds: float) -> Timings:
    """Like `measure`, after untimed load of the same kind.

    A server may leave part of a call's work for later, as Dragoman does its seal. After the warm-up, the timed calls
    bear their share of that work, and none is left from another server's turn.
    """
    measure(target, work, callers, WARM_UP_SECONDS)
    return measure(target, work, callers, seconds)


def at_once(target: Target, jobs: list[Work]) -> float:
    """Start every job at the same time, each on its own connection, and give the seconds until all are done."""

    async def run() -> float:
        connections = [await Connection.open(target) for _ in jobs]
        started = time.perf_counter()
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await asyncio.gather(*(job(connection) for job, connection in zip(jobs, connections, strict=True)))
            return time.perf_counter() - started
        finally:
            for connection in connections:
                connection.close()

    return uvloop.run(run())


def once(target: Target, work: Work) -> float:
    """Do `work`, and give the seconds that it took."""
    return at_once(target, [work])
