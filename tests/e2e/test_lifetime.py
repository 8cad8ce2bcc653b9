"""Processes and mappings that come and go keep their own names."""

import signal
import time

import pytest

from harness import EVERYWHERE

# The same addresses in both programs, so that stale mappings would give a wrong name.
FIXED = ("-no-pie", "-fno-pie")
PLUGIN = ("-shared", "-fPIC", "-Wl,-Bsymbolic")


def pair(machine, *flags):
    return [machine.build("lifetime.c", f"-DWORK=work_{x}", *flags, name=f"life_{x}") for x in "ab"]


def pace(machine):
    """Options and milliseconds for a couple of hundred samples."""
    return (("-F", 9973), 20) if machine.name == "arm64" else ((), 200)


def assert_named(stacks, *frames, at_least=50):
    found = stacks.having(frames[-1])
    assert found.total >= at_least, stacks
    assert not found.without(*frames)
    assert not found.having("[truncated]")


@pytest.mark.machines(*EVERYWHERE)
@pytest.mark.slow
def test_an_exec_splits_the_profile(machine):
    (a, b), (rate, length) = pair(machine, *FIXED), pace(machine)
    stacks = machine.record(*rate, "--", a, "exec", length, b).stacks
    assert_named(stacks, "life_a", "_start", "main", "work_a")
    assert_named(stacks, "life_b", "_start", "main", "work_b")


@pytest.mark.machines("host", "6.1")
@pytest.mark.slow
def test_two_programs_get_one_pid_in_turn(machine):
    a, b = pair(machine, *FIXED)
    stacks = machine.record("--by", "pid,comm", "--", a, "reuse", 800, a, b).stacks
    assert_named(stacks, "life_a", "_start", "main", "work_a")
    assert_named(stacks, "life_b", "_start", "main", "work_b")
    assert len(stacks.having("work_?").keys_first()) == 1


def test_a_forked_child_outlives_its_parent(machine):
    program = machine.build("lifetime.c", name="orphan")
    # The pipe stays open until the child has gone too.
    recording = machine.start_record("--", "sh", "-c", '"$0" orphan 200 | cat', program)
    recording.process.wait_for("^ready")
    machine.write("go", "")
    assert_named(recording.wait().stacks, "orphan", "_start", "work")


@pytest.mark.machines("host", "6.1")
def test_attaching_after_the_main_thread_has_exited(machine):
    target = machine.start(machine.build("lifetime.c"), "leaderless", 200)
    target.wait_for("^ready")
    machine.wait_until(lambda: ") Z " in machine.read(f"/proc/{target.pid}/stat"), "main exits")
    recording = machine.start_record("-p", target.pid)
    machine.write("go", "")
    assert_named(recording.wait().stacks, "work_when_told", "work")


@pytest.mark.machines(*EVERYWHERE)
@pytest.mark.slow
def test_a_plugin_is_loaded_where_another_was(machine):
    rate, length = pace(machine)
    command = (machine.build("lifetime.c"), "plugins", length // 20, *pair(machine, *PLUGIN))
    profile = machine.record(*rate, "--", *command)
    assert len(set(profile.stdout.splitlines())) == 1, "the plugins must share an address"
    assert_named(profile.stacks, "_start", "visit_a", "work_a")
    assert_named(profile.stacks, "_start", "visit_b", "work_b")
    assert profile.stacks.having("work_?").share("work_a") == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.slow
def test_a_stopped_tracer_reports_its_loss_and_recovers(machine):
    plugin = pair(machine, *PLUGIN)[0]
    recording = machine.start_record("--", machine.build("lifetime.c"), "storm", 1000, plugin)
    tracer = recording.process
    tracer.wait_for("^ready")
    tracer.signal(signal.SIGSTOP)
    machine.write("go", "")
    time.sleep(1)
    tracer.wait_for("^calm")
    tracer.signal(signal.SIGCONT)
    machine.write("go", "")
    profile = recording.wait()
    assert profile.stats["mapping_losses"] > 0
    assert "mapping records were lost" in profile.stderr
    assert_named(profile.stacks, "_start", "main", "work_a", at_least=500)
    assert profile.stacks.total == profile.counts["recorded"] + profile.counts["lost"]
