"""Memory follows the live code mappings, and any number of them is unwound in the kernel."""

import re
import signal

import pytest
from code_parts import build_part
from steering import CONTROL, GETPPID, make_control_fifos, wait_for_drain

WARM_UP_COUNT = 500


def resume_after_warm_up(machine, recording):
    """Continues the stopped workload once hybtrace has read its samples."""
    pid = int(recording.process.wait_for(r"^workload (\d+)$")[1])
    machine.wait_until(lambda: ") T " in machine.read(f"/proc/{pid}/stat"), "it stops", timeout=60)
    wait_for_drain(machine)
    machine.signal(pid, signal.SIGCONT)


def record_mappings(machine, mode, live_count, call_count):
    """Returns the profile of code_mappings.c, and hybtrace's own peak memory in MB."""
    command = (machine.build("code_mappings.c"), mode, *build_part(machine, "a"))
    script = '"$@" & echo workload $!; wait $! && cat /proc/$PPID/status'
    options = (*GETPPID, *CONTROL, "--filter", 'comm="code_mappings"')
    recording = machine.start_record(
        *options, "--", "sh", "-c", script, "sh", *command, live_count, call_count
    )
    if mode in ("static", "data") and call_count > WARM_UP_COUNT:
        resume_after_warm_up(machine, recording)
    profile = recording.wait()
    assert re.search(r"^Name:\s*hybtrace$", profile.stdout, re.MULTILINE)
    assert profile.counts["lost"] == 0
    return profile, int(re.search(r"VmHWM:\s*(\d+)", profile.stdout)[1]) / 1024


@pytest.fixture(autouse=True)
def create_control_fifos(machine):
    make_control_fifos(machine)


def assert_unwound_in_kernel(profile, call_count):
    assert profile.stacks.having("_start", "main", "part_a", "getppid").total == call_count
    # The warm-up can miss the few mappings in the first and the last region.
    assert profile.stats["unwound_in_user"] < 2 * WARM_UP_COUNT


@pytest.mark.machines("host", "6.1", "6.12")
def test_6000_mappings_are_unwound_in_the_kernel(machine):
    """The data mappings end no generation."""
    profile, _ = record_mappings(machine, "data", 6000, 6000)
    assert_unwound_in_kernel(profile, 6000)


@pytest.mark.slow
def test_60000_mappings_take_under_1_kb_each(machine):
    """Each call is a distinct stack with memory of its own, so only a tenth of them are called."""
    _, base_mb = record_mappings(machine, "static", 1, 1)
    profile, peak_mb = record_mappings(machine, "static", 60_000, 6000)
    assert_unwound_in_kernel(profile, 6000)
    assert peak_mb - base_mb < 60


@pytest.mark.parametrize("mode, frame", [("idle", "main"), ("moving", "[anon]*")])
@pytest.mark.slow
def test_a_generation_does_not_copy_the_mappings(machine, mode, frame):
    """Each call has a generation of its own. Copies of 2,000 mappings would take 240 MB."""
    _, base_mb = record_mappings(machine, mode, 1, 1)
    profile, peak_mb = record_mappings(machine, mode, 2000, 3000)
    assert profile.stacks.having(frame, "getppid").total == 3000
    assert peak_mb - base_mb < 20
