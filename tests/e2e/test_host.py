"""Hosts that differ, limit or forbid. Whatever changes a machine is done in a guest."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest

from harness import EVERYWHERE, GUESTS, Stacks
from harness.guest import Guest

CAP_BPF_AND_PERFMON = f"{1 << 39 | 1 << 38:x}"
CPU_1 = "/sys/devices/system/cpu/cpu1/online"


@contextlib.contextmanager
def setting(guest, path, value):
    assert guest.name in GUESTS
    before = guest.read(path)
    guest.write(path, str(value))
    try:
        yield
    finally:
        guest.write(path, before)


def sysctl(guest, name, value):
    return setting(guest, f"/proc/sys/kernel/{name}", value)


def work(machine, milliseconds=200):
    return (machine.build("lifetime.c"), "work", milliseconds)


def assert_profiled(stacks, at_least=20):
    assert stacks.having("_start", "main", "work").total >= at_least, stacks
    assert not stacks.having("[truncated]", "work")


def unprivileged(machine, mask, *arguments, under=(), **how):
    """Runs hybtrace as nobody, who may not be able to reach the checkout."""
    words = [machine.binary, *arguments]
    for i, word in enumerate(words):
        if isinstance(word, Path):
            words[i] = machine.directory / word.name
            shutil.copy(word, words[i])
    machine.need_root()
    return machine.run(*under, machine.build("confine.c"), mask, *words, **how)


def abilities(report):
    return {m[1]: m[2] for m in re.finditer(r"^(\S.*?)  +(yes|no .*)$", report, re.MULTILINE)}


@pytest.mark.machines(*EVERYWHERE)
def test_check_as_root(machine):
    machine.need_root()
    report = machine.hybtrace("check").stdout
    found = abilities(report)
    for name in ("CPU profiles", "off-cpu and wall", "tracepoints", "uprobes and USDT"):
        assert found[name] == "yes"
    assert all(answer == "yes" or ";" in answer for answer in found.values()), "no remedy"
    if machine.name != "host":
        assert found["kprobes"] == "yes"
        assert (found["hardware counters"] == "yes") == (machine.name == "arm64")
        # Debian's release name says 6.1.0, whatever the patch level.
        version = re.search(r"Debian ([\d.]+)", machine.run("uname", "-v").stdout)[1]
        assert report.startswith(f"Linux {version},")


def test_without_privilege_the_remedy_is_named(machine):
    for arguments in (["--", "true"], ["-a"], ["stat", "-a"], ["-a", "-e", "off-cpu"]):
        (line,) = unprivileged(machine, 0, *arguments, status=1).stderr.splitlines()
        assert "run as root, or grant CAP_BPF, CAP_PERFMON" in line
    found = abilities(unprivileged(machine, 0, "check", status=1).stdout)
    assert "CAP_BPF, CAP_PERFMON" in found["CPU profiles"]


@pytest.mark.machines("6.1", "6.12")
def test_two_capabilities_do_where_the_kernel_allows_it(machine):
    with sysctl(machine, "perf_event_paranoid", 2):
        result = unprivileged(machine, CAP_BPF_AND_PERFMON, "--", *work(machine))
    stacks = Stacks.parse(result.stdout)
    assert_profiled(stacks)
    assert stacks.having("do_syscall_64_[k]")


@pytest.mark.machines("6.1")
def test_two_capabilities_do_for_time_off_the_cpu(machine):
    """Its programs probe for a type that this kernel lacks."""
    with sysctl(machine, "perf_event_paranoid", 2):
        result = unprivileged(machine, CAP_BPF_AND_PERFMON, "-e", "off-cpu", "--", "usleep", 50_000)
    assert Stacks.parse(result.stdout).having("*nanosleep_[k]")


@pytest.mark.machines("6.1")
def test_check_explains_debians_paranoia(machine):
    with sysctl(machine, "perf_event_paranoid", 3):
        report = unprivileged(machine, CAP_BPF_AND_PERFMON, "check", status=1).stdout
    assert "lacks CAP_SYS_ADMIN;" in abilities(report)["CPU profiles"]


@pytest.mark.machines("6.12")
def test_lockdown(machine):
    """It cannot be lifted again, so this takes a guest of its own."""
    with contextlib.closing(Guest(machine.name)) as guest:
        guest.begin(machine.directory)
        guest.run("mount", "-t", "securityfs", "none", "/sys/kernel/security")
        guest.write("/sys/kernel/security/lockdown", "integrity")
        assert_profiled(guest.record("--", *work(guest)).stacks)
        guest.write("/sys/kernel/security/lockdown", "confidentiality")
        (line,) = guest.hybtrace("--", "true", status=1).stderr.splitlines()
        assert "locked down" in line or "hybtrace check" in line
        assert "locked down" in abilities(guest.hybtrace("check", status=1).stdout)["CPU profiles"]


@pytest.mark.machines("6.1", "6.12")
def test_a_cpu_is_offline_and_then_comes_online(machine):
    with setting(machine, CPU_1, 0):
        assert "1" in machine.hybtrace("-C", 1, "-d", 1, status=None).stderr
        recording = machine.start_record("-v", "--filter", "comm=lifetime", "--by", "cpu")
        machine.run(*work(machine))
        for online_count in (1, 2):
            machine.write(CPU_1, "0")
            machine.write(CPU_1, "1")
            machine.wait_until(
                lambda: recording.process.stderr.count("cpu-clock on CPU 1:") >= online_count,
                "hybtrace has opened its event there",
            )
            machine.run("taskset", "-c", 1, *work(machine, 1000))
    stacks = recording.stop().stacks
    first = stacks.having("cpu=0", "work").total
    assert_profiled(stacks.having("cpu=0"))
    assert_profiled(stacks.having("cpu=1"), at_least=6 * first)


@pytest.mark.machines("6.1")
def test_without_a_pmu_the_clock_is_suggested(machine):
    (line,) = machine.hybtrace("-e", "cycles", "--", "true", status=1).stderr.splitlines()
    assert "no hardware counters" in line and "cpu-clock" in line


@pytest.mark.machines("6.1", "6.12")
def test_hidden_kernel_addresses_still_have_names(machine):
    with sysctl(machine, "kptr_restrict", 2):
        stacks = machine.record("--", machine.build("storm.c"), 100_000).stacks
    assert stacks.having("caller_a", "do_syscall_64_[k]"), stacks


@pytest.mark.machines("6.1")
def test_a_rate_above_the_kernels_limit_is_lowered(machine):
    with sysctl(machine, "perf_event_max_sample_rate", 500):
        profile = machine.record("--", *work(machine))
    assert "500 Hz" in profile.stderr and "perf_event_max_sample_rate" in profile.stderr
    assert_profiled(profile.stacks)


@pytest.mark.machines("6.1", "6.12")
def test_throttling_is_reported(machine):
    recording = machine.start_record("-F", 3000, "--filter", "comm=lifetime")
    with sysctl(machine, "perf_event_max_sample_rate", 500):
        machine.run(*work(machine))
    profile = recording.stop()
    assert profile.stats["throttled"] > 0
    assert "throttled cpu-clock" in profile.stderr


@pytest.mark.machines("6.1", "6.12")
def test_skipped_samples_are_reported(machine):
    """The kernel runs no program of a perf event on a CPU that is inside a tracepoint's."""
    other = machine.start_record(
        "-e", "syscalls:sys_enter_getppid", "--unwind", "user", "--filter", "comm=storm"
    )
    profile = machine.record("--", machine.build("storm.c"), 30_000)
    other.process.kill()
    assert profile.stats["skipped"] > 0.1 * profile.counts["seen"]
    assert "The kernel skipped about" in profile.stderr


def limited(option):
    return ("sh", "-c", f'ulimit {option}; exec "$@"', "sh")


@pytest.mark.parametrize("option", ["-S -n 16", "-l 64"])
def test_a_limit_is_adapted_to_and_the_command_keeps_it(machine, option):
    script = f'ulimit {option.rsplit(" ", 1)[0]}; exec "$@"'
    profile = machine.record("--", "sh", "-c", script, "sh", *work(machine), under=limited(option))
    assert_profiled(profile.stacks)
    assert profile.stdout.strip() == option.split()[-1]


@pytest.mark.parametrize("limit", range(8, 56, 4))
def test_too_few_descriptors_are_named_or_do_no_harm(machine, limit):
    machine.need_root()
    argv = (*limited(f"-n {limit}"), machine.binary, "--", *work(machine, 60))
    result = machine.run(*argv, status=None)
    if result.status == 0 and "ulimit -n" not in result.stderr:
        assert_profiled(Stacks.parse(result.stdout))
    else:
        assert result.status in (0, 1) and "ulimit -n" in result.stderr


@pytest.mark.machines("6.1")
def test_little_locked_memory_does_without_root(machine):
    with sysctl(machine, "perf_event_paranoid", 2):
        arguments = ("--", *work(machine))
        result = unprivileged(machine, CAP_BPF_AND_PERFMON, *arguments, under=limited("-l 64"))
    assert_profiled(Stacks.parse(result.stdout))


@pytest.mark.machines("6.1")
def test_the_rings_of_many_cpus_share_the_locked_memory_equally(boot_guest):
    guest = boot_guest(cpu_count=8)
    guest.write("/proc/sys/kernel/perf_event_paranoid", "2")
    # The command prints the mappings of its parent, hybtrace.
    command = ("--", "sh", "-c", "cat /proc/$PPID/maps >&2")
    for options, rings_per_cpu in (
        (["--by", "region", "-e", "faults"], 1),
        (["--flight", "10m"], 2),
    ):
        maps = unprivileged(
            guest, CAP_BPF_AND_PERFMON, *options, *command, under=limited("-l 8192")
        ).stderr
        ranges = re.findall(r"^(\w+)-(\w+) .*\[perf_event\]$", maps, re.MULTILINE)
        sizes = [int(end, 16) - int(start, 16) for start, end in ranges]
        ring_sizes = [size for size in sizes if size > 16384]
        assert len(ring_sizes) == 8 * rings_per_cpu
        assert len(set(ring_sizes)) == 1


@pytest.mark.parametrize("ending, status", [("exit 7", 7), ("kill -KILL $$", 137)])
def test_the_commands_failure_is_passed_on_and_the_profile_written(machine, ending, status):
    profile = machine.record(
        "--", "sh", "-c", f'"$@"; {ending}', "sh", *work(machine), status=status
    )
    assert_profiled(profile.stacks)


@pytest.mark.machines("6.1", "6.12")
def test_a_32_bit_process_is_whole_or_says_that_it_is_not(machine):
    program = machine.build("narrow.c", "-m32", "-nostdlib", "-static", "-fno-pie")
    stacks = machine.record("--", program).stacks.in_user_space().having("inner")
    assert stacks.total >= 20
    assert set(stacks) <= {("[truncated]", "inner"), ("_start", "outer", "inner")}


def assert_instructions_of_split(count, millions):
    """Each of its steps is the same few instructions. The guest's PMU counts one cycle for each."""
    per_step = count / (10 * sum(50000 + m * 7919 % 100000 for m in range(millions)))
    assert 3 <= round(per_step) <= 6 and per_step == pytest.approx(round(per_step), rel=0.04)


@pytest.mark.machines("arm64")
@pytest.mark.parametrize("event", ["cycles:u", "cycles:period=100003"])
def test_cycles_are_sampled(machine, event):
    profile = machine.record("-e", event, "-F", 9973, "--", machine.build("split.c"), 30)
    stacks = profile.stacks.having("_start", "main", "descend", "spin")
    assert_instructions_of_split(stacks.total, 30)
    for caller, share in (("half", 0.5), ("third", 0.3), ("fifth", 0.2)):
        assert stacks.share(caller) == pytest.approx(share, abs=0.05)


@pytest.mark.machines("arm64")
def test_instructions_are_sampled(machine):
    """QEMU notices this counter's overflow only every few million, so the period is long."""
    profile = machine.record(
        "-e", "instructions", "-c", 20_000_003, "--", machine.build("split.c"), 200
    )
    assert_instructions_of_split(profile.stacks.having("_start", "descend", "spin").total, 200)


@pytest.mark.machines("arm64")
def test_a_group_charges_instructions_to_the_stacks_of_cycles(machine):
    options = ("-e", "{cycles,instructions}:S", "-c", 100003, "--value", "instructions")
    stacks = machine.record(*options, "--", machine.build("split.c"), 30).stacks.having("spin")
    assert_instructions_of_split(stacks.total, 30)
    assert stacks.share("half") == pytest.approx(0.5, abs=0.05)


@pytest.mark.machines("arm64")
def test_stat_counts_cycles_and_instructions(machine):
    argv = ("stat", "-x,", "-e", "{cycles:u,instructions:u}", "--", machine.build("split.c"), 30)
    rows = [line.split(",") for line in machine.hybtrace(*argv).stderr.splitlines()]
    counts = {row[2]: int(row[0]) for row in rows if row[0].isdigit()}
    assert_instructions_of_split(counts["cycles:u"], 30)
    assert_instructions_of_split(counts["instructions:u"], 30)


@pytest.mark.machines("arm64")
def test_more_events_than_counters_are_scaled_or_refused(machine):
    events = ",".join(["instructions"] * 9)
    assert "counters" in machine.hybtrace("-e", f"{{{events}}}", "--", "true", status=1).stderr
    profile = machine.record("-e", events, "-c", 1000003, "--", machine.build("split.c"), 30)
    assert "scaled up" in profile.stderr
