"""What a tracer adds to each hit of an event, as a workload that times itself sees it."""

from typing import Callable, Sequence

from harness import Host

from .measure import Figures, alternate, stop_tracer
from .tracers import READY, Tracer

GETPPID = "syscalls:sys_enter_getppid"  # what storm.c hits
RUNS = 6


def measure_costs(host: Host, workload: Sequence[object], *tracers: Tracer) -> list[float]:
    """
    The last number that the workload prints under no tracer, then under each. Noise is larger than
    some of the differences, and only ever adds, so each is the least of many runs.
    """

    def alone() -> Figures:
        return {"ns": min(float(host.run(*workload).stdout.split()[-1]) for _ in range(RUNS))}

    def under(tracer: Tracer) -> Callable[[], Figures]:
        def run() -> Figures:
            process = host.start(*tracer)
            process.wait_for(READY)
            figures = alone()
            stop_tracer(process.pid)
            process.wait(None)
            return figures

        return run

    return [figures["ns"] for figures in alternate(alone, *map(under, tracers), choose=min)]


def added_costs(host: Host, workload: Sequence[object], *tracers: Tracer) -> list[float]:
    """What each tracer adds to the workload's last number."""
    untraced, *costs = measure_costs(host, workload, *tracers)
    return [cost - untraced for cost in costs]
