"""Long runs over the whole machine, and what a run costs processes that it does not trace."""

import signal
import time
from functools import partial
from typing import Iterator

from harness import Host

from .lib import Row, cpu_seconds, programs
from .lib.hits import added_costs
from .lib.measure import Measured, bpf_nanoseconds, bpf_statistics, map_megabytes
from .lib.tracers import (
    READY,
    bpftrace,
    flamegraph_pl,
    fold_perf_data,
    hybtrace,
    perf_record,
    whole_cost,
)

SECONDS = 60
WARM_UP = 20


def whole_machine_rows(host: Host) -> Iterator[Row]:
    """As the fleet's service runs it, while PostgreSQL keeps every CPU busy."""
    work = programs.pgbench(host, 30_000)

    def work_for(seconds: float) -> float:
        start = time.monotonic()
        while time.monotonic() < start + seconds:
            work()
        return time.monotonic() - start

    tracer = Measured(host, host.binary, "-a", "-F", 99, "--interval", "10s", "-o", "%n.pb.gz")
    tracer.wait_for(READY)
    try:
        work_for(WARM_UP)
        own, in_bpf = cpu_seconds(tracer.pid), bpf_nanoseconds(tracer.pid)
        seconds = work_for(SECONDS)
        own, in_bpf = cpu_seconds(tracer.pid) - own, bpf_nanoseconds(tracer.pid) - in_bpf
        maps = map_megabytes(tracer.pid)
    finally:
        megabytes = tracer.finish(interrupt=True).peak_megabytes
    yield Row("Whole machine at 99 Hz: our own CPU", "%", 100 * own / seconds, at_most=0.2)
    yield Row("Whole machine at 99 Hz: time in BPF", "%", in_bpf / 1e7 / seconds)
    yield Row("Whole machine at 99 Hz: RSS and maps", "MB", megabytes + maps, at_most=60)


def flame_graph_rows(host: Host) -> Iterator[Row]:
    """On split.c, whose stacks are shallow enough for perf to get them whole."""
    target = host.start(host.build("split.c", "-fomit-frame-pointer"), 10_000_000)

    def wait() -> float:
        time.sleep(SECONDS)
        return SECONDS

    cost = partial(whole_cost, host, wait)
    us = cost((host.binary, "-p", target.pid, "-o", "ours.svg"))
    them = cost(
        perf_record("-p", target.pid, "-e", "cpu-clock", "-F", 999, "--call-graph=dwarf"),
        fold_perf_data("perf.folded"),
        (*flamegraph_pl(), "perf.folded"),
    )
    target.signal(signal.SIGKILL)
    name = f"CPU for a flame graph of {SECONDS} s"
    yield Row(name, "s", us["cpu"], "perf dwarf", them["cpu"], at_most=0.1)


def bystander_rows(host: Host) -> Iterator[Row]:
    target = host.start("sleep", "1d").pid
    ours = hybtrace(host, "-p", target)
    theirs = bpftrace(f"profile:hz:999 /pid == {target}/ {{ @[kstack, ustack] = count(); }}")
    hits = host.build("hits.c")
    us, them = added_costs(host, (host.build("split.c"), 100), ours, theirs)
    yield Row("Bystander: added to 10^8 steps of split.c", "us", us * 1e6, "bpftrace", them * 1e6)
    us, them = added_costs(host, (hits, "faults", 30_000), ours, theirs)
    yield Row("Bystander: added to an mmap, fault and munmap", "ns", us, "bpftrace", them)
    us, them = added_costs(
        host,
        (host.build("storm.c"), 300_000),
        hybtrace(host, "-p", target, "--gate", "prctl"),
        perf_record("-p", target, "-e", "syscalls:sys_enter_prctl"),
    )
    yield Row("Bystander: added to a system call by --gate prctl", "ns", us, "perf", them)


def rows(host: Host) -> Iterator[Row]:
    yield from bystander_rows(host)
    with bpf_statistics():
        yield from flame_graph_rows(host)
        yield from whole_machine_rows(host)
