"""Snapshots and the flight recorder."""

import json
import signal
import time
from typing import Iterator

from harness import Host

from .lib import Figures, Row, alternate, cpu_seconds
from .lib.hits import GETPPID

FLOOD = ("-e", GETPPID, "--stacks", "user")
SNAPSHOTS = 10


def snapshot_cost(host: Host, stacks: int) -> Figures:
    """All our CPU time from one snapshot to the next, each of which holds every stack once."""
    program = host.start(host.build("paths.c"), stacks, "again")
    program.wait_for("ready")
    host.shell("rm -rf parts; mkdir parts")
    tracer = host.start(host.binary, *FLOOD, "-p", program.pid, "-o", "parts/%n.folded")
    tracer.wait_for("^Recording")
    costs = []
    for number in range(SNAPSHOTS):
        before = cpu_seconds(tracer.pid)
        program.signal(signal.SIGUSR1)
        program.wait_for(f"round {number}$")
        tracer.signal(signal.SIGUSR2)
        path = host.directory / f"parts/{number}.folded"
        host.wait_until(path.exists, "the snapshot is written")
        costs.append(cpu_seconds(tracer.pid) - before)
        assert path.read_text().count("\n") == stacks
    program.kill()
    tracer.wait()
    return {"ms": sorted(costs)[SNAPSHOTS // 2] * 1e3}


def longest_pause(host: Host, *options: object) -> Figures:
    host.hybtrace("--flight", "2s", "-o", "/dev/null", "--stats", "stats.json", *options)
    return {"ms": json.loads(host.read("stats.json"))["longest_pause_ns"] / 1e6}


def idle_flight(host: Host) -> Figures:
    """The target is busy, but nothing asks for its samples."""
    program = host.start(host.build("split.c"), 100_000)
    tracer = host.start(host.binary, "--flight", "10s", "-p", program.pid, "-o", "/dev/null")
    tracer.wait_for("^Recording")
    time.sleep(1)
    before, start = cpu_seconds(tracer.pid), time.monotonic()
    time.sleep(5)
    share = (cpu_seconds(tracer.pid) - before) / (time.monotonic() - start)
    program.kill()
    tracer.wait()
    return {"percent": share * 100}


def rows(host: Host) -> Iterator[Row]:
    usual, large = alternate(
        lambda: snapshot_cost(host, 10_000), lambda: snapshot_cost(host, 100_000), rounds=3
    )
    yield Row("CPU for a snapshot of 10,000 stacks", "ms", usual["ms"], at_most=20)
    yield Row("CPU for a snapshot of 100,000 stacks", "ms", large["ms"])
    clock, storm, idle = alternate(
        lambda: longest_pause(host, "--", host.build("split.c"), 2000),
        lambda: longest_pause(host, *FLOOD, "--", host.build("regions.c"), 2, 200_000),
        lambda: idle_flight(host),
        rounds=3,
    )
    yield Row("Flight rings paused, 2 s of cpu-clock", "ms", clock["ms"], at_most=5)
    yield Row("Flight rings paused, full after a storm", "ms", storm["ms"], at_most=5)
    yield Row("CPU of an idle flight recorder", "%", idle["percent"], at_most=0.1)
