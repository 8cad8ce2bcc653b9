"""Time, memory and BPF run time of other processes."""

import contextlib
import ctypes
import os
import platform
import re
import resource
import select
import signal
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, Iterator, Mapping

from harness import Host, need

ROUNDS = int(os.environ.get("ROUNDS", 5))
Figures = Mapping[str, float]


def alternate(
    *contenders: Callable[[], Figures],
    rounds: int = ROUNDS,
    choose: Callable[[Iterable[float]], float] = statistics.median,
) -> list[Figures]:
    """Runs each in turn, round after round, so that all meet the same noise."""
    results = [[contender() for contender in contenders] for _ in range(rounds)]
    return [{key: choose(run[key] for run in runs) for key in runs[0]} for runs in zip(*results)]


def stop_tracer(pid: int) -> None:
    """Sends SIGINT. bpftrace overlooks one that comes between two polls, so it may get more."""
    may_overlook = Path(f"/proc/{pid}/comm").read_text() == "bpftrace\n"
    with os.fdopen(os.pidfd_open(pid)) as process:
        for _ in range(5):
            os.kill(pid, signal.SIGINT)
            if not may_overlook or select.select([process], [], [], 10)[0]:
                return


@dataclass
class Usage:
    """Of a command and the children that it waited for."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    stdout: str


class Measured:
    """A command that has been started, whose usage is known once it ends."""

    def __init__(self, host: Host, *argv: object) -> None:
        self._peak = Path(tempfile.mkdtemp(dir=host.directory.parent), "peak")
        # A child of ours would start from our own peak memory; one of time(1) starts from little.
        timed = (need("time"), "-q", "-f", "%M", "-o", self._peak, *argv)
        self._start = time.monotonic()
        self._timer = host.start(*timed)
        self.wait_for = self._timer.wait_for

    @property
    def pid(self) -> int:
        return int(Path(f"/proc/{self._timer.pid}/task/{self._timer.pid}/children").read_text())

    def finish(self, interrupt: bool = False) -> Usage:
        if interrupt:
            stop_tracer(self.pid)
        os.waitid(os.P_PID, self._timer.pid, os.WEXITED | os.WNOWAIT)
        seconds, before = time.monotonic() - self._start, cpu_seconds_of_children()
        result = self._timer.wait(None)
        allowed = (0, 128 + signal.SIGINT if interrupt else 0)
        assert result.status in allowed, f"{self._timer.argv}:\n{result.stderr}"
        megabytes = int(self._peak.read_text()) * 1024 / 1e6
        return Usage(seconds, cpu_seconds_of_children() - before, megabytes, result.stdout)


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(host: Host, *argv: object) -> Usage:
    """Runs a command, which must succeed."""
    return Measured(host, *argv).finish()


def time_and_memory(host: Host, *argv: object) -> Figures:
    usage = measure(host, *argv)
    return {"ms": usage.seconds * 1e3, "MB": usage.peak_megabytes}


def cpu_seconds(pid: int) -> float:
    """The CPU time that a running process has used so far, in all its threads."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


@contextlib.contextmanager
def bpf_statistics() -> Iterator[None]:
    """Has the kernel time BPF programs. Unlike the sysctl, this cannot outlive us."""
    sys_bpf, bpf_enable_stats = {"x86_64": 321, "aarch64": 280}[platform.machine()], 32
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(sys_bpf, bpf_enable_stats, ctypes.byref(ctypes.c_uint32(0)), 4)
    assert fd >= 0, f"BPF_ENABLE_STATS: {os.strerror(ctypes.get_errno())}"
    try:
        yield
    finally:
        os.close(fd)


def sum_over_bpf_objects(pid: int, kind: str, field: str) -> int:
    """Adds up a field of /proc/PID/fdinfo over the maps or programs that a process holds."""
    values = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            fields = dict(re.findall(r"(\w+):\s*(\d+)", path.read_text()))
            if f"{kind}_id" in fields and field in fields:
                values[fields[f"{kind}_id"]] = int(fields[field])
    return sum(values.values())


def bpf_nanoseconds(pid: int) -> int:
    """The run time of a running process's programs. Needs bpf_statistics()."""
    return sum_over_bpf_objects(pid, "prog", "run_time_ns")


def map_megabytes(pid: int) -> float:
    return sum_over_bpf_objects(pid, "map", "memlock") / 1e6
