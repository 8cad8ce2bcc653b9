"""The harness itself: each machine is what its name says, and failures reach the test."""

import signal

import pytest

from harness import EVERYWHERE, Stacks


@pytest.mark.machines("6.1", "6.12", "7.x")
def test_a_guest_runs_the_kernel_of_its_name(machine):
    assert machine.run("uname", "-r").stdout.startswith(machine.name.removesuffix(".x") + ".")


@pytest.mark.machines("7.x")
def test_a_private_guest_has_the_requested_size_and_full_preemption(boot_guest):
    guest = boot_guest(cpu_count=1, memory_mb=512)
    assert guest.run("nproc").stdout == "1\n"
    assert 256 < int(guest.read("/proc/meminfo").split()[1]) // 1024 <= 512
    assert "Dynamic Preempt: full" in guest.run("dmesg").stdout


@pytest.mark.machines(*EVERYWHERE)
def test_programs_run_and_their_status_comes_back(machine):
    assert machine.run("uname", "-m").stdout.strip() == machine.architecture
    assert machine.run(machine.build("split.c"), 1).stdout.startswith("elapsed")
    with pytest.raises(AssertionError, match="ended with 3"):
        machine.shell("exit 3")

    sleeper = machine.start("sh", "-c", "echo $$ >pid; echo up; exec sleep 100")
    sleeper.wait_for("^up$")
    assert int(machine.read("pid")) == sleeper.pid
    sleeper.signal(signal.SIGTERM)
    sleeper.wait(-signal.SIGTERM)


def test_stacks_are_selected_by_frames_in_order():
    stacks = Stacks.parse("a;[truncated];f;g_[k] 1\na;main;f 3\n")
    assert stacks.share("[truncated]") == 0.25
    assert stacks.share("main", "f") == 0.75
    assert stacks.share("f", "main") == 0
    assert dict(stacks.having("*_[k]").in_user_space()) == {("[truncated]", "f"): 1}
