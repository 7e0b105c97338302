"""Starts Dragoman and its peers on loopback, puts them under load, checks every reply, and prints the figures."""

import argparse
import os
import platform
import resource
import sys

from benchmarks import growth, interfaces, limits, scale, versus
from benchmarks.report import Report

ALL = [versus.sdk, versus.reads, versus.relay, versus.steps]
ALL += [scale.flight, scale.streams, scale.waiting, scale.overload, growth.growth, limits.limits]
ALL += [interfaces.records, interfaces.embedded, interfaces.pages, interfaces.commands, scale.steady]

by_name = {benchmark.__name__: benchmark for benchmark in ALL}
parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description=__doc__,
    epilog="\n".join(f"  {name:10} {benchmark.__doc__}" for name, benchmark in by_name.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all of those below")
parser.add_argument("--seconds", type=float, default=2, help="of each round (default: 2)")
parser.add_argument("--rounds", type=int, default=6, help="for each side (default: 6)")
parser.add_argument("--minutes", type=float, default=10, help="of steady load (default: 10)")
options = parser.parse_args()
if unknown := set(options.names) - set(by_name):
    parser.error(f"no such benchmark: {', '.join(unknown)}")

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would be timed with its compiling
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20_000), most))
report = Report(options.seconds, options.rounds, options.minutes)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in options.names or by_name:
    print(f"{name}: {by_name[name].__doc__}", flush=True)
    by_name[name](report)
sys.exit(f"Missed: {'; '.join(report.missed)}" if report.missed else 0)
