"""What a filter costs: for each event that it rejects, and at start-up."""

import platform
from typing import Iterator

from harness import ROOT, Host

from .lib import Row, alternate, measure
from .lib.hits import added_costs
from .lib.measure import ROUNDS
from .lib.tracers import WITH_TRACEFS, bpftrace, empty_program, hybtrace

EVENT = "syscalls:sys_enter_write"
# Every term is evaluated, as only the last one fails.
OURS = 'pid!=1 && uid<60000 && cpu<4096 && comm="hits" && args.count>1000'
THEIRS = 'pid != 1 && uid < 60000 && cpu < 4096 && comm == "hits" && args->count > 1000'


def tracepoint_id(host: Host) -> str:
    path = f"/sys/kernel/tracing/events/{EVENT.replace(':', '/')}/id"
    return host.run(*WITH_TRACEFS, "cat", path).stdout.strip()


def start_up(host: Host, *options: object) -> dict[str, float]:
    return {"ms": measure(host, *hybtrace(host, *options), "--", "true").seconds * 1000}


def rows(host: Host) -> Iterator[Row]:
    empty, ours, theirs = added_costs(
        host,
        (host.build("hits.c"), "writes", 100_000),
        empty_program(host, tracepoint_id(host)),
        hybtrace(host, "-e", EVENT, "--filter", OURS),
        bpftrace(f"tracepoint:{EVENT} /{THEIRS}/ {{ @[ustack] = count(); }}"),
    )
    yield Row("Rejected by five terms, over an empty program", "ns", ours - empty, at_most=30)
    yield Row("Rejected by five terms", "ns", ours, "bpftrace", theirs, at_most=1)

    source = ROOT / "examples/filters/bytes.c"
    includes = (f"-I{ROOT}/include", f"-I/usr/include/{platform.machine()}-linux-gnu")
    compiled = host.build(source, "-target", "bpf", "-g", "-c", *includes, compiler="clang")
    plain, with_object, with_source = alternate(
        lambda: start_up(host),
        lambda: start_up(host, "--bpf", compiled),
        lambda: start_up(host, "--bpf", source),
        rounds=3 * ROUNDS,
    )
    yield Row("Start-up added by --bpf FILE.o", "ms", with_object["ms"] - plain["ms"], at_most=20)
    yield Row("Start-up added by --bpf FILE.c", "ms", with_source["ms"] - plain["ms"])
