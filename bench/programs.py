"""
The whole cost of folded stacks at 999 Hz, on programs that have no frame pointers. Only perf's
DWARF mode also unwinds those, so bpftrace does far less here than the others.
"""

from functools import partial
from typing import Iterator

from harness import Host, Stacks

from .lib import Figures, Row, alternate, programs
from .lib.measure import ROUNDS, bpf_statistics
from .lib.tracers import bpftrace, fold_perf_data, perf_record, whole_cost

ROOTS = ("_start", "clone3", "__clone3", "__GI___clone3", "__libc_start_main*", "_dl_start*")


def percent_whole(host: Host, name: str, threads: tuple[str, ...]) -> float:
    stacks = Stacks.parse(host.read(name)).where(lambda stack: stack[0] in threads)
    broken = stacks
    for root in ROOTS:
        broken = broken.without(root)
    return 100 - 100 * broken.total / stacks.total


def compare(host: Host, name: str, work: programs.Work, *threads: str) -> Iterator[Row]:
    cost = partial(whole_cost, host, work)

    def ours() -> Figures:
        figures = cost((host.binary, "-a", "-o", "ours.folded"))
        return {**figures, "%": percent_whole(host, "ours.folded", threads)}

    def perf() -> Figures:
        record = perf_record("-a", "-e", "cpu-clock:I", "-F", 999, "--call-graph=dwarf")
        figures = cost(record, fold_perf_data("perf.folded"))
        return {**figures, "%": percent_whole(host, "perf.folded", threads)}

    script = bpftrace("profile:hz:999 /pid/ { @[comm, kstack, ustack] = count(); }")
    with bpf_statistics():
        alone, us, *peers = alternate(
            lambda: {"work": work()}, ours, perf, partial(cost, script), rounds=min(ROUNDS, 3)
        )
    yield Row(f"{name}: stacks that reach the root", "%", us["%"], "perf dwarf", peers[0]["%"])
    for peer, them in zip(("perf dwarf", "bpftrace"), peers):
        yield Row(f"{name}: CPU, ours and BPF's", "s", us["cpu"], peer, them["cpu"])
        yield Row(f"{name}: RSS and maps", "MB", us["MB"], peer, them["MB"])
        slowdowns = [100 * (figures["work"] / alone["work"] - 1) for figures in (us, them)]
        yield Row(f"{name}: slowdown", "%", slowdowns[0], peer, slowdowns[1])


def rows(host: Host) -> Iterator[Row]:
    yield from compare(host, "PostgreSQL", programs.pgbench(host, 30_000), "postgres")
    yield from compare(host, "make -j4", programs.parallel_build(host), "cc1", "as", "gcc")
    try:
        yield from compare(host, "Node.js", programs.node(host), "node")
    finally:
        programs.remove_perf_maps(host)
