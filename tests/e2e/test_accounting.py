"""Every hit counts once, with its weight, for its own event, stack and state."""

import pytest
from harness import Stacks
from steering import GETPPID, by_caller


@pytest.mark.parametrize("rate", [("-c", 100), ("-F", 1000)], ids=["period", "frequency"])
def test_a_sample_carries_what_its_group_counted_since_the_last(machine, rate):
    event = "{syscalls:sys_enter_getppid,page-faults}:S"
    workload = machine.build("contexts.c")
    machine.record("-e", event, *rate, "-o", "group.pb.gz", "--", workload, "faults", 10_000)

    def read_total(*options):
        report = machine.hybtrace("report", "group.pb.gz", "--format", "folded", *options)
        return Stacks.parse(report.stdout).total

    call_count = read_total()
    assert call_count == 10_000 if rate[0] == "-c" else call_count > 5000
    # The first sample also has the faults of the process's start.
    assert call_count <= read_total("--value", "page-faults") <= call_count + 200


@pytest.mark.machines("6.12", "7.x")
def test_skipped_hits_are_lost_for_their_own_event(machine):
    getppid, update = "kprobe:__x64_sys_getppid", "kprobe:htab_map_update_elem"
    workload = machine.build("contexts.c")
    profile = machine.record("-e", getppid, "-e", update, "--", workload, "map_updates", 300)
    counts = [(event["recorded"], event["lost"]) for event in profile.stats["events"]]
    assert counts == [(7, 0), (0, 300)]
    assert profile.stacks.having(update, "[lost]").total == 300


@pytest.mark.machines("host", "arm64")
def test_two_callers_of_a_leaf_stay_distinct_on_the_user_space_path(machine):
    workload = machine.build("contexts.c")
    profile = machine.record(*GETPPID, "--unwind", "user", "--", workload, "leaves", 500)
    assert by_caller(profile.stacks) == {"caller_a": 500, "caller_b": 500}


@pytest.mark.machines("6.1", "7.x")
def test_a_frozen_thread_is_uninterruptible(boot_guest):
    guest = boot_guest()
    target = guest.start("sh", "-c", "while :; do :; done")
    guest.shell(
        """
        mkdir freezer; mount -t cgroup -o freezer none freezer; mkdir freezer/group
        echo "$1" >freezer/group/tasks; echo FROZEN >freezer/group/freezer.state
        """,
        target.pid,
    )
    guest.wait_until(lambda: ") D " in guest.read(f"/proc/{target.pid}/stat"), "it is frozen")
    stacks = guest.record("-e", "off-cpu", "--by", "state", "-p", target.pid, "-d", "100ms").stacks
    assert stacks.share("*uninterruptible") == 1
