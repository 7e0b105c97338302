"""A gateway in front of a trivial agent: its calls beside LiteLLM's, and what it adds to streams."""

import statistics
import time
from dataclasses import dataclass, field

from benchmarks import peers, work
from benchmarks.load import Connection, Target, at_once, message
from benchmarks.report import Report, Requirement
from benchmarks.subject import Dragoman
from benchmarks.versus import Row, run_rows, unless_alone

CHUNK_PAUSE_SECONDS = 0.025
CHUNK_GOAL_MS = 10
STREAMS = 1000
MARK = b"sent at "


@dataclass
class TimedStream:
    """One stream, each of whose chunks says when the agent sent it. Both ends read the machine's one clock."""

    chunks: int
    pause: float
    arrivals: list[float] = field(default_factory=list)
    delays_ms: list[float] = field(default_factory=list)

    async def __call__(self, connection: Connection) -> None:
        connection.on_piece = self._note_piece
        events = await connection.rpc(
            "SendStreamingMessage", message({"data": {"chunks": self.chunks, "pause": self.pause}})
        )
        sent_times = [float(text.removeprefix(MARK.decode())) for text in work.streamed_texts(events)]
        assert len(sent_times) == self.chunks
        assert sent_times == sorted(set(sent_times))
        self.delays_ms = [(arrived - sent) * 1000 for sent, arrived in zip(sent_times, self.arrivals, strict=True)]

    def _note_piece(self, piece: bytes) -> None:
        self.arrivals += [time.monotonic()] * piece.count(MARK)


def _delays_ms(target: Target, seconds: float) -> list[float]:
    stream = TimedStream(max(2, round(seconds / CHUNK_PAUSE_SECONDS)), CHUNK_PAUSE_SECONDS)
    at_once(target, [stream])
    return stream.delays_ms


def _chunk_delay(report: Report, agent: Target, gateways: dict[str, Target]) -> None:
    """The sides take turns, with one stream at a time. What a direct stream takes is subtracted."""
    targets = {"direct": agent} | gateways
    delays_ms: dict[str, list[float]] = {name: [] for name in targets}
    for target in targets.values():
        _delays_ms(target, 0.5)  # to warm it up
    for _ in range(report.rounds):
        for name, target in targets.items():
            delays_ms[name] += _delays_ms(target, report.turn_seconds)
    added = {name: statistics.median(delays_ms[name]) - statistics.median(delays_ms["direct"]) for name in gateways}
    figures = " against ".join(f"{milliseconds:.1f} ms" for milliseconds in added.values())
    verdict = " met" if added["ours"] <= CHUNK_GOAL_MS else ""
    report.show("chunk: Added to each chunk, at the median", f"{figures} (goal {CHUNK_GOAL_MS} ms{verdict})")


def _many_streams(report: Report, dragoman: Dragoman, ours: Target) -> None:
    streams = [TimedStream(max(2, round(report.sustained_seconds)), pause=1) for _ in range(STREAMS)]
    with dragoman.memory() as memory:
        at_once(ours, list(streams))
    first_end = min(stream.arrivals[-1] for stream in streams)
    open_at_once = sum(stream.arrivals[0] < first_end for stream in streams)
    percentiles = statistics.quantiles([delay for stream in streams for delay in stream.delays_ms], n=100)
    delays = f"a chunk takes {percentiles[49]:.0f} ms, or {percentiles[98]:.0f} ms at the 99th percentile"
    figures = f"{open_at_once} at once; {delays}; {memory.added:.0f} MB"
    report.check(f"streams: {STREAMS:,} streams, a chunk a second each", figures, open_at_once == STREAMS)


def gateway(report: Report) -> None:
    """A gateway to a trivial agent, beside LiteLLM's. Rows: many, one, chunk, streams."""
    rows = [
        Row("many", "Blocking send, 32 callers", "trivial", work.echo, Requirement(6, 12)),
        Row("one", "Blocking send, median of 1 caller", "trivial", work.echo, Requirement(0.5, 0.25), callers=1),
    ]
    with peers.trivial_agent() as trivial, peers.trivial_agent(streaming=True) as streaming:
        agents = {"trivial": trivial, "streaming": streaming}
        with Dragoman() as dragoman:
            dragoman.add_gateways(agents)
            ours = dragoman.target("streaming")
            with unless_alone(report, peers.litellm(agents)) as theirs:
                run_rows(report, rows, dragoman, theirs and theirs["trivial"])
                if report.wants("chunk"):
                    _chunk_delay(
                        report, streaming, {"ours": ours} | ({"theirs": theirs["streaming"]} if theirs else {})
                    )
            if report.wants("streams"):
                _many_streams(report, dragoman, ours)
