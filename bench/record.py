"""The main job, on split.c at 999 Hz. bpftrace needs frame pointers, so it gets them."""

import json
import os
import time
from functools import partial
from typing import Any, Iterator

from harness import WORKLOADS, Host, Process, need

from .lib import Figures, Row, alternate, measure, time_and_memory, tracers
from .lib.measure import ROUNDS, bpf_nanoseconds, bpf_statistics, stop_tracer

COUNT_STACKS = 'profile:hz:999 /comm == "split"/ { @[kstack, ustack] = count(); }'
MILLIONS = int(os.environ.get("MILLIONS", 2000))


def percent_in_kernel(stats: dict[str, Any]) -> float:
    return 100 * int(stats["unwound_in_kernel"]) / int(stats["events"][0]["recorded"])


def bpf_cost(host: Host, tracer: Process, flag: str) -> int:
    """Every CPU runs the target, so that no cheap sample of an idle one flatters either tool."""
    split = host.build("split.c", flag)
    cpus = os.sched_getaffinity(0)
    for target in [host.start("taskset", "-c", cpu, split, MILLIONS // 4) for cpu in cpus]:
        target.wait()
    return bpf_nanoseconds(tracer.pid)


def sample_rows(host: Host) -> Iterator[Row]:
    def ours(*options: object) -> Figures:
        recording = host.start_record("--filter", "comm=split", *options)
        cost = bpf_cost(host, recording.process, "-fomit-frame-pointer")
        return {"ns": cost / recording.stop().counts["recorded"]}

    def bpftrace() -> Figures:
        tracer = host.start(*tracers.bpftrace(COUNT_STACKS))
        tracer.wait_for(tracers.READY)
        cost = bpf_cost(host, tracer, "-fno-omit-frame-pointer")
        stop_tracer(tracer.pid)
        counts = [line[3:] for line in tracer.wait().stdout.splitlines() if line.startswith("]: ")]
        return {"ns": cost / sum(map(int, counts))}

    with bpf_statistics():
        us, them, leaf, bare = alternate(
            ours,
            bpftrace,
            partial(ours, "--max-depth", 1),
            partial(ours, "--stacks", "none"),
            rounds=2 * ROUNDS,
        )
    yield Row("BPF run time a sample", "ns", us["ns"], "bpftrace", them["ns"], at_most=1 / 3)
    yield Row("BPF run time a sample, --max-depth 1", "ns", leaf["ns"], "bpftrace", them["ns"])
    yield Row("BPF run time a sample, --stacks none", "ns", bare["ns"], "bpftrace", them["ns"])


def start_rows(host: Host) -> Iterator[Row]:
    cost = partial(time_and_memory, host)
    split, true = host.build("split.c"), need("true")
    bpftrace = (need("bpftrace"), "-e", COUNT_STACKS, "-c")
    us, them, us_on_split, them_on_split = alternate(
        lambda: cost(host.binary, "--", true),
        lambda: cost(*bpftrace, true),
        lambda: cost(host.binary, "--", split, 200),
        lambda: cost(*bpftrace, f"{host.build('split.c', '-fno-omit-frame-pointer')} 200"),
    )
    yield Row("start to finish, on true", "ms", us["ms"], "bpftrace", them["ms"], at_most=1 / 3)
    yield Row("peak RSS, on true", "MB", us["MB"], "bpftrace", them["MB"], at_most=0.5)
    ours, theirs = us_on_split["MB"], them_on_split["MB"]
    yield Row("peak RSS, on split", "MB", ours, "bpftrace", theirs, at_most=0.5)
    yield Row("BPF map memory", "MB", host.record("--", true).stats["map_bytes"] / 1e6)


def run_rows(host: Host) -> Iterator[Row]:
    split = host.build("split.c", "-fomit-frame-pointer")
    target = ("sh", "-c", f"{split} {MILLIONS} && exec date +%s.%N >ended")

    def since_exit() -> float:
        return (time.time() - float(host.read("ended"))) * 1e3

    def ours() -> Figures:
        measure(host, host.binary, "-o", "ours.folded", "--stats", "stats.json", "--", *target)
        finish = since_exit()
        stats = json.loads(host.read("stats.json"))
        return {"ms": finish, "kB": stats["bytes_from_kernel"] / 1e3, "%": percent_in_kernel(stats)}

    def perf() -> Figures:
        host.run(*tracers.perf_record("-e", "cpu-clock", "-F", 999, "--call-graph=dwarf", *target))
        host.run(*tracers.fold_perf_data("perf.folded"))
        assert "descend;half;spin" in host.read("perf.folded")
        return {"ms": since_exit(), "kB": (host.directory / "perf.data").stat().st_size / 1e3}

    us, them = alternate(ours, perf)
    yield Row("samples finished in the kernel, on split", "%", us["%"], at_least=98)
    yield Row("bytes leaving the kernel", "kB", us["kB"], "perf dwarf", them["kB"], at_most=0.01)
    yield Row(
        "target's exit to finished file", "ms", us["ms"], "perf dwarf", them["ms"], at_most=0.25
    )


def rows(host: Host) -> Iterator[Row]:
    yield from run_rows(host)
    sqlite = (need("sqlite3"), ":memory:", f".read {WORKLOADS}/query.sql")
    (us,) = alternate(lambda: {"%": percent_in_kernel(host.record("--", *sqlite).stats)})
    yield Row("samples finished in the kernel, on sqlite3", "%", us["%"], at_least=90)
    yield from sample_rows(host)
    yield from start_rows(host)
