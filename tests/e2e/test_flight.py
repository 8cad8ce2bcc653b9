"""The flight recorder."""

import signal

import pytest
from steering import (
    CONTROL,
    GETPPID,
    Obedient,
    by_caller,
    make_control_fifos,
    numbered_output,
    snapshots,
    tell,
)

TRIGGER = ("--trigger", "syscalls:sys_enter_getpgid if args.pid=42")


@pytest.mark.slow
def test_only_the_last_stretch_is_kept(machine):
    workload = Obedient(machine)
    recording = machine.start_record(*GETPPID, "-p", workload.process.pid, "--flight", "1s")
    workload.do("a 100", "s 1100", "b 7", "t 0")
    profile = recording.stop()
    assert by_caller(profile.stacks) == {"phase_b": 7}
    assert profile.counts["filtered"] >= 100


@pytest.mark.machines("host", "6.1")
@pytest.mark.slow
def test_a_trigger_writes_what_led_up_to_it(machine):
    """The child is long gone by then: housekeeping has had its turns."""
    workload = Obedient(machine)
    pid = workload.process.pid
    family = ("--filter", f"pid={pid} || ppid={pid}")
    recording = machine.start_record(
        *GETPPID, *family, "--flight", "1m", *TRIGGER, *numbered_output(machine)
    )
    workload.do("c 30", "s 1600", "a 4", "t 41")
    assert snapshots(machine) == []
    workload.do("t 42")
    machine.wait_until(lambda: snapshots(machine), "the trigger has fired")
    workload.do("b 5", *["t 42"] * 50)
    recording.stop()
    before, after = snapshots(machine)
    assert by_caller(before) == {"in_child": 30, "phase_a": 4}
    assert before.having("_start", "main", "in_child").total == 30
    assert by_caller(after) == {"phase_b": 5}


def test_a_trigger_fires_again_after_the_hold_off(machine):
    workload = Obedient(machine)
    options = ("--flight", "1m", *TRIGGER, "--hold-off", "100ms", *numbered_output(machine))
    recording = machine.start_record(*GETPPID, "-p", workload.process.pid, *options)
    for count in (1, 2, 3):
        workload.do("s 120", f"a {count}", "t 42")
        machine.wait_until(lambda: len(snapshots(machine)) == count, "the trigger has fired")
    recording.stop()
    assert [part.total for part in snapshots(machine)] == [1, 2, 3, 0]


def test_a_pause_loses_samples_but_no_mappings(machine):
    make_control_fifos(machine)
    workload = Obedient(machine)
    library = machine.build("obey.c", "-DLIBRARY", "-shared", "-fPIC", name="library.so")
    stall = machine.build("stall_pause.c", "-shared", "-fPIC", name="stall.so")
    recording = machine.start_record(
        *GETPPID,
        "-p",
        workload.process.pid,
        "--flight",
        "1m",
        *CONTROL,
        env={"LD_PRELOAD": str(stall)},
    )
    recording.process.signal(signal.SIGUSR2)
    recording.process.wait_for("^stalled")
    workload.do(f"l {library}", "a 11")
    machine.write("go", "")
    tell(machine, "ping")
    workload.do("p 22")
    profile = recording.stop()
    assert profile.stacks.having("_start", "main", "in_library", "getppid").total == 22
    assert profile.stacks.having("[lost]").total == profile.counts["lost"] == 11
    assert profile.stacks.total == 33


@pytest.mark.parametrize("intervals", [(), ("--interval", "300ms")])
@pytest.mark.slow
def test_no_record_is_torn_by_wrapping_or_by_pausing(machine, intervals):
    """A torn record would have an unknown stack, or a weight other than 1."""
    regions = machine.build("regions.c")
    options = ("--flight", "1m", *intervals, "--by", "none")
    profile = machine.record(*GETPPID, *options, "--", regions, 2, 600_000)
    assert profile.counts["seen"] >= 4_800_000
    if not intervals:
        assert "the flight recorder held only the last" in profile.stderr
        assert profile.counts["filtered"] > 10 * profile.counts["recorded"] > 1_000_000
    assert profile.stacks.total == profile.counts["recorded"] + profile.counts["lost"]
    kept = profile.stacks.without("[lost]")
    assert kept.having("work", "*side", "getppid").total == profile.counts["recorded"]
    assert abs(kept.share("inside") - 0.5) < 0.001
