"""What off-cpu adds to a context switch, on a pipe ping-pong."""

from typing import Iterator

from harness import Host, need

from .lib import Row
from .lib.hits import added_costs
from .lib.tracers import bpftrace, empty_program, hybtrace

# The script of bpftrace's own offcputime needs a kprobe; this one does the same on the tracepoint.
SCRIPT = """tracepoint:sched:sched_switch {
    if (comm == "waits") { @since[tid] = nsecs; @kernel[tid] = kstack; @user[tid] = ustack; }
    $next = (uint32)args->next_pid;
    if (@since[$next]) {
        @[@kernel[$next], @user[$next]] = sum(nsecs - @since[$next]);
        delete(@since[$next]);
    }
}"""


def rows(host: Host) -> Iterator[Row]:
    workload = (host.build("waits.c", "-fno-omit-frame-pointer"), "pingpong", 15_000)
    waits = ("-e", "off-cpu", "--filter", "comm=waits")
    ours, user_only, with_state, outside, empty, theirs, libbpf = added_costs(
        host,
        workload,
        hybtrace(host, *waits),
        hybtrace(host, *waits, "--stacks", "user"),
        hybtrace(host, *waits, "--by", "state,waker"),
        hybtrace(host, "-e", "off-cpu", "--filter", "comm=another"),
        empty_program(host, "sched_switch"),
        bpftrace(SCRIPT),
        ("sh", "-c", '(sleep 1; echo Attached) & exec "$0"', need("offcputime")),
    )
    yield Row("Added to a switch by off-cpu", "ns", ours, "bpftrace", theirs, at_most=0.5)
    yield Row("Added to a switch by off-cpu", "ns", ours, "offcputime", libbpf)
    yield Row("Added to a switch, --stacks user", "ns", user_only, "bpftrace", theirs)
    yield Row("Added to a switch, --by state,waker", "ns", with_state, "bpftrace", theirs)
    yield Row("Added to a switch outside the filter", "ns", outside, at_most=100)
    yield Row("Added to a switch by an empty BPF program", "ns", empty)
