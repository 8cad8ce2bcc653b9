"""The command lines of hybtrace and its peers, and the whole cost of running one."""

from pathlib import Path
from typing import Callable, Sequence

from harness import ROOT, Host, Unavailable, need

from .measure import Figures, Measured, bpf_nanoseconds, map_megabytes, measure

Tracer = Sequence[object]
# Runs a command with tracefs, in a mount namespace of its own.
MOUNT = 'mountpoint -q "$0" || mount -t tracefs none "$0"; exec "$@"'
WITH_TRACEFS = ("unshare", "--mount", "sh", "-ec", MOUNT, "/sys/kernel/tracing")
READY = "^(Recording|Attached|Events enabled)"
# perf at its fastest: no inlined frames, and the least of collapsing.
FOLD_PERF_DATA = """
    "$0" script -i perf.data --no-inline -F comm,ip,sym |
        awk '/^[^\\t]/ { comm = $1; next } NF { s = ";" $2 s; next } { n[comm s]++; s = "" }
             END { for (s in n) print s, n[s] }'
"""


def hybtrace(host: Host, *options: object) -> Tracer:
    return (host.binary, *options, "-o", "/dev/null")


def bpftrace(program: str) -> Tracer:
    """Its timer fires only once the probes before it are attached."""
    ready = 'interval:ms:100 /!@ready/ { @ready = 1; printf("Attached\\n"); }'
    return (*WITH_TRACEFS, need("bpftrace"), "-B", "none", "-e", f"{program} {ready}")


def empty_program(host: Host, tracepoint: str) -> Tracer:
    return (host.build(ROOT / "bench/empty_program.c"), tracepoint)


def perf_record(*options: object) -> Tracer:
    """With a delay it says when its events are live. It keeps no cache of binaries."""
    return (*WITH_TRACEFS, need("perf"), "record", "-N", "-D", 1, "-o", "perf.data", *options)


def fold_perf_data(target: str) -> Tracer:
    return ("sh", "-ec", f"{FOLD_PERF_DATA.rstrip()} >{target}", need("perf"))


def flamegraph_pl() -> Tracer:
    script = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
    if not script.exists():
        raise Unavailable("flamegraph.pl is missing; install libdevel-nytprof-perl")
    return (need("perl"), script)


def whole_cost(host: Host, work: Callable[[], float], tracer: Tracer, *then: Tracer) -> Figures:
    """
    Traces some work, which returns its own time, and runs the commands that finish the output.
    Needs bpf_statistics(). What perf's events do in the kernel shows only in the work's time.
    """
    running = Measured(host, *tracer)
    running.wait_for(READY)
    try:
        seconds = work()
        in_bpf, maps = bpf_nanoseconds(running.pid) / 1e9, map_megabytes(running.pid)
    finally:
        usages = [running.finish(interrupt=True)]
    usages += [measure(host, *argv) for argv in then]
    return {
        "work": seconds,
        "cpu": in_bpf + sum(usage.cpu_seconds for usage in usages),
        "MB": maps + max(usage.peak_megabytes for usage in usages),
    }
