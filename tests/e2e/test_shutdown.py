"""Stalled and failing outputs: signals still end the run, and the command is left alone."""

import contextlib
import os
import re
import signal

import pytest
from harness import Stacks
from pseudo_terminal import PseudoTerminal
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

SIGNAL_TIMEOUT = 2  # seconds


@contextlib.contextmanager
def open_unread_fifo(machine, name):
    """Yields a function that fills the FIFO, whose reader never reads."""
    os.mkfifo(machine.directory / name)
    descriptor = os.open(machine.directory / name, os.O_RDWR | os.O_NONBLOCK)

    def fill():
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(descriptor, bytes(4096))

    try:
        yield fill
    finally:
        os.close(descriptor)


def redirect(redirection):
    return ("sh", "-c", f'exec "$@" {redirection}', "sh")


def interrupt_recording(recording, number, status):
    recording.process.signal(number)
    assert recording.process.ends_within(SIGNAL_TIMEOUT)
    return recording.wait(status)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("output", ["0.folded", "%n.folded"])
@pytest.mark.slow
def test_one_signal_ends_a_run_whose_fifo_has_no_reader(machine, number, output):
    machine.run("mkfifo", "0.folded")
    workload = Obedient(machine)
    recording = machine.start_record(*GETPPID, "-p", workload.process.pid, "-I", 0.1, "-o", output)
    workload.do("a 5")
    if "%n" in output:
        recording.process.wait_for("^Waiting for a reader of 0.folded")
    profile = interrupt_recording(recording, number, status=1)
    assert by_caller(profile.stacks) == {"phase_a": 5}
    assert "cannot write 0.folded" in profile.stderr


@pytest.mark.slow
def test_a_signal_ends_the_wait_for_a_full_pipe_after_the_run(machine):
    with open_unread_fifo(machine, "pipe") as fill:
        fill()
        command = ("--", machine.build("storm.c"), 4)
        recording = machine.start_record(*GETPPID, "-o", "-", *command, under=redirect(">pipe"))
        recording.process.wait_for("^Waiting for a reader of standard output")
        assert interrupt_recording(recording, signal.SIGINT, status=1).stacks.total == 5


@pytest.mark.slow
def test_report_waits_silently_for_a_pager(machine):
    machine.write("in", "".join(f"main;function_{i} 1\n" for i in range(10_000)))
    result = machine.shell('"$0" report in --format folded | { sleep 1.5; wc -l; }')
    assert (result.stdout, result.stderr) == ("10000\n", "")


@pytest.mark.parametrize("subcommand", ["record -o out.folded", "stat"])
@pytest.mark.slow
def test_one_signal_ends_a_run_whose_stderr_is_full(machine, subcommand):
    machine.need_root()
    command = ("sh", "-c", "touch started; exec sleep 600")
    with open_unread_fifo(machine, "pipe") as fill:
        tracer = machine.start(
            *redirect("2>pipe"), machine.binary, *subcommand.split(), "--", *command
        )
        machine.wait_until((machine.directory / "started").exists, "the command runs")
        fill()
        tracer.signal(signal.SIGTERM)
        assert tracer.ends_within(SIGNAL_TIMEOUT)
    tracer.wait(128 + signal.SIGTERM)
    assert subcommand == "stat" or (machine.directory / "out.folded").exists()


@pytest.mark.slow
def test_one_signal_ends_top_on_a_stalled_terminal(machine):
    target = machine.start(machine.build("lifetime.c"), "work", 600_000)
    with PseudoTerminal(machine) as terminal:
        tracer = terminal.start(
            machine.binary, "top", "-I", "50ms", "-p", target.pid, "-o", "out.folded"
        )
        terminal.wait_for("main")
        terminal.suspend_output()
        tracer.send_signal(signal.SIGTERM)
        assert tracer.wait(SIGNAL_TIMEOUT) == 0
        assert terminal.is_echoing()
    assert Stacks.parse(machine.read("out.folded")).having("main", "work")


def start_blocked_recording(machine, *arguments):
    """Its worker blocks on the first snapshot until the test reads parts/0.folded."""
    options = numbered_output(machine)
    machine.run("mkfifo", "parts/0.folded")
    # Any BPF program that loads on the host has all stacks defined again, until a rotation.
    rotation = {"HYBTRACE_ROTATION_MS": "100"}
    return machine.start_record(*GETPPID, "-I", "2ms", *options, *arguments, env=rotation)


def unblock_recording(machine):
    machine.shell("cat parts/0.folded >first; mv first parts/0.folded")


@pytest.mark.slow
def test_memory_stays_flat_and_samples_are_kept_while_the_output_is_blocked(machine):
    def get_memory_megabytes():
        status = machine.read(f"/proc/{recording.process.pid}/status")
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024

    def run_rounds(numbers):
        for number in numbers:
            target.signal(signal.SIGUSR1)
            target.wait_for(f"^round {number}$")

    make_control_fifos(machine)
    target = machine.start(machine.build("paths.c"), 3000, "again")
    target.wait_for("^ready")
    recording = start_blocked_recording(machine, "-p", target.pid, *CONTROL)
    run_rounds(range(50))
    recording.process.wait_for("snapshots are merged")
    memory_before = get_memory_megabytes()
    run_rounds(range(50, 200))
    assert get_memory_megabytes() - memory_before < 10
    unblock_recording(machine)
    tell(machine, "snapshot")
    profile = recording.stop()
    assert sum(part.total for part in snapshots(machine)) == 200 * 3000
    assert profile.counts["lost"] == 0 and set(profile.stacks.values()) == {200}


@pytest.mark.slow
def test_new_stacks_past_the_queues_limit_are_counted_as_lost(machine):
    script = 'until [ -e go ]; do sleep 0.02; done; "$0" 400000 1 2000; echo finished'
    recording = start_blocked_recording(
        machine, "--filter", "comm=paths", "--", "sh", "-c", script, machine.build("paths.c")
    )
    recording.process.wait_for("snapshots are merged")
    machine.write("go", "")
    recording.process.wait_for("^finished")
    unblock_recording(machine)
    profile = recording.wait()
    counts, stats = profile.counts, profile.stats
    assert profile.stacks.total == 400_000
    assert profile.stacks.having("[lost]").total == counts["lost"] > 0
    assert stats["unwound_in_kernel"] + stats["unwound_in_user"] == counts["recorded"]
    assert f"{counts['lost']} samples were lost" in profile.stderr


@pytest.mark.parametrize("command_status, expected_status", [(0, 1), (7, 7)])
@pytest.mark.parametrize("fault", ["rm -r parts", "cat /dev/zero >parts/filler"])
def test_an_output_error_does_not_end_the_command(machine, fault, command_status, expected_status):
    mount = "mkdir parts; mount -t tmpfs -o size=1m none parts; " if "zero" in fault else ""
    setup = ("unshare", "--mount", "sh", "-ec", f'{mount}mkdir -p parts; exec "$@"', "sh")
    script = f'until {fault} || [ -e parts/filler ]; do :; done; "$0" work 500; echo finished'
    command = ("sh", "-c", f"{script}; exit {command_status}", machine.build("lifetime.c"))
    options = ("-I", "50ms", "-o", "parts/%n.folded")
    profile = machine.record(*options, "--", *command, under=setup, status=expected_status)
    assert profile.stdout == "finished\n"
    assert re.match(r"hybtrace: cannot write parts/\d+", profile.stderr.splitlines()[-1])
    assert profile.stacks.having("main", "work")


def test_an_output_error_ends_a_run_without_a_command(machine):
    target = machine.start("sleep", 600)
    recording = machine.start_record("-p", target.pid, "-I", "50ms", *numbered_output(machine))
    machine.run("mv", "parts", "moved")
    assert "cannot write parts/" in recording.wait(status=1).stderr


TRAP_SCRIPT = """
    for name in HUP INT TERM; do trap "echo $name >received; exit 3" $name; done
    touch started
    for i in $(seq 200); do sleep 0.05; done
"""


@pytest.mark.parametrize("subcommand", ["record", "stat", "top"])
def test_the_command_gets_sighup_when_the_terminal_closes(machine, subcommand):
    with PseudoTerminal(machine) as terminal:
        options = (subcommand, "-o", "out.txt", "--", "sh", "-c", TRAP_SCRIPT)
        tracer = terminal.start(machine.binary, *options)
        machine.wait_until((machine.directory / "started").exists, "the command runs")
        terminal.hang_up()
        assert tracer.wait(8) == 3
    assert machine.read("received") == "HUP\n"
    assert machine.read("out.txt")


def test_ctrl_c_reaches_a_command_in_another_process_group(machine):
    with PseudoTerminal(machine) as terminal:
        command = ("setsid", "sh", "-c", TRAP_SCRIPT)
        tracer = terminal.start(machine.binary, "-o", "out.txt", "--", *command)
        machine.wait_until((machine.directory / "started").exists, "the command runs")
        terminal.send_keys("\x03")
        assert tracer.wait(8) == 3
    assert machine.read("received") == "INT\n"


@pytest.mark.slow
def test_a_second_signal_abandons_a_stalled_output_file_system(machine):
    """A duplicate of the first signal, as `timeout` sends, must not cost the profile."""
    stall = machine.build("stall_output.c", "-shared", "-fPIC", name="stall_output.so")
    target = machine.start("sleep", 60)
    process = machine.start_record("-p", target.pid, env={"LD_PRELOAD": str(stall)}).process
    process.signal(signal.SIGTERM)
    process.wait_for("^stalled")
    process.signal(signal.SIGTERM)
    process.wait_for("another signal abandons it", timeout=10)
    assert not process.ends_within(0.3)
    process.signal(signal.SIGTERM)
    process.wait(128 + signal.SIGTERM, timeout=SIGNAL_TIMEOUT)
