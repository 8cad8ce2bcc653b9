"""off-cpu and wall."""

import re

import pytest
from steering import CONTROL, Obedient, make_control_fifos, numbered_output, snapshots, tell

ON_HOST_AND_GUEST = pytest.mark.machines("host", "6.1")
SECOND = 1_000_000


@pytest.fixture
def waits(machine):
    return machine.build("waits.c", "-fomit-frame-pointer")


def near(machine, expected, on_host):
    return pytest.approx(expected, rel=on_host if machine.name == "host" else 0.15)


@ON_HOST_AND_GUEST
def test_sleeps_total_what_the_program_measured(machine, waits):
    profile = machine.record("-e", "off-cpu", "--", waits, "naps")
    slept = int(re.search(r"slept (\d+)", profile.stdout)[1])
    naps = profile.stacks.having("_start", "main", "naps", "nap", "usleep", "schedule_[k]")
    assert naps.total == near(machine, slept, 0.02)
    assert not profile.stacks.having("bpf_*")


@ON_HOST_AND_GUEST
@pytest.mark.slow
def test_a_sleep_that_spans_the_run_is_clipped_to_it(machine, waits):
    sleeper = machine.start(waits, "forever")
    sleeper.wait_for("asleep")
    machine.wait_until(lambda: ") S " in machine.read(f"/proc/{sleeper.pid}/stat"), "it sleeps")
    status = machine.read(f"/proc/{sleeper.pid}/status")
    options = ("-d", "1", "--interval", "250ms", *numbered_output(machine))
    stacks = machine.record("-e", "off-cpu", "-p", sleeper.pid, *options).stacks
    assert stacks.total == near(machine, SECOND, 0.02)
    assert stacks.share("_start", "main", "deep_sleep", "*pause", "*sys_pause_[k]") == 1
    assert [part.total for part in snapshots(machine)] == pytest.approx([SECOND / 4] * 4, rel=0.3)
    switches = re.compile(r"ctxt_switches:\s+(\d+)")
    assert switches.findall(machine.read(f"/proc/{sleeper.pid}/status")) == switches.findall(status)


@pytest.mark.slow
def test_a_sleep_outlives_the_retirement_of_cold_stacks(machine, waits):
    """A stack without a new sample is dropped after two rotations. This run has four."""
    rotation = {"HYBTRACE_ROTATION_MS": "400"}
    profile = machine.record("-e", "off-cpu", "-d", "2.5", "--", waits, "forever", env=rotation)
    assert profile.stacks.having("main", "deep_sleep").total == near(machine, 2.5 * SECOND, 0.02)
    assert profile.counts["lost"] == 0


@ON_HOST_AND_GUEST
@pytest.mark.slow
def test_wall_time_adds_up_to_each_threads_lifetime(machine, waits):
    stacks = (
        profile := machine.record("-e", "wall", "--by", "tid,state", "--", waits, "mix", 3000)
    ).stacks
    lifetimes = re.findall(r"thread (\d+) lived (\d+)", profile.stdout)
    assert len(lifetimes) == 4
    for tid, lifetime in lifetimes:
        assert stacks.having(f"tid={tid}").total == near(machine, int(lifetime), 0.03)
    assert stacks.having("state=running", "play", "compute").total > 0.05 * stacks.total
    assert stacks.having("state=sleeping", "play", "contend", "*mutex_lock*").total > 0
    assert stacks.having("state=sleeping", "play", "consume", "*read").total > 0
    assert not stacks.having("state=sleeping", "compute")


def test_the_waker_is_named(machine, waits):
    stacks = machine.record("-e", "off-cpu", "--by", "waker,state", "--", waits, "mix", 500).stacks
    reads = stacks.having("state=sleeping", "consume", "*read")
    assert reads.share("waker=producer") > 0.99


@pytest.mark.slow
def test_waiting_for_a_cpu_is_told_from_sleeping(machine):
    """Two busy programs share one CPU, so each waits while the other runs."""
    script = '"$0" 300 & "$0" 300; wait'
    command = ("taskset", "-c", "0", "sh", "-c", script, machine.build("split.c"))
    options = ("--by", "state", "--filter", "state=runnable")
    profile = machine.record("-e", "off-cpu", *options, "--", *command)
    elapsed = sum(map(float, re.findall(r"elapsed (\S+)", profile.stdout))) * SECOND
    assert profile.stacks.keys_first() == {"state=runnable"}
    assert 0.4 * elapsed < profile.stacks.having("spin").total < elapsed


def test_a_parent_waits_uninterruptibly_for_its_vfork(machine):
    machine.write(
        "vfork.c", "#include <unistd.h>\nint main(){if(!vfork())usleep(200000);_exit(0);}"
    )
    program = machine.build(machine.directory / "vfork.c")
    options = ("--filter", "state=uninterruptible")
    stacks = machine.record("-e", "off-cpu", *options, "--", program).stacks
    assert stacks.having("_start", "main", "*vfork").total >= 190_000
    assert not stacks.having("usleep")


def test_duration_keeps_whole_long_waits_across_intervals(machine, waits):
    options = ("--filter", "duration>200ms", "--interval", "50ms")
    profile = machine.record("-e", "off-cpu", *options, "--", waits, "lengths")
    slept = int(re.search(r"slept (\d+)", profile.stdout)[1])
    assert not profile.stacks.having("sleep_briefly")
    assert profile.stacks.having("sleep_once_long", "nap").total == near(machine, slept, 0.02)


@pytest.mark.slow
def test_paused_time_is_not_charged(machine):
    make_control_fifos(machine)
    workload = Obedient(machine)
    recording = machine.start_record("-e", "off-cpu", "-p", workload.process.pid, *CONTROL)
    tell(machine, "disable")
    workload.do("s 600")
    tell(machine, "enable")
    workload.do("s 100")
    assert 90_000 <= recording.stop().stacks.having("nap").total < 300_000


def test_a_long_wait_triggers_the_flight_recorder(machine):
    machine.write("orders", "s 20\ns 20\ns 300\ns 50\nq\n")
    options = ("--flight", "5s", "--trigger", "off-cpu if duration>200ms")
    command = (machine.build("obey.c"), "orders")
    machine.record("-e", "off-cpu", *options, *numbered_output(machine), "--", *command)
    before, after = (part.having("nap").total for part in snapshots(machine))
    assert before >= 330_000 and after < 200_000 and before + after >= 380_000
