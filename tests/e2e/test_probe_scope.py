"""A uprobe goes into the targets alone, counts exactly there, and leaves nothing behind."""

import re
import signal

import pytest

# 6.1 can swap inherited perf events between tasks, and later kernels need not.
OLD_AND_NEW_KERNELS = pytest.mark.machines("host", "6.1")
NOBODY = {"SUDO_UID": "65534", "SUDO_GID": "65534", "SUDO_USER": "nobody"}
CAP_BPF_PERFMON_SYS_ADMIN = f"{1 << 39 | 1 << 38 | 1 << 21:x}"
GETPPID = "syscalls:sys_enter_getppid"

CUSTOM_FILTER = """
#include <hybtrace/filter.h>
int has_been_called;
SEC("uprobe/PROGRAM:probed") int on_call(void *context) { has_been_called = 1; return 0; }
int hybtrace_filter(struct hybtrace_sample *sample) { return has_been_called; }
"""


@pytest.fixture
def program(machine):
    """A copy with an inode of its own, which no other test's probes are on."""
    machine.need_root()
    path = str(machine.directory / "watcher")
    machine.write(path, machine.build("probe_watcher.c").read_bytes(), 0o755)
    return path


def start_watcher(machine, program, *steps):
    process = machine.start(program, *steps)
    process.wait_for("^ready 1")
    return process


def resume_watcher(process, wait_number=1):
    """Signals whichever descendant of `process` is in that wait."""
    pid = process.wait_for(rf"^ready {wait_number}, PID (\d+)$")[1]
    process.machine.signal(int(pid), signal.SIGUSR1)


def assert_bystanders_are_intact(machine, program, earlier_bystander):
    resume_watcher(earlier_bystander)
    assert earlier_bystander.wait().stdout.endswith("intact\n")
    assert machine.run(program, "check", "call").stdout == "intact\n"


def assert_exact_count(profile, expected_count):
    assert profile.stacks.having("probed").total == expected_count, profile.stderr
    assert "missing" not in profile.stderr


def list_definitions(machine):
    """The names of hybtrace's uprobes in tracefs, including those of other runs."""
    script = "mount -t tracefs none /sys/kernel/tracing; cat /sys/kernel/tracing/uprobe_events"
    text = machine.run("unshare", "-m", "sh", "-c", script).stdout
    return set(re.findall(r"hybtrace_\w+/\w+", text))


def count_perf_events(machine, tracer):
    listing = machine.run("ls", "-l", f"/proc/{tracer.pid}/fd", status=None).stdout
    return listing.count("[perf_event]")


def find_cleanup_process(machine, tracer):
    children = machine.read(f"/proc/{tracer.pid}/task/{tracer.pid}/children").split()
    (pid,) = (c for c in children if machine.read(f"/proc/{c}/comm") == "uprobe-cleanup\n")
    return int(pid)


@OLD_AND_NEW_KERNELS
@pytest.mark.parametrize(
    "options, expected_count",
    [
        ("-e uprobe:PROGRAM:probed", 200),
        ("-e uretprobe:PROGRAM:probed", 200),
        ("-e usdt:PROGRAM:watcher:call", 200),
        (f"-e {GETPPID} --gate-on uprobe:PROGRAM:probed --gate-off uretprobe:PROGRAM:probed", 200),
    ],
    ids=["uprobe", "uretprobe", "usdt", "gate"],
)
def test_a_commands_probes_leave_other_processes_intact(machine, program, options, expected_count):
    bystander = start_watcher(machine, program, "wait", "check", "call")
    words = options.replace("PROGRAM", program).split()
    recording = machine.start_record(*words, "--", program, "fork", "wait", "check", "call")
    recording.process.wait_for("^ready 1")
    assert_bystanders_are_intact(machine, program, bystander)
    resume_watcher(recording.process)
    profile = recording.wait()
    assert "patched" in profile.stdout
    assert profile.stacks.total == expected_count


@pytest.mark.parametrize(
    "options, expected_pattern",
    [
        ("stat -x, -e uprobe:PROGRAM:probed", r"^100,,uprobe:"),
        ("-o out.folded --flight 1s --trigger uprobe:PROGRAM:probed", "^Triggered"),
        (f"--stacks none -e {GETPPID} --bpf filter.c", r"^watcher\S* 100$"),
    ],
    ids=["stat", "trigger", "custom-filter"],
)
def test_every_other_use_of_a_uprobe_is_confined_too(machine, program, options, expected_pattern):
    machine.write("filter.c", CUSTOM_FILTER.replace("PROGRAM", program))
    bystander = start_watcher(machine, program, "wait", "check", "call")
    words = options.replace("PROGRAM", program).split()
    tracer = machine.start(machine.binary, *words, "--", program, "wait", "call", "wait")
    tracer.wait_for("^ready 1")
    assert_bystanders_are_intact(machine, program, bystander)
    resume_watcher(tracer)
    if "--trigger" in words:
        tracer.wait_for(expected_pattern)
    resume_watcher(tracer, 2)
    result = tracer.wait()
    assert re.search(expected_pattern, result.stdout + result.stderr, re.MULTILINE)


def record_on_one_cpu(machine, program, *steps):
    """Related tasks then switch directly to each other, at which 6.1 swaps their events."""
    command = ("taskset", "-c", "0", program, *steps)
    return machine.record("-e", f"uprobe:{program}:probed", "--", *command)


@pytest.mark.machines("host", "6.1", "7.x")
def test_counts_are_exact_through_forks_threads_and_execs(machine, program):
    steps = (
        *("call", "churn", "thread", "call", f"exec={program}", "call"),
        *("fork", "thread", "thread", "call", "fork", f"exec={program}", "call"),
    )
    profile = record_on_one_cpu(machine, program, *steps)
    if machine.name == "6.1" and "hits may be missing: a task exited" in profile.stderr:
        assert 0 < profile.stacks.total <= 850
    else:
        assert_exact_count(profile, 850)


@pytest.mark.machines("6.1")
def test_a_process_with_an_anchor_never_swaps_events_with_its_children(machine, program):
    assert_exact_count(record_on_one_cpu(machine, program, "spawn", "spawn", "call"), 300)


@pytest.mark.machines("6.1")
def test_threads_that_can_swap_events_are_reported_once_the_anchor_is_gone(machine, program):
    steps = ("wait", "thread", "thread", "call", "wait")
    recording = machine.start_record("-e", f"uprobe:{program}:probed", "--", program, *steps)
    tracer = recording.process
    tracer.wait_for("^ready 1")
    tracer.signal(signal.SIGSTOP)
    resume_watcher(tracer)
    tracer.wait_for("^ready 2")
    tracer.signal(signal.SIGCONT)
    tracer.wait_for("hits may be missing: a task exited")
    resume_watcher(tracer, 2)
    assert recording.wait().stacks.total <= 100


@pytest.mark.machines("6.1")
def test_the_exit_of_a_process_with_nested_threads_gives_no_warning(machine, program):
    assert_exact_count(record_on_one_cpu(machine, program, "nest", "nest", "call"), 100)


@OLD_AND_NEW_KERNELS
def test_probes_survive_a_set_user_id_program(machine, program):
    setuid_copy = f"{program}-setuid"
    machine.run("cp", program, setuid_copy)
    machine.run("chmod", "4755", setuid_copy)
    steps = ("wait", "fork", "wait", f"exec={setuid_copy}", "call", "wait", "fork", "call")
    events = ("-e", f"uprobe:{setuid_copy}:probed")
    recording = machine.start_record(*events, "--", program, *steps, env=NOBODY)
    tracer = recording.process
    tracer.wait_for("^ready 1")
    event_count = count_perf_events(machine, tracer)

    def wait_for_new_events(new_count):
        machine.wait_until(
            lambda: count_perf_events(machine, tracer) == event_count + new_count,
            f"the child has {new_count} events",
        )

    resume_watcher(tracer)
    wait_for_new_events(1)
    resume_watcher(tracer, 2)
    pid = tracer.wait_for(r"^ready 2, .*\nready 1, PID (\d+)$")[1]
    assert re.search(r"^Uid:\s+65534\s+0\s", machine.read(f"/proc/{pid}/status"), re.MULTILINE)
    wait_for_new_events(2)
    machine.signal(int(pid), signal.SIGUSR1)
    assert_exact_count(recording.wait(), 300)


@OLD_AND_NEW_KERNELS
def test_hits_that_a_set_user_id_program_hides_are_reported(machine, program):
    """While hybtrace is stopped, only inheritance works, and a set-user-ID exec ends that."""
    machine.run("chmod", "4755", program)
    steps = ("wait", "fork", f"exec={program}", "call")
    launcher = f"{program}-launcher"
    machine.write(launcher, machine.read_bytes(program), 0o755)
    events = ("-e", f"uprobe:{program}:probed")
    recording = machine.start_record(*events, "--", launcher, *steps, env=NOBODY)
    pid = recording.process.wait_for(r"^ready 1, PID (\d+)$")[1]
    recording.process.signal(signal.SIGSTOP)
    resume_watcher(recording.process)
    machine.wait_until(lambda: ") Z" in machine.read(f"/proc/{pid}/stat"), "the command has exited")
    recording.process.signal(signal.SIGCONT)
    assert "hits may be missing: a set-user-ID program" in recording.wait().stderr


@OLD_AND_NEW_KERNELS
@pytest.mark.parametrize("option", ["-p", "-t"])
def test_several_targets_are_probed_and_no_other_process(machine, program, option):
    *targets, bystander = (
        start_watcher(machine, program, "wait", "check", "call") for _ in range(3)
    )
    ids = ",".join(str(target.pid) for target in targets)
    recording = machine.start_record("-e", f"uprobe:{program}:probed", option, ids)
    assert_bystanders_are_intact(machine, program, bystander)
    for target in targets:
        resume_watcher(target)
    assert_exact_count(recording.wait(), 200)


@OLD_AND_NEW_KERNELS
@pytest.mark.parametrize("first_steps", [[], ["thread"]], ids=["later", "before-the-run"])
def test_probes_stay_confined_when_the_first_thread_exits(machine, program, first_steps):
    steps = (*first_steps, "wait", "call", "thread", "call", "wait", "call")
    target = start_watcher(machine, program, *steps)
    bystander = start_watcher(machine, program, "wait", "check", "call")
    recording = machine.start_record("-e", f"uprobe:{program}:probed", "-p", target.pid)
    resume_watcher(target)
    target.wait_for("^ready 2")
    assert_bystanders_are_intact(machine, program, bystander)
    resume_watcher(target, 2)
    assert_exact_count(recording.wait(), 300)


@pytest.mark.machines("7.x")
def test_many_sites_are_counted_in_children_and_after_the_first_thread(boot_guest, tmp_path):
    """Past 32 sites, a run uses either inherited events or anchors. Their release takes seconds."""
    machine = boot_guest()
    padding = tmp_path / "padding.c"
    padding.write_text("".join(f"int probed_{i}(void) {{ return {i}; }}\n" for i in range(32)))
    program = machine.build("probe_watcher.c", padding, name="padded")
    events = ("-e", f"uprobe:{program}:probed*")
    target = start_watcher(machine, program, "wait", "call", "thread", "wait", "call")
    recording = machine.start_record(*events, "-p", target.pid)
    resume_watcher(target)
    recording.process.wait_for("hits may be missing: the thread that held the probes exited")
    resume_watcher(target, 2)
    assert recording.wait().stacks.total == 200
    assert machine.record(*events, "--", program, "fork", "thread", "call").stacks.total == 200


@OLD_AND_NEW_KERNELS
def test_children_are_probed_whether_present_or_future(machine, program):
    target = start_watcher(machine, program, "fork", "fork", "wait", "fork", "call")
    bystander = start_watcher(machine, program, "wait", "check", "call")
    events = ("-e", f"uprobe:{program}:probed")
    recording = machine.start_record(*events, "-p", target.pid, "--children")
    assert_bystanders_are_intact(machine, program, bystander)
    resume_watcher(target)
    assert_exact_count(recording.wait(), 400)


@OLD_AND_NEW_KERNELS
@pytest.mark.parametrize("is_killed", [False, True], ids=["exit", "sigkill"])
def test_no_definition_or_breakpoint_outlasts_the_run(machine, program, is_killed):
    target = start_watcher(machine, program, "wait", "check", "wait", "check")
    earlier_definitions = list_definitions(machine)
    events = ("-e", f"usdt:{program}:watcher:call")
    tracer = machine.start_record(*events, "-p", target.pid).process
    definitions = list_definitions(machine) - earlier_definitions
    assert definitions
    resume_watcher(target)
    target.wait_for("^patched")
    if is_killed:
        tracer.kill()
        machine.wait_until(lambda: not definitions & list_definitions(machine), "they are deleted")
    else:
        tracer.signal(signal.SIGINT)
        tracer.wait()
        assert not definitions & list_definitions(machine)
    resume_watcher(target, 2)
    assert target.wait().stdout.endswith("intact\n")


@pytest.mark.machines("6.1")
def test_the_next_run_deletes_only_stale_definitions(machine, program):
    target = start_watcher(machine, program, "wait", "call")
    options = ("-e", f"uprobe:{program}:probed", "-p", target.pid)
    survivor = machine.start_record(*options)
    live_definitions = list_definitions(machine)
    tracer = machine.start_record(*options).process
    machine.signal(find_cleanup_process(machine, tracer), signal.SIGKILL)
    tracer.kill()
    assert list_definitions(machine) > live_definitions
    machine.record(*options, "--", "true")
    assert list_definitions(machine) == live_definitions
    resume_watcher(target)
    assert_exact_count(survivor.wait(), 100)


@OLD_AND_NEW_KERNELS
def test_without_tracefs_the_probes_are_still_confined(machine, program):
    """A child gets its probes late, so the run says that hits may be missing."""
    machine.write("hybtrace", machine.binary.read_bytes(), 0o755)
    bystander = start_watcher(machine, program, "wait", "check", "call")
    tracer = machine.start(
        *(machine.build("confine.c"), CAP_BPF_PERFMON_SYS_ADMIN, "./hybtrace", "stat", "-x,"),
        *("-e", f"uprobe:{program}:probed", "--", program, "call", "wait", "fork"),
    )
    tracer.wait_for("^ready 1")
    assert_bystanders_are_intact(machine, program, bystander)
    resume_watcher(tracer)
    stderr = tracer.wait().stderr
    assert re.search("^200,,uprobe:", stderr, re.MULTILINE)
    assert "hits may be missing" in stderr and "CAP_DAC_OVERRIDE" in stderr
