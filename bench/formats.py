"""Each reader and writer, report and diff, at two sizes and beside the tools that people use."""

from functools import partial
from typing import Iterator, Sequence

from harness import Host, need

from .lib import Row, alternate, time_and_memory
from .lib.measure import ROUNDS
from .lib.stacks import write_stacks
from .lib.tracers import flamegraph_pl

STACKS = 200_000


def write_inputs(host: Host, count: int) -> None:
    """COUNT.folded, COUNT.pb.gz and COUNT.perf hold the same stacks."""
    folded = write_stacks(host, count)
    host.hybtrace("report", folded, "-o", f"{count}.pb.gz")
    samples = []
    for line in host.read(folded).splitlines():
        comm, *frames = line.rpartition(" ")[0].split(";")
        samples.append(f"{comm} 1 1.000000: 1000 cpu-clock:\n")
        samples += [f"\t401000 {frame}+0x10 (/usr/bin/app)\n" for frame in reversed(frames)]
        samples.append("\n")
    host.write(f"{count}.perf", "".join(samples))


def job_rows(
    host: Host,
    name: str,
    words: str,
    peer: str = "",
    theirs: Sequence[object] = (),
    **target: float,
) -> Iterator[Row]:
    """In `words`, {0} is the number of stacks."""
    commands = [(host.binary, *words.format(count).split()) for count in (STACKS, STACKS // 10)]
    ours, tenth, *others = alternate(
        *(partial(time_and_memory, host, *argv) for argv in (*commands, theirs) if argv),
        rounds=min(ROUNDS, 3),
    )
    for unit, what in (("ms", "time"), ("MB", "peak RSS")):
        for other in others:
            bound = target if unit == "ms" else {}
            yield Row(f"{name}, {what}", unit, ours[unit], peer, other[unit], **bound)
        yield Row(f"{name}, {what}", unit, ours[unit], "a tenth of the input", tenth[unit], 12)


def rows(host: Host) -> Iterator[Row]:
    for count in (STACKS, STACKS // 10):
        write_inputs(host, count)
    job = partial(job_rows, host)
    svg = (*flamegraph_pl(), f"{STACKS}.folded")
    pprof, saved = (need("go"), "tool", "pprof", "-symbolize=none"), f"{STACKS}.pb.gz"
    yield from job(
        "Folded to SVG", "report {0}.folded --format svg", "flamegraph.pl", svg, at_most=0.1
    )
    for name in ("html", "pprof", "speedscope"):
        yield from job(f"Folded to {name}", f"report {{0}}.folded --format {name}")
    yield from job("perf script to folded", "report {0}.perf --format folded")
    yield from job("pprof to summary", "report {0}.pb.gz", "go tool pprof", (*pprof, "-top", saved))
    yield from job(
        "pprof to pprof",
        "report {0}.pb.gz --format pprof",
        "go tool pprof",
        (*pprof, "-proto", saved),
    )
    base = (*pprof, "-top", "-diff_base", saved, saved)
    yield from job("diff of two pprofs", "diff {0}.pb.gz {0}.pb.gz", "go tool pprof", base)
