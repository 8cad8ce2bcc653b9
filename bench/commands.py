"""stat, list, check and top, beside perf's."""

import os
import pty
import time
from functools import partial
from typing import Iterator

from harness import Host, need

from .lib import Figures, Row, alternate, cpu_seconds, time_and_memory
from .lib.hits import GETPPID, added_costs
from .lib.tracers import WITH_TRACEFS

TOP_SECONDS = 5


def live_view_cost(host: Host, *argv: object) -> Figures:
    """Its share of a CPU once it has settled, at a terminal whose output is thrown away."""
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    script = 'stty rows 40 cols 120 <"$0"; exec "$@" <"$0" >"$0"'
    view = host.start("sh", "-c", script, os.ttyname(terminal), *argv, env={"TERM": "xterm"})
    readings = []
    for _ in range(2 + TOP_SECONDS):
        time.sleep(1)
        assert not view.ends_within(0), view.stderr
        readings.append(cpu_seconds(view.pid))
        try:
            os.read(screen, 1 << 20)
        except BlockingIOError:
            pass
    view.kill()
    os.close(screen)
    os.close(terminal)
    return {"%": 100 * (readings[-1] - readings[1]) / TOP_SECONDS}


def rows(host: Host) -> Iterator[Row]:
    perf, cost = (*WITH_TRACEFS, need("perf")), partial(time_and_memory, host)
    ours = (*WITH_TRACEFS, host.binary)
    for words in (("stat", "--", "true"), ("list",)):
        us, them = alternate(partial(cost, *ours, *words), partial(cost, *perf, *words))
        yield Row(" ".join(words), "ms", us["ms"], "perf", them["ms"])
    yield Row("check", "ms", alternate(partial(cost, host.binary, "check"))[0]["ms"])

    plain, filtered, theirs = added_costs(
        host,
        (host.build("storm.c"), 80_000),
        (host.binary, "stat", "-e", GETPPID, "-a"),
        (host.binary, "stat", "-e", GETPPID, "--filter", "comm=storm"),
        (*perf, "stat", "-D", 1, "-e", GETPPID, "-a"),
    )
    yield Row("Added to a getppid by stat", "ns", plain, "perf stat", theirs)
    yield Row("Added to a getppid by stat --filter", "ns", filtered, "perf stat", theirs)

    target = host.start(host.build("split.c", "-fno-omit-frame-pointer"), 1_000_000)
    sampling = ("-e", "cpu-clock", "-F", 999, "-p", target.pid)
    us, them = alternate(
        partial(live_view_cost, host, host.binary, "top", *sampling),
        partial(live_view_cost, host, *perf, "top", "-g", "-d", 1, *sampling),
        rounds=1,
    )
    yield Row("CPU of top", "%", us["%"], "perf top -g", them["%"])
