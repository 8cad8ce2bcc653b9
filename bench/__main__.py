"""Runs the topics named on the command line, or all of them, and prints one table."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from harness import Host, Unavailable

from .lib import Row

HEADINGS = ("Measure", "hybtrace", "Peer", "Its figure", "Ratio", "Target", "Result")


def run_topic(topic: str) -> list[Row]:
    host = Host()
    with tempfile.TemporaryDirectory(prefix="hybtrace-bench-") as parent:
        Path(parent, "work").mkdir()
        host.begin(Path(parent, "work"))
        try:
            host.need_root()
            return list(importlib.import_module(f"bench.{topic}").rows(host))
        finally:
            host.end()


def print_table(rows: list[Row]) -> None:
    lines = [HEADINGS, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, tuple("-" * width for width in widths))
    for cells in lines:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|")


def main() -> int:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [module.name for module in modules if not module.ispkg and module.name != "__main__"]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"no such topic: {' '.join(unknown)}; choose from: {' '.join(known)}")
    rows: list[Row] = []
    status = 0
    for topic in sys.argv[1:] or known:
        print(f"Measuring {topic}", file=sys.stderr)
        try:
            rows += run_topic(topic)
        except (Unavailable, AssertionError) as error:
            print(f"{topic} was not measured: {error}", file=sys.stderr)
            status = 1
    print_table(rows)
    return status


sys.exit(main())
