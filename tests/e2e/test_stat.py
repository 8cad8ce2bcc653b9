"""hybtrace stat, by plain counters and by BPF, against perf stat."""

import csv
import json
import signal

import pytest

from harness import need

GETPPID = "syscalls:sys_enter_getppid"
# A filter that holds for every thread, but takes the counting into BPF.
BOTH_WAYS = pytest.mark.parametrize("how", [[], ["--filter", "pid>0"]], ids=["plain", "bpf"])


def rows(text):
    return [line.split(",") for line in text.splitlines() if line and line[0] != "#"]


def totals(text):
    return {row[2]: float(row[0]) for row in rows(text)}


@BOTH_WAYS
@pytest.mark.slow
def test_totals_agree_with_perf_on_the_same_run(machine, how):
    """perf attaches to our command while that is stopped, before it does its work."""
    events = "task-clock,page-faults,syscalls:sys_enter_munmap"
    hits = machine.build("hits.c")
    script = f"kill -STOP $$; exec {hits} faults 200000"
    ours = machine.start(machine.binary, "stat", "-x,", "-e", events, *how, "sh", "-c", script)

    def stopped_child():
        children = machine.read(f"/proc/{ours.pid}/task/{ours.pid}/children").split()
        return next((c for c in children if ") T" in machine.read(f"/proc/{c}/stat")), None)

    machine.wait_until(stopped_child, "the workload has stopped")
    pid = stopped_child()
    theirs = machine.start(
        *("unshare", "-m", need("perf"), "stat", "-x,", "-e", events, "-p", pid, "--"),
        *("sh", "-c", f"kill -CONT {pid}; while kill -0 {pid} 2>/dev/null; do sleep 0.05; done"),
    )
    ours, theirs = totals(ours.wait().stderr), totals(theirs.wait().stderr)
    assert ours == pytest.approx(theirs, rel=0.02)
    assert ours["page-faults"] == pytest.approx(250_000, rel=0.01)


@BOTH_WAYS
def test_tracepoint_counts_equal_perfs(machine, how):
    events = f"{GETPPID},raw_syscalls:sys_enter,sched:sched_process_fork"
    command = ("sh", "-c", '"$0" 4000; "$0" 400; true', machine.build("storm.c"))
    ours = totals(machine.hybtrace("stat", "-x,", "-e", events, *how, "--", *command).stderr)
    theirs = machine.run("unshare", "-m", need("perf"), "stat", "-x,", "-e", events, *command)
    assert ours == totals(theirs.stderr)
    assert ours[GETPPID] in (5500, 5501)  # the shell may call it too


@pytest.mark.machines("host", "6.1", "6.12")
@pytest.mark.slow
def test_a_filter_and_by_split_the_counters_by_task(machine):
    programs = [machine.build("storm.c", name=f"stat-{name}") for name in ("a", "b", "c")]
    calls = 200_000 if machine.name == "host" else 10_000
    script = f'"$0" {10 * calls} & "$1" {calls} & "$2" {calls}; wait'
    options = ("-e", f"task-clock,{GETPPID}", "--filter", "comm~'stat-[ab]'", "--by", "comm")
    result = machine.hybtrace("stat", "-x,", *options, "--", "sh", "-c", script, *programs)
    found = {(row[0], row[3]): float(row[1]) for row in rows(result.stderr)}
    assert found.pop(("stat-a", GETPPID)) == 12.5 * calls
    assert found.pop(("stat-b", GETPPID)) == 1.25 * calls
    assert found.pop(("stat-a", "task-clock")) > found.pop(("stat-b", "task-clock")) > 0
    assert not found


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "?", "'"])
def test_a_thread_name_stays_one_text_field_in_a_spreadsheet(machine, separator):
    expected_fields = {
        "=1+1": "'=1+1",
        "+A1": "'+A1",
        "-2+3": "'-2+3",
        "@SUM(A1)": "'@SUM(A1)",
        "\uff1d1": "'\uff1d1",
        '"=1': '"=1',
        'a"b': 'a"b',
        "b\n=1": "b?=1",
        f"c{separator}=1": "c?=1",
        "-2": "-2",
    }
    command = (machine.build("hostile_name.c"), *expected_fields)
    options = ("-x", separator, "--by", "comm", "-e", "task-clock", "-o", "totals.csv")
    machine.hybtrace("stat", *options, "--", *command)
    table = list(csv.reader(machine.read("totals.csv").splitlines(), delimiter=separator))
    assert {row[0] for row in table} - {"hostile_name"} == set(expected_fields.values())
    assert {row[3] for row in table} == {"task-clock"}


def test_uid_applies_to_plain_counters(machine):
    command = ("--", machine.build("storm.c"), 400)
    for user, expected_count in ((0, 500), (65534, 0)):
        result = machine.hybtrace("stat", "-x,", "-e", GETPPID, "-u", user, *command)
        assert totals(result.stderr) == {GETPPID: expected_count}


def test_a_thread_that_never_leaves_its_cpu_is_charged_in_each_interval(machine):
    spinner = machine.start("sh", "-c", "while :; do :; done")
    options = ("-p", spinner.pid, "-e", "task-clock", "--interval", "100ms", "-d", "450ms")
    machine.hybtrace("stat", *options, "--json", "-o", "totals.json")
    lines = [json.loads(line) for line in machine.read("totals.json").splitlines()]
    assert len(lines) >= 3
    assert all(0 < line["metric-value"] < 1.1 for line in lines[:-1])


@BOTH_WAYS
def test_intervals_add_up_to_the_whole(machine, how):
    storm = machine.build("storm.c")
    result = machine.hybtrace("stat", "-x,", "-I", 20, "-e", GETPPID, *how, storm, 400_000)
    assert len(rows(result.stderr)) > 2
    assert sum(int(row[1]) for row in rows(result.stderr)) == 500_000


def test_probes_are_counted_in_children(machine):
    hits = machine.build("hits.c")
    command = ("sh", "-c", '"$0" calls 400; "$0" calls 40', hits)
    result = machine.hybtrace("stat", "-x,", "-e", f"usdt:{hits}:hits:call", "--", *command)
    assert list(totals(result.stderr).values()) == [550]


@BOTH_WAYS
def test_the_table_has_ratios_and_the_status_is_the_commands(machine, how):
    result = machine.hybtrace("stat", *how, "--", "sh", "-c", "echo out; exit 3", status=3)
    assert result.stdout == "out\n"
    assert "CPUs utilized" in result.stderr and "page-faults" in result.stderr


def test_whole_cpus_count_until_a_signal(machine):
    counting = machine.start(machine.binary, "stat", "-C", 0, "-e", "cpu-clock", "--json")
    counting.wait_for("^Recording")
    machine.run("sleep", 0.2)
    counting.signal(signal.SIGINT)
    line = json.loads(counting.wait().stderr.splitlines()[-1])
    assert line["metric-value"] == pytest.approx(1, abs=0.1)


def test_a_clock_cannot_be_split_by_mode(machine):
    refusal = machine.hybtrace("stat", "--filter", "mode=user", "--", "true", status=2)
    assert "use :u or :k" in refusal.stderr


@pytest.mark.machines("arm64")
def test_hardware_counters_go_to_the_threads_that_match(machine):
    programs = [machine.build("split.c", name=name) for name in ("wanted", "other")]
    events = ("-x,", "-e", "cycles:u,instructions:u")
    alone = totals(machine.hybtrace("stat", *events, programs[0], 3).stderr)
    both = ("sh", "-c", '"$0" 3 & "$1" 6; wait', *programs)
    filtered = machine.hybtrace("stat", *events, "--filter", "comm~want*", "--", *both).stderr
    assert totals(filtered) == pytest.approx(alone, rel=0.05)
    assert "insn per cycle" in filtered
