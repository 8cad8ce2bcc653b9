"""BPF programs in every context: under kernel locks, in NMIs, preempted, and low on memory."""

import os
import re

import pytest
from steering import GETPPID

# HYBTRACE_TEST_LOW_MEMORY_RUNS=20 makes a stress test of it.
LOW_MEMORY_RUN_COUNT = int(os.environ.get("HYBTRACE_TEST_LOW_MEMORY_RUNS", 1))


@pytest.mark.machines("6.1")
@pytest.mark.parametrize(
    "event", ["off-cpu", "{syscalls:sys_enter_pause,page-faults}:S"], ids=["off-cpu", "group"]
)
def test_first_context_switches_at_the_low_watermark_do_not_deadlock(boot_guest, event):
    guest = boot_guest(cpu_count=1, memory_mb=1024)
    workload = guest.build("low_memory.c", "-static")
    for _ in range(LOW_MEMORY_RUN_COUNT):
        profile = guest.record("-e", event, "--stacks", "none", "--", workload, timeout=10)
        assert profile.stdout == "survived\n"
        assert profile.counts["recorded"] >= 5000
        assert profile.counts["lost"] == 0


@pytest.mark.machines("6.1")
@pytest.mark.parametrize("kind", ["kprobe", "breakpoint"])
def test_a_hit_inside_another_programs_ring_write_is_recorded(boot_guest, kind):
    """A ring buffer's lock is still held at this function. x86 treats a breakpoint as an NMI."""
    guest = boot_guest(cpu_count=1)
    function = "_raw_spin_unlock_irqrestore"
    address = guest.run("grep", "-w", function, "/proc/kallsyms").stdout.split()[0]
    event = f"kprobe:{function}" if kind == "kprobe" else f"mem:0x{address}:x"
    command = ("sh", "-c", "for i in 1 2 3 4 5 6 7 8; do usleep 1000; done")
    profile = guest.record("-e", "off-cpu", "-e", event, "-c", 1, "--", *command, timeout=10)
    assert all(event["recorded"] >= 8 for event in profile.stats["events"])
    assert profile.counts["lost"] == 0


@pytest.mark.machines("7.x")
def test_every_child_is_followed_while_other_forks_are_preempted(boot_guest):
    guest = boot_guest(cpu_count=1)
    workload = guest.build("contexts.c")
    for _ in range(2):
        guest.start(workload, "fork", 0)
    profile = guest.record(*GETPPID, "--", workload, "fork", 2000)
    assert profile.stacks.total == profile.counts["recorded"] == 2000


@pytest.mark.machines("7.x")
def test_preempted_uprobe_programs_do_not_disturb_each_other(boot_guest):
    """More threads are preempted in the program than there are spare CPU contexts."""
    guest = boot_guest(cpu_count=1)
    workload = guest.build("contexts.c")
    profile = guest.record("-e", f"uprobe:{workload}:probed", "--", workload, "threads", 500)
    assert profile.stacks.total == 40 * 500
    assert profile.stacks.having("[lost]").total == profile.counts["lost"]
    (stack,) = profile.stacks.without("[lost]").in_user_space()
    assert stack[-203:] == ("run_thread", *["recurse"] * 201, "probed")


@pytest.mark.slow
def test_the_reader_does_not_starve_a_task_on_its_cpu(machine):
    """With --unwind user, each hit costs the reader more than it costs the target."""
    workload = machine.build("contexts.c")
    reader_cpu, target_cpu = sorted(os.sched_getaffinity(0))[:2]
    on_reader_cpu = ("taskset", "-c", reader_cpu)
    target = machine.start("taskset", "-c", target_cpu, workload, "flood", 20_000)
    options = ("--unwind", "user", "-p", target.pid)
    recording = machine.start_record(*GETPPID, *options, under=on_reader_cpu)
    output = machine.run(*on_reader_cpu, workload, "bystander", 500).stdout
    assert recording.stop().counts["recorded"] > 100_000
    assert int(re.fullmatch(r"longest wait (\d+) ms\n", output)[1]) <= 50
