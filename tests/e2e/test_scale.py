"""Large jobs finish with exact accounting, within the memory that docs/privileges.md states."""

import os
import re
import time

import pytest

from harness import need

EVERY_GETPPID = ("-e", "syscalls:sys_enter_getppid")
MEGABYTE = 1 << 20


def record_within(machine, megabytes, *arguments):
    profile = machine.record(*arguments, under=(need("time"), "-f", "%M", "-o", "peak"))
    peak = int(machine.read("peak")) / 1024
    print(f"peak memory: {peak:.0f} MB")
    assert peak < megabytes
    assert profile.counts["lost"] == 0
    assert profile.stats["truncated"] == 0
    return profile


@pytest.mark.slow
def test_2000_threads(machine):
    command = (machine.build("paths.c"), 20, 2000)
    stacks = record_within(machine, 150, *EVERY_GETPPID, "--by", "tid", "--", *command).stacks
    assert len(stacks.keys_first()) == 2000
    assert stacks.total == stacks.having("take_paths", "getppid").total == 20 * 2000


@pytest.mark.slow
def test_1000_short_processes_a_second(machine):
    command = (machine.build("lifetime.c"), "spawn", 0, 3000, 1000)
    stacks = record_within(machine, 100, *EVERY_GETPPID, "--by", "pid", "--", *command).stacks
    assert stacks.total == stacks.having("_start", "main", "getppid").total == 3000
    assert len(stacks.keys_first()) == 3000


@pytest.mark.slow
def test_a_million_distinct_stacks(machine):
    """A sleep of 5 ms every 1,000 stacks limits the rate, so that the ring outlasts a stall."""
    command = (machine.build("paths.c"), 1_000_000, 1, 5000)
    stacks = record_within(machine, 1000, *EVERY_GETPPID, "--", *command).stacks
    assert len(stacks) == stacks.total == 1_000_000


@pytest.mark.slow
def test_memory_and_descriptors_stay_flat_as_processes_and_programs_come_and_go(machine):
    """What has gone is forgotten within two rotations, here of one second each."""

    def footprint():
        descriptors = []
        for _ in range(10):
            descriptors.append(len(os.listdir(f"/proc/{pid}/fd")))
            time.sleep(0.1)
        memory = re.search(r"RssAnon:\s*(\d+)", machine.read(f"/proc/{pid}/status"))[1]
        return int(memory) * 1024, min(descriptors)

    # The footprint follows the rate of new programs, so the clock sets that, not the machine.
    churn = 'while :; do sleep 0.03 & cp "$0" new; ./new spawn 1 5 1000; rm new; wait; done'
    command = ("sh", "-c", churn, machine.build("lifetime.c"))
    # Without snapshots, the worker's batches grow for the first 40 s of a run.
    recording = machine.start_record(
        "--interval", "1s", "--", *command, env={"HYBTRACE_ROTATION_MS": "1000"}
    )
    pid = recording.process.pid
    time.sleep(3)
    memory, descriptors = footprint()
    time.sleep(6)
    later_memory, later_descriptors = footprint()
    print(
        f"memory: {memory} then {later_memory}; descriptors: {descriptors} then {later_descriptors}"
    )
    assert later_memory < 1.15 * memory + MEGABYTE
    assert later_descriptors < 1.15 * descriptors + 20
    assert recording.stop(status=None).stacks.having("work").share("_start", "main") > 0.99


FRESH_FUNCTIONS = """
import os, sys, time
def call(): os.getppid()
for n in range(int(sys.argv[1])):
    call.__code__ = call.__code__.replace(co_qualname=f"function_{n:0150}")
    call()
    if n % 200 == 0: time.sleep(0.002)
"""


@pytest.mark.slow
def test_memory_stays_flat_as_python_functions_come_and_go(machine):
    def peak(functions):
        output_directory = machine.directory / str(functions)
        output_directory.mkdir()
        # One function in 10,000 is written, to show that Python frames were read throughout.
        output = ("--focus", "function_*0000 (*", "-o", output_directory / "%n.folded")
        options = (*EVERY_GETPPID, "--interval", "100ms", *output)
        command = ("/usr/bin/python3", "-Sc", FRESH_FUNCTIONS, functions)
        machine.run(need("time"), "-f%M", "-o", "peak", machine.binary, *options, "--", *command)
        folded = "".join(path.read_text() for path in output_directory.iterdir())
        numbers = sorted(map(int, re.findall(r";function_(\d+) \(", folded)))
        assert numbers == list(range(0, functions, 10_000))
        return int(machine.read("peak"))

    machine.need_root()
    assert peak(600_000) < 1.4 * peak(200_000)
