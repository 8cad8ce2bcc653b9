"""The cost of counting stacks at every hit of an event. Both sides get frame pointers."""

from typing import Iterator

from harness import Host

from .lib import Row
from .lib.hits import GETPPID, added_costs
from .lib.tracers import bpftrace, hybtrace, perf_record

WATCHED = "0x70000000"


def rows(host: Host) -> Iterator[Row]:
    storm = (host.build("storm.c", "-fno-omit-frame-pointer"), 80_000)
    hits = host.build("hits.c", "-fno-omit-frame-pointer")
    calls, faults = (hits, "calls", 6_000), (hits, "refaults", 30_000)
    probes = (f"uprobe:{hits}:probed", f"uretprobe:{hits}:probed")
    cases = (
        ("getppid", storm, GETPPID, f"tracepoint:{GETPPID}", "user", 0.5),
        ("getppid", storm, GETPPID, f"tracepoint:{GETPPID}", "both", None),
        ("page fault", faults, "faults", "software:faults:1", "user", None),
        *((probe.split(":")[0], calls, probe, probe, "user", None) for probe in probes),
    )
    for name, workload, event, their_event, stacks, target in cases:
        key = "ustack" if stacks == "user" else "ustack, kstack"
        ours, theirs = added_costs(
            host,
            workload,
            hybtrace(host, "-a", "-e", event, "--stacks", stacks),
            bpftrace(f"{their_event} {{ @[{key}] = count(); }}"),
        )
        yield Row(f"Added to a {name}, --stacks {stacks}", "ns", ours, "bpftrace", theirs, target)

    # bpftrace has these only for a process that it starts or is given, or not at all.
    for name, workload, event in (
        ("breakpoint", (hits, "stores", 6_000), f"mem:{WATCHED}/8:w"),
        ("page fault that leads a group", faults, "{faults/period=1/,task-clock}:S"),
    ):
        ours, theirs = added_costs(
            host,
            workload,
            hybtrace(host, "-a", "-e", event),
            perf_record("-a", "-g", "-c", 1, "-e", event),
        )
        yield Row(f"Added to a {name}", "ns", ours, "perf -g", theirs)
    (usdt,) = added_costs(host, calls, hybtrace(host, "-a", "-e", f"usdt:{hits}:hits:call"))
    yield Row("Added to a USDT probe", "ns", usdt)
