"""Starts Dragoman and its peers on loopback, puts them under load, checks every reply, and prints the figures."""

import argparse
import os
import platform
import resource
import sys

from benchmarks import controls, fairness, gateway, growth, idle, interfaces, large, limits, replay, scale, versus
from benchmarks.report import Report

BENCHMARKS = {
    "sdk": versus.sdk,
    "reads": versus.reads,
    "relay": versus.relay,
    "gateway": gateway.gateway,
    "tool": versus.tool,
    "steps": versus.steps,
    "restate": versus.restate,
    "files": large.files,
    "subscribers": large.subscribers,
    "turns": large.turns,
    "neighbour": fairness.neighbour,
    "flight": scale.flight,
    "streams": scale.streams,
    "waiting": scale.waiting,
    "idle": idle.idle,
    "overload": scale.overload,
    "growth": growth.growth,
    "limits": limits.limits,
    "controls": controls.controls,
    "records": interfaces.records,
    "embedded": interfaces.embedded,
    "pages": interfaces.pages,
    "commands": interfaces.commands,
    "replay": replay.replay,
    "steady": scale.steady,
}
OPEN_FILES = 20_000


def describe(name: str) -> str:
    return " ".join(BENCHMARKS[name].__doc__.split())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:12} {describe(name)}" for name in BENCHMARKS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all of those below")
    parser.add_argument("--only", nargs="+", default=[], metavar="ROW", help="run only these rows")
    parser.add_argument("--alone", action="store_true", help="start no peer, and print processor time per call")
    parser.add_argument("--seconds", type=float, help="of each turn (default: 2, or 30 for sustained load)")
    parser.add_argument("--rounds", type=int, default=6, help="turns for each side (default: 6)")
    parser.add_argument("--minutes", type=float, default=10, help="of steady load (default: 10)")
    options = parser.parse_args()
    unknown = set(options.names) - set(BENCHMARKS)
    if unknown:
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if options.only and not options.names:
        parser.error("--only needs the name of a benchmark")
    return options


def main() -> None:
    options = parse_arguments()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Otherwise the time of each start includes compiling.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, OPEN_FILES), hard_limit))
    report = Report(options.seconds, options.rounds, options.minutes, options.only, options.alone)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in options.names or BENCHMARKS:
        print(f"{name}: {describe(name)}", flush=True)
        BENCHMARKS[name](report)
    unknown_rows = set(options.only) - report.known_rows
    if unknown_rows:
        sys.exit(f"No such row: {', '.join(sorted(unknown_rows))}")
    if report.missed:
        sys.exit(f"Missed: {'; '.join(report.missed)}")


if __name__ == "__main__":
    main()
