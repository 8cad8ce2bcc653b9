"""Python frames at 999 Hz, against py-spy with native frames."""

import shutil
import threading
from functools import partial
from typing import Iterator

from harness import WORKLOADS, Host, Stacks

from .lib import Row, alternate, measure

RATE = 999
PARTS = ("fixed_half", "fixed_third", "fixed_fifth")


def profile(host: Host, *profiler: object) -> dict[str, float]:
    """Runs the workload, with a profiler that takes a PID last and writes out.folded, or none."""
    target = host.start("/usr/bin/python3", "-S", WORKLOADS / "languages/chains.py", "fixed", 2)
    target.wait_for("ready")
    # py-spy ends only when its target has been reaped.
    reaper = threading.Thread(target=target.wait)
    reaper.start()
    figures = {}
    if profiler:
        figures["cpu"] = measure(host, *profiler, target.pid).cpu_seconds
        stacks = Stacks.parse(host.read("out.folded")).having("fixed_* (*")
        figures.update({part: 100 * stacks.share(f"{part} (*") for part in PARTS})
    reaper.join()
    return {**figures, "seconds": float(target.wait_for(r"took (\S+)")[1])}


def rows(host: Host) -> Iterator[Row]:
    output = ("-o", "out.folded", "-p")
    profilers: list[tuple[object, ...]] = [(), (host.binary, "-F", RATE, *output)]
    if spy := shutil.which("py-spy"):
        profilers.append((spy, "record", "--native", "-r", RATE, "-f", "raw", *output))
    alone, *runs = alternate(*(partial(profile, host, *words) for words in profilers))
    slowdowns = [100 * (run["seconds"] / alone["seconds"] - 1) for run in runs]
    for name, unit, (ours, *theirs) in (
        ("Python: slowdown of the target", "%", slowdowns),
        ("Python: the profiler's CPU time", "s", [run["cpu"] for run in runs]),
    ):
        if spy:
            yield Row(name, unit, ours, "py-spy --native", theirs[0], at_most=0.5)
        else:
            yield Row(name, unit, ours, "py-spy is not on PATH (see conda-forge or PyPI)")
    if spy:
        gap = max(abs(runs[0][part] - runs[1][part]) for part in PARTS)
        yield Row("Python: largest difference from py-spy's shares", "points", gap, at_most=3)
