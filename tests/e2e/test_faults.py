"""Whatever goes wrong, nothing is left behind and nobody else is harmed."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import Stacks, need

SUDO = {"SUDO_UID": "65534", "SUDO_GID": "65534", "SUDO_USER": "nobody"}


def bpf_objects(pid):
    """The kinds and IDs of those that a process holds."""
    held = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            held.update(re.findall(r"^(prog|map|link)_id:\s*(\d+)", path.read_text(), re.MULTILINE))
    return held


@pytest.mark.parametrize("stage", ["map", "prog", "link", "snapshot"])
def test_sigkill_leaves_nothing_and_the_target_runs_on(machine, stage):
    """The signal comes as the first BPF object of a kind appears, or the first output file."""
    machine.need_root()
    program = machine.build("lifetime.c", "-DWORK=probed", name="survivor")
    target = machine.start(program, "later", 20)
    target.wait_for("^ready")
    mounts = machine.read("/proc/self/mountinfo")
    events = ("-e", f"cpu-clock,syscalls:sys_enter_access,uretprobe:{program}:probed")
    tracer = machine.start(machine.binary, *events, "-p", target.pid, "-I", "10ms", "-o", "%n.html")
    if stage == "snapshot":
        machine.wait_until(lambda: any(machine.directory.glob("*.html")), "a snapshot exists")
    expected_kind = "link" if stage == "snapshot" else stage
    held, deadline = set(), time.monotonic() + 30
    # The stages are milliseconds apart, so this polls without sleeping.
    while expected_kind not in dict(held):
        assert time.monotonic() < deadline, f"no BPF {expected_kind} appeared: {tracer.stderr}"
        held |= bpf_objects(tracer.pid)
    tracer.signal(signal.SIGKILL)
    tracer.wait(-signal.SIGKILL)

    def exists(kind, number):
        return machine.run(need("bpftool"), kind, "show", "id", number, status=None).status == 0

    machine.wait_until(lambda: not any(exists(*each) for each in held), "the BPF objects are gone")
    assert machine.read("/proc/self/mountinfo") == mounts
    for path in machine.directory.iterdir():
        assert re.fullmatch(r"\d+\.html", path.name) and path.read_text().rstrip().endswith(
            "</html>"
        )
    machine.write("go", "")
    target.wait()


def test_the_command_outlives_a_killed_tracer(machine):
    recording = machine.start_record("--", machine.build("lifetime.c"), "later", 1)
    recording.process.wait_for("^ready")
    (command,) = machine.read(
        f"/proc/{recording.process.pid}/task/{recording.process.pid}/children"
    ).split()
    recording.process.signal(signal.SIGKILL)
    recording.process.wait(-signal.SIGKILL)
    time.sleep(0.1)
    assert re.search(r"\) [RS] ", machine.read(f"/proc/{command}/stat"))


@pytest.mark.slow
def test_a_full_disk_is_an_error_and_earlier_snapshots_stay(machine):
    machine.need_root()
    script = """
        mkdir small; mount -t tmpfs -o size=12k none small
        "$0" -I 50ms -d 5 -o small/%n.folded -- "$1" work 500 || status=$?
        cp -r small kept; exit $status
    """
    argv = ("unshare", "--mount", "sh", "-ec", script, machine.binary, machine.build("lifetime.c"))
    result = machine.run(*argv, status=1)
    assert "No space left on device; free some space" in result.stderr.splitlines()[-1]
    kept = {path.name: path.read_text() for path in (machine.directory / "kept").iterdir()}
    assert all(re.fullmatch(r"\d+\.folded", name) for name in kept), kept
    # A snapshot without samples needs no room.
    whole = [Stacks.parse(text) for text in kept.values() if text]
    assert len(whole) == 3 and any(stacks.having("work") for stacks in whole), kept


def test_a_closed_pipe_is_an_error_and_the_other_outputs_are_written(machine):
    machine.need_root()
    script = '{ "$0" -o /dev/stdout -o a.folded -- "$1" work 100 || echo $? >status; } | true'
    result = machine.shell(script, machine.build("lifetime.c"))
    assert machine.read("status") == "1\n"
    assert "Broken pipe" in result.stderr.splitlines()[-1]
    assert Stacks.parse(machine.read("a.folded")).having("work")


@pytest.mark.machines("host", "6.1")
@pytest.mark.slow
def test_two_tracers_both_count_rightly(machine):
    storm = machine.build("storm.c", name="shared_storm")
    options = ("-e", f"syscalls:sys_enter_getppid,uprobe:{storm}:caller_a")
    tracers = [machine.start_record(*options, "--filter", "comm=shared_storm") for _ in range(2)]
    machine.run(storm, 4000)
    for tracer in tracers:
        stacks = tracer.stop().stacks
        assert stacks.having("syscalls:*", "_start", "caller_a").total == 4000
        assert stacks.having("syscalls:*", "_start", "caller_b").total == 1000
        assert stacks.having("uprobe:*", "_start", "caller_a").total == 1


@pytest.mark.parametrize("option, user", [((), "65534"), (("--as-root",), "0")])
def test_under_sudo_the_files_and_the_command_are_the_callers(machine, option, user):
    profile = machine.record("-o", "a.svg", *option, "--", "sh", "-c", "id -u; id -G", env=SUDO)
    assert profile.stdout.split()[:2] == [user, user]
    assert option or "0" not in profile.stdout.split()
    assert (machine.directory / "a.svg").stat().st_uid == 65534


@pytest.mark.slow
def test_the_command_inherits_nothing_of_ours(machine):
    status = ("grep", "-E", "^(Sig[BI]|Cap|Umask|Cpus_allowed)", "/proc/self/status")
    script = "ls /proc/self/fd; cat /proc/self/limits; nice; env | sort"
    for command in (status, ("sh", "-c", script)):
        options = ("-e", "cpu-clock,sched:sched_process_exec", "-o", "a.pb.gz")
        assert machine.record(*options, "--", *command).stdout == machine.run(*command).stdout


def test_a_planted_link_is_not_written_through(machine):
    machine.need_root()
    machine.write("precious", "kept")
    link = machine.directory / "out.folded"
    link.symlink_to("precious")
    os.lchown(link, 65533, 65533)
    result = machine.hybtrace("-o", link.name, "--", "true", status=1, env=SUDO)
    assert "a link that user 65533 made" in result.stderr
    assert machine.read("precious") == "kept"
