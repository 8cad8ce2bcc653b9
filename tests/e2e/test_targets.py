"""Which tasks a run traces, and when it ends: -p, -t and -G with a command, and --children."""

import re
import signal

import pytest

GETPPID = "syscalls:sys_enter_getppid"
# Has "$1" make its 100 calls and waits until it has, then makes 100 calls itself.
DRIVER_SCRIPT = 'kill -USR1 "$1"; until grep -q "^ready 2" "$2"; do sleep 0.02; done; "$0" call'


def start_target(machine, *steps):
    process = machine.start(machine.build("probe_watcher.c"), *steps)
    return process, int(process.wait_for(r"^ready 1, PID (\d+)$")[1])


def make_driver_command(machine, pid):
    program = machine.build("probe_watcher.c", name="driver")
    return ("--", "sh", "-c", DRIVER_SCRIPT, program, pid, f"/proc/{pid}/fd/1")


@pytest.mark.parametrize(
    "target",
    [
        "-p {0}",
        "-t {0}",
        "-p {0} --children",
        "--filter pid={0}",
        "--filter uid=0&&(tid={0}||pid=1)",
        "--filter pid=2-{0}&&comm~probe*",
    ],
)
def test_a_command_beside_a_target_only_sets_the_duration(machine, target):
    process, pid = start_target(machine, "wait", "call", "wait")
    options = ("-e", GETPPID, *target.format(pid).split())
    stacks = machine.record(*options, "--by", "pid", *make_driver_command(machine, pid)).stacks
    assert stacks.having("probed").total == stacks.having(f"pid={pid}").total == 100
    assert not process.ends_within(0)


def test_stat_takes_its_duration_from_the_command_too(machine):
    _, pid = start_target(machine, "wait", "call", "call", "wait")
    options = ("-x,", "-e", GETPPID, "-p", pid)
    result = machine.hybtrace("stat", *options, *make_driver_command(machine, pid))
    assert result.stderr.startswith("200,")


@pytest.mark.machines("6.1")
def test_a_command_beside_a_cgroup_only_sets_the_duration(machine):
    machine.shell("mount -t cgroup2 none /sys/fs/cgroup || true; mkdir -p /sys/fs/cgroup/targets")
    _, pid = start_target(machine, "wait", "call", "call", "wait")
    machine.write("/sys/fs/cgroup/targets/cgroup.procs", str(pid))
    profile = machine.record("-e", GETPPID, "-G", "/targets", *make_driver_command(machine, pid))
    assert profile.stacks.total == 200


@pytest.mark.parametrize("expression", ["pid!=1", "pid=1||comm=probe_watcher", "!(tid=1)"])
def test_a_filter_that_requires_no_task_narrows_the_command(machine, expression):
    command = ("--", machine.build("probe_watcher.c"), "call")
    assert machine.record("-e", GETPPID, "--filter", expression, *command).stacks.total == 100


@pytest.mark.machines("host", "6.1")
@pytest.mark.parametrize(
    "options, expected_count", [([], 100), (["--children"], 400), (["--subprocesses"], 400)]
)
def test_children_are_traced_only_on_request(machine, options, expected_count):
    target, grandchild = start_target(machine, "fork", "fork", "wait", "fork", "call")
    recording = machine.start_record("-e", GETPPID, "-p", target.pid, *options)
    machine.run(machine.build("probe_watcher.c"), "fork", "call")
    machine.signal(grandchild, signal.SIGUSR1)
    stacks = recording.wait().stacks
    assert stacks.total == stacks.having("_start", "run_steps", "probed").total == expected_count


def test_children_of_the_calling_shell_exclude_hybtrace(machine):
    script = '"$0" stat -x, -e sched:sched_process_exit -p $$ --children -- sh -c "/bin/true; :"; :'
    assert machine.shell(script).stderr.startswith("0,")


@pytest.mark.parametrize("options", [["-a"], ["-t", 1], ["--filter", "pid=1"]])
def test_children_requires_a_process(machine, options):
    assert "-p PID" in machine.hybtrace("--children", *options, status=2).stderr


@pytest.mark.slow
def test_a_long_list_of_pids_is_checked_and_watched(machine):
    script = "for i in $(seq 70); do sleep 600 & echo $!; done; echo started; wait"
    shell = machine.start("sh", "-c", script)
    shell.wait_for("^started")
    sleepers = re.findall(r"\d+", shell.stdout)
    # Its first thread exits at once, which is not the end of the process.
    survivor, pid = start_target(machine, "thread", "wait", "call")
    pids = ",".join([*sleepers, str(pid)])
    unused_pid = machine.read("/proc/sys/kernel/pid_max").strip()
    refusal = machine.hybtrace("-p", f"{pids},{unused_pid}", "-d", 1, status=1)
    assert f"no such process: {unused_pid}" in refusal.stderr

    recording = machine.start_record("-e", GETPPID, "-p", pids)
    for sleeper in sleepers:
        machine.signal(int(sleeper), signal.SIGKILL)
    assert not recording.process.ends_within(0.7)
    survivor.signal(signal.SIGUSR1)
    assert recording.wait(timeout=10).stacks.having("probed").total == 100
