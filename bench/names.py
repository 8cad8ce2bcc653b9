"""The time and memory that naming takes."""

import os
import time
from pathlib import Path
from typing import Iterator

from harness import WORKLOADS, Host, Stacks, need

from .lib import Row, alternate, cpu_seconds, measure

# With inlined frames perf script takes minutes, so it is stopped and the ratio is an upper bound.
PATIENCE = 5


def record(host: Host, *arguments: object) -> dict[str, float]:
    """hybtrace names while it records, on threads other than the first, so this is their time."""
    process = host.start(host.binary, "-o", "out.folded", *arguments)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    whole = cpu_seconds(process.pid)
    first = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9
    process.wait()
    return {"naming": whole - first, "whole": whole}


def perf_script(host: Host, option: str) -> dict[str, float]:
    start = time.monotonic()
    process = host.start(
        "sh", "-c", f'exec "$0" script -i perf.data {option} >/dev/null', need("perf")
    )
    if process.ends_within(PATIENCE):
        process.wait()
    seconds = time.monotonic() - start
    process.kill()
    return {"seconds": seconds}


def compile_rows(host: Host) -> Iterator[Row]:
    command = ("--", need("clang++"), "-O2", "-c", WORKLOADS / "regex.cc", "-o", "regex.o")
    sampling = ("-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf")
    host.run(need("perf"), "record", "--no-buildid-cache", "-o", "perf.data", *sampling, *command)
    for title, ours, theirs in (
        ("with", (), "--inline"),
        ("without", ("--no-inline",), "--no-inline"),
    ):
        mine, its = alternate(
            lambda: record(host, *ours, *command), lambda: perf_script(host, theirs)
        )
        peer = f"perf script {theirs}" + (" (stopped)" if its["seconds"] >= PATIENCE else "")
        name = f"clang++ compile, {title} inlined frames"
        yield Row(f"{name}: naming", "s", mine["naming"], peer, its["seconds"], at_most=0.25)
        yield Row(f"{name}: all of our CPU time", "s", mine["whole"], peer, its["seconds"])


def rows(host: Host) -> Iterator[Row]:
    yield from compile_rows(host)
    program = host.build("many_functions.c")
    usage = measure(host, host.binary, "-o", "out.folded", "--", program, 2000)
    assert Stacks.parse(host.read("out.folded")).share("main", "one_of_a_great_many_*") > 0.9
    yield Row("Peak memory, a million functions", "MB", usage.peak_megabytes, at_most=100)
