"""--interval, --control and the gates."""

import re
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


@pytest.mark.machines("host", "6.1")
@pytest.mark.slow
def test_intervals_add_up_exactly(machine):
    hits = 10_000_000 if machine.name == "host" else 400_000
    threads = 2 * int(machine.run("nproc").stdout)
    rounds = hits // 4 // threads
    regions = machine.build("regions.c")
    profile = machine.record(
        *GETPPID, "--interval", "20ms", *numbered_output(machine), "--", regions, threads, rounds
    )
    parts = snapshots(machine)
    assert sum(1 for part in parts if part) >= 5
    assert sum(part.total for part in parts) == profile.stacks.total == 4 * threads * rounds
    assert by_caller(profile.stacks) == dict.fromkeys(("inside", "outside"), 2 * threads * rounds)
    assert profile.counts["lost"] == 0


@pytest.mark.slow
def test_events_are_cut_at_one_instant(machine):
    """One thread enters and leaves by turns, so at any instant the counts differ by at most one."""
    events = ("-e", "syscalls:sys_enter_getppid,syscalls:sys_exit_getppid", "--stacks", "none")
    storm = machine.build("storm.c")
    machine.record(*events, "--interval", "10ms", *numbered_output(machine), "--", storm, 600_000)
    parts = snapshots(machine)
    assert len(parts) >= 10
    ahead = 0
    for part in parts:
        ahead += part.having("*_enter_*").total - part.having("*_exit_*").total
        assert ahead in (0, 1)


@pytest.mark.slow
def test_a_stalled_reader_delays_no_sampling(machine):
    machine.run("mkdir", "parts")
    machine.run("mkfifo", "parts/0.folded")
    workload = Obedient(machine)
    recording = machine.start_record(
        *GETPPID, "-p", workload.process.pid, "--interval", "10ms", "-o", "parts/%n.folded"
    )
    workload.do("s 50", "a 300000", "b 1000")
    machine.run("cat", "parts/0.folded")
    profile = recording.stop()
    assert by_caller(profile.stacks) == {"phase_a": 300_000, "phase_b": 1000}


@pytest.mark.machines("host", "6.1")
def test_an_answer_means_that_the_command_has_taken_effect(machine):
    make_control_fifos(machine)
    workload = Obedient(machine)
    recording = machine.start_record(
        *GETPPID, "-p", workload.process.pid, "--paused", *CONTROL, *numbered_output(machine)
    )
    workload.do("b 1")
    tell(machine, "enable")
    workload.do("a 10")
    tell(machine, "ping")
    tell(machine, "snapshot")
    assert [by_caller(part) for part in snapshots(machine)] == [{"phase_a": 10}]
    workload.do("a 200")
    tell(machine, "disable")
    workload.do("b 1")
    tell(machine, "enable")
    workload.do("a 3000")
    tell(machine, "stop")
    assert by_caller(snapshots(machine)[1]) == {"phase_a": 3200}
    assert by_caller(recording.wait().stacks) == {"phase_a": 3210}


def test_control_through_descriptors(machine):
    make_control_fifos(machine)
    workload = Obedient(machine)
    shell = ("sh", "-c", 'exec "$@" 8<>control 9<>answers', "sh")
    recording = machine.start_record(
        *GETPPID, "-p", workload.process.pid, "--paused", "--control", "fd:8,9", under=shell
    )
    machine.shell("echo nonsense >control")
    tell(machine, "enable")
    workload.do("a 7")
    profile = recording.stop()
    assert by_caller(profile.stacks) == {"phase_a": 7}
    assert "unknown control command 'nonsense'" in profile.stderr


def test_sigusr2_takes_a_snapshot(machine):
    workload = Obedient(machine)
    recording = machine.start_record(
        *GETPPID, "-p", workload.process.pid, *numbered_output(machine)
    )
    workload.do("a 5")
    recording.process.signal(signal.SIGUSR2)
    machine.wait_until(lambda: snapshots(machine), "the snapshot is written")
    workload.do("b 6")
    recording.stop()
    assert [by_caller(part) for part in snapshots(machine)] == [{"phase_a": 5}, {"phase_b": 6}]


@pytest.mark.machines("host", "6.1")
@pytest.mark.parametrize("gate", ["prctl", "probes"])
@pytest.mark.slow
def test_gates_keep_only_each_threads_own_regions(machine, gate):
    """The outer call of inside() counts only if the inner one's end leaves the gate open."""
    regions = machine.build("regions.c")
    options = {
        "prctl": ("--gate", "prctl"),
        "probes": (f"--gate-on=uprobe:{regions}:inside", f"--gate-off=uretprobe:{regions}:inside"),
    }
    rounds = 5000 if machine.name == "host" else 100
    profile = machine.record(*GETPPID, *options[gate], "--", regions, 4, rounds)
    assert by_caller(profile.stacks) == {"inside": 2 * 4 * rounds}
    assert profile.stats["truncated"] == 0


def test_a_gate_can_be_a_recorded_event(machine):
    regions = machine.build("regions.c")
    events = ("-e", "syscalls:sys_enter_prctl")
    profile = machine.record(*GETPPID, *events, "--gate", "prctl", "--", regions, 1, 10)
    assert profile.stacks.having("getppid").total == 20
    assert profile.stacks.having("*prctl").total >= 20


@pytest.mark.parametrize(
    "options, status, message",
    [
        ("--paused", 2, "add --control"),
        ("--control fifo:absent", 1, "absent.*mkfifo"),
        ("--control fifo:/dev/null", 1, "not a FIFO"),
        ("--control fd:99", 2, "not an open descriptor"),
        ("--control socket", 2, "fifo:CTL"),
        ("--interval soon", 2, "--interval.*not a duration"),
        ("--interval 1us", 2, "at least 1ms"),
        ("--gate-on sched:sched_switch", 2, "both --gate-on and --gate-off"),
        ("--gate always", 2, "use prctl"),
        ("--trigger sched:sched_switch", 2, "add --flight"),
    ],
)
def test_wrong_options_are_refused_before_tracing(machine, options, status, message):
    result = machine.hybtrace(*options.split(), "--", "true", status=status)
    assert re.fullmatch(f"hybtrace: .*{message}.*\n", result.stderr)
