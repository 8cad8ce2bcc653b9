"""--control: perf's commands for single events, and the opening of its FIFOs."""

import pytest
from steering import CONTROL, GETPPID, Obedient, by_caller, make_control_fifos, tell

GETPPID_EVENT, GETPGID_EVENT = GETPPID[1], "syscalls:sys_enter_getpgid"


def start_controlled_recording(machine, *options):
    make_control_fifos(machine)
    workload = Obedient(machine)
    return workload, machine.start_record("-p", workload.process.pid, *CONTROL, *options)


@pytest.mark.machines("host", "6.1")
def test_enable_and_disable_switch_the_named_event(machine):
    workload, recording = start_controlled_recording(
        machine, *GETPPID, "-e", GETPGID_EVENT, "--paused"
    )
    steps = [
        (f"enable {GETPPID_EVENT}", 1),
        (f"enable {GETPGID_EVENT}", 2),
        (f"disable {GETPPID_EVENT}", 4),
        ("disable", 8),
        (f"disable {GETPGID_EVENT}", 16),
        ("enable", 32),
    ]
    for command, count in steps:
        tell(machine, command)
        workload.do(f"a {count}", *["t 0"] * count)
    stacks = recording.stop().stacks
    assert stacks.having(GETPPID_EVENT).total == 1 + 2 + 32
    assert stacks.having(GETPGID_EVENT).total == 2 + 4 + 32


@pytest.mark.machines("host", "6.1")
def test_off_cpu_is_switched_for_a_thread_that_stays_asleep(machine):
    make_control_fifos(machine)
    target = machine.start("sleep", 600)
    options = ("-p", target.pid, "-e", "off-cpu", *CONTROL, "-o", "%n.folded")
    recording = machine.start_record(*options)
    for command in ("disable off-cpu", "snapshot", "snapshot", "enable off-cpu", "snapshot"):
        tell(machine, command)
    recording.stop()
    assert [bool(machine.read(f"{n}.folded")) for n in range(3)] == [True, False, True]


def test_the_other_commands_of_perf_are_acknowledged(machine):
    workload, recording = start_controlled_recording(machine, *GETPPID)
    for command in ("evlist", "evlist -v", "evlist -g", "evlist -F", "disable absent"):
        tell(machine, command)
    workload.do("a 3")
    profile = recording.stop()
    assert profile.stderr.splitlines().count(GETPPID_EVENT) == 4
    assert "no event 'absent'" in profile.stderr
    assert by_caller(profile.stacks) == {"phase_a": 3}


def test_a_fifo_that_is_replaced_while_it_is_opened_does_not_redirect_answers(machine):
    make_control_fifos(machine)
    machine.write("other_file", "unchanged")
    (machine.directory / "replacement").symlink_to("other_file")
    library = machine.build("swap_after_stat.c", "-shared", "-fPIC")
    target = machine.start("sleep", 600)
    recording = machine.start_record("-p", target.pid, *CONTROL, env={"LD_PRELOAD": str(library)})
    assert (machine.directory / "answers").is_symlink()
    machine.shell("echo stop >control")
    recording.wait()
    assert machine.read("other_file") == "unchanged"
