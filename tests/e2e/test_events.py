"""Each kind of event, rate, group and region, on workloads whose answer is known."""

import os
import re

import pytest

from harness import Stacks, need

GETPPID = "syscalls:sys_enter_getppid"
WITH_GUEST = pytest.mark.machines("host", "6.1")


def split(stacks):
    return stacks.having("main", "often").total, stacks.having("main", "seldom").total


def of_event(stacks, name):
    return stacks.where(lambda stack: stack[0] == name)


def perf(machine, *arguments, **how):
    """perf mounts tracefs, so it gets mounts of its own."""
    return machine.start("unshare", "-m", need("perf"), *arguments, **how)


@pytest.mark.slow
def test_a_storm_of_system_calls_is_counted_exactly_with_whole_stacks(machine):
    storm = machine.build("storm.c", "-fomit-frame-pointer")
    profile = machine.record("-e", GETPPID, "--", storm, 4_000_000)
    assert profile.stacks.having("_start", "main", "caller_a").total == 4_000_000
    assert profile.stacks.having("_start", "main", "caller_b").total == 1_000_000
    assert profile.stacks.total == 5_000_000
    assert profile.counts["lost"] == profile.stats["truncated"] == 0


@pytest.mark.slow
def test_distinct_paths_stay_distinct(machine):
    paths = machine.build("call_paths.c", "-fomit-frame-pointer")
    stacks = machine.record("-e", GETPPID, "--", paths, 50_000).stacks
    assert len(stacks) == stacks.having("_start", "main", "left").total == 50_000


def test_perf_beside_us_still_counts_what_we_reject(machine):
    machine.write(
        "zero.c",
        f"""#include <hybtrace/filter.h>
        SEC("tp/{GETPPID.replace(":", "/")}") int quiet(void *context) {{ return 0; }}
        int hybtrace_filter(struct hybtrace_sample *sample) {{ return HYBTRACE_DROP; }}""",
    )
    need("clang")
    recording = machine.start_record("-e", GETPPID, "--filter", "comm=nobody", "--bpf", "zero.c")
    counted = perf(machine, "stat", "-x,", "-e", GETPPID, machine.build("storm.c"), 4000).wait()
    profile = recording.stop()
    assert counted.stderr.startswith("5000,")
    assert profile.counts["filtered"] >= 5000 and profile.counts["recorded"] == 0


@WITH_GUEST
@pytest.mark.parametrize(
    "event, kind",
    [
        ("page-faults", "faults"),
        ("minor-faults:u", "faults"),
        ("syscalls:sys_exit_write", "writes"),
        ("uprobe:{}:probed", "calls"),
        ("uretprobe:{}:probed", "calls"),
        ("usdt:{}:hits:call", "calls"),
        ("uprobe:libc:malloc", "mallocs"),
        ("mem:0x70000000/8:w", "stores"),
    ],
)
def test_each_kind_of_event_counts_every_hit(machine, event, kind):
    hits = machine.build("hits.c")
    profile = machine.record("-e", event.format(hits), "--", hits, kind, 400)
    assert split(profile.stacks) == (400, 100)


def test_context_switches_are_charged_to_the_sleeper(machine):
    stacks = machine.record("-e", "cs", "--", machine.build("hits.c"), "sleeps", 100).stacks
    often, seldom = split(stacks)
    assert 95 <= often < 150 and 20 <= seldom < 50


@pytest.mark.machines("6.1")
def test_kprobes_see_arguments_and_results(machine):
    hits = machine.build("hits.c")
    events = "kprobe:ksys_write,kretprobe:ksys_write"
    expression = "arg2>=2 && retval=-9"
    stacks = machine.record("-e", events, "--filter", expression, "--", hits, "writes", 400).stacks
    assert split(of_event(stacks, "kprobe:ksys_write")) == (300, 75)
    assert split(of_event(stacks, "kretprobe:ksys_write")) == (100, 25)
    typo = machine.hybtrace("-e", "kprobe:ksys_wirte", "--", "true", status=2)
    assert "did you mean ksys_write" in typo.stderr


def test_a_cxx_function_goes_by_its_readable_name(machine):
    machine.write(
        "overloads.cc",
        """namespace app { [[gnu::noipa]] void f(int) {} [[gnu::noipa]] void f(char) {} }
        int main() { app::f(1); app::f('a'); app::f('b'); }""",
    )
    program = machine.build(machine.directory / "overloads.cc")
    assert machine.record("-e", f"uprobe:{program}:app::f", "--", program).stacks.total == 3


def test_a_glob_gives_each_tracepoint_its_own_series(machine):
    storm = machine.build("storm.c")
    stacks = machine.record("-e", "syscalls:sys_*_getp[gp]*", "--", storm, 400).stacks
    assert dict(stacks.grouped(lambda stack: stack[:1])) == {
        (GETPPID,): 500,
        ("syscalls:sys_exit_getppid",): 500,
    }


@pytest.mark.parametrize(
    "options, samples",
    [
        (["-e", f"{GETPPID}:period=10"], [500]),
        (["-e", f"{GETPPID}/period=50/", "-c", 10], [100]),
        (["-e", f"{GETPPID},uprobe:libc:getppid", "-c", "100,20"], [50, 250]),
        (["-e", GETPPID, "-e", "syscalls:sys_exit_getppid", "-c", ",25"], [5000, 200]),
        (["-e", f"{GETPPID},{GETPPID}", "-c", "10,100"], [500, 50]),
        (["-e", GETPPID, "-e", "syscalls:sys_exit_getppid", "-c", 5], [1000, 1000]),
    ],
)
def test_periods_thin_the_samples_and_keep_the_totals(machine, options, samples):
    profile = machine.record(*options, "--", machine.build("storm.c"), 4000)
    assert [event["recorded"] for event in profile.stats["events"]] == samples
    assert profile.stacks.having("caller_a").total == 4000 * len(samples)
    assert profile.stacks.total == 5000 * len(samples)


@pytest.mark.slow
def test_a_software_event_takes_a_period(machine):
    hits = machine.build("hits.c")
    profile = machine.record("-e", "faults:period=10", "--", hits, "faults", 40_000)
    assert split(profile.stacks) == pytest.approx((40_000, 10_000), rel=0.05)
    assert profile.stacks.total == 10 * profile.counts["recorded"]


@pytest.mark.slow
def test_frequencies_go_by_position_and_weights_follow_periods(machine):
    events = f"cpu-clock,task-clock,cpu-clock:freq=2000,cpu-clock/freq=500,name=own/,{GETPPID}"
    options = ("-e", events, "-F", "200,,7,7,100")
    # The kernel skips the ticks that fall inside a tracepoint's program, so these run apart.
    profile = machine.record(*options, "--", machine.build("split.c"), 500)
    counts = [event["recorded"] for event in profile.stats["events"]]
    seconds = counts[2] / 2000
    assert counts[:4] == pytest.approx([rate * seconds for rate in (200, 999, 2000, 500)], rel=0.3)
    profile = machine.record(*options, "--", machine.build("storm.c"), 1_000_000)
    assert profile.stats["events"][4]["recorded"] < 1000
    assert of_event(profile.stacks, GETPPID).total == pytest.approx(1_250_000, rel=0.1)


def test_a_rate_above_the_limit_is_lowered_with_a_warning(machine):
    limit = int(machine.read("/proc/sys/kernel/perf_event_max_sample_rate"))
    profile = machine.record("-F", limit + 1, "--stacks", "none", "--", "true")
    assert "perf_event_max_sample_rate" in profile.stderr
    at_most = machine.record("-F", "max", "--stacks", "none", "--", "true")
    assert f"cpu-clock at {min(limit, 100_000)} Hz" in at_most.stderr


@WITH_GUEST
@pytest.mark.parametrize("group", ["{}", "{{{}}}"])
def test_members_of_a_group_sample_for_themselves(machine, group):
    hits = machine.build("hits.c")
    events = group.format("page-faults,minor-faults,syscalls:sys_enter_munmap")
    stacks = machine.record("-e", events, "--", hits, "faults", 400).stacks
    assert len(stacks.keys_first()) == 3
    assert {split(of_event(stacks, name)) for name in stacks.keys_first()} == {(400, 100)}


def test_only_a_weak_group_may_be_split(machine):
    hits = machine.build("hits.c")
    events = "faults,minor-faults:D"  # only a leader can be pinned
    stacks = machine.record("-e", events, "--", hits, "faults", 400).stacks
    assert split(stacks) == (800, 200)
    refusal = machine.hybtrace("-e", f"{{{events}}}", "--", "true", status=1)
    assert "cannot be in one group with faults" in refusal.stderr


@WITH_GUEST
@pytest.mark.parametrize("leader", ["page-faults", "syscalls:sys_enter_munmap"])
def test_a_leader_charges_its_siblings_advance_to_the_stack(machine, leader):
    hits = machine.build("hits.c")
    group = f"{{{leader},syscalls:sys_enter_mmap,syscalls:sys_enter_getppid}}:S"
    pinned = ("taskset", "-c", min(os.sched_getaffinity(0)) if machine.name == "host" else 0)
    machine.start(*pinned, machine.build("storm.c"), 10**9)
    machine.record("-e", group, "-o", "all.pb.gz", "--", *pinned, hits, "faults", 4000)

    def charged(sibling):
        machine.hybtrace("report", "all.pb.gz", "--value", sibling, "-o", "one.folded")
        return Stacks.parse(machine.read("one.folded"))

    assert split(charged("syscalls:sys_enter_mmap")) == (4000, 1000)
    assert charged(GETPPID).total == 0, "a neighbour's calls were charged to the target"


@pytest.mark.slow
def test_a_clock_that_leads_takes_nothing_from_idle_time(machine):
    script = 'for i in 1 2 3 4 5; do sleep 0.1; "$0" 100000; done'
    command = ("sh", "-c", script, machine.build("storm.c"))
    profile = machine.record("-e", "{task-clock,cpu-clock}:S", "--value", "cpu-clock", *command)
    assert profile.stacks.total == pytest.approx(profile.counts["recorded"] * 1001, rel=0.3)


@WITH_GUEST
def test_data_addresses_fall_in_the_regions_of_their_time(machine):
    regions = machine.build("data_regions.c", "-fno-stack-clash-protection")
    stacks = machine.record("-e", "page-faults", "--by", "region", "--", regions).stacks
    assert dict(stacks.having("touch").grouped(lambda stack: stack[:1])) == {
        ("region=[heap]",): 100,
        ("region=[stack]",): 200,
        ("region=[anon]",): 300,
        ("region=[shm]",): 450,
        (f"region={machine.directory}/data",): 500,
    }


@WITH_GUEST
@pytest.mark.parametrize(
    "event, weight, kind, total",
    [
        ("syscalls:sys_enter_write", "args.count", "writes", 1000),
        ("syscalls:sys_exit_write", "retval", "writes", 600),
        ("uprobe:libc:malloc", "arg0", "mallocs", 40_000),
    ],
)
def test_weight_sums_an_argument(machine, event, weight, kind, total):
    hits = machine.build("hits.c")
    stacks = machine.record("-e", event, "--weight", weight, "--", hits, kind, 400).stacks
    assert split(stacks) == (total, total // 4)


@WITH_GUEST
def test_by_takes_numbers_and_text_from_the_event(machine):
    hits = machine.build("hits.c")
    event = f"usdt:{hits}:hits:call"
    options = ("--by", "arg0,arg1:string,arg2", "--stacks", "none")
    assert dict(machine.record("-e", event, *options, "--", hits, "calls", 16).stacks) == {
        ("arg0=0", "arg1:string=even", "arg2=5"): 5,
        ("arg0=1", "arg1:string=odd", "arg2=-7"): 5,
        ("arg0=2", "arg1:string=even", "arg2=5"): 5,
        ("arg0=3", "arg1:string=odd", "arg2=-7"): 5,
    }


@pytest.mark.parametrize(
    "event",
    [
        "cycles:u",
        "instructions:k",
        "branch-misses:uh",
        "ref-cycles:H",
        "stalled-cycles-backend:ID",
        "L1-dcache-load-misses",
        "dTLB-store-misses:G",
        "LLC-prefetches",
        "r1a8:uk",
        "mem:0x1000/2:w",
    ],
)
def test_encodings_match_perf(machine, event):
    def attributes(text):
        pairs = re.findall(r"(\w+)\W+(0x[0-9a-f]+|\d+)\b", text)
        wanted = "type config precise_ip pinned bp_type exclude_user exclude_kernel exclude_hv"
        wanted += " exclude_idle exclude_host"
        return {name: int(value, 0) for name, value in pairs if name in wanted.split()}

    theirs = perf(machine, "stat", "-vv", "-e", event, "true").wait(None).stderr
    theirs = attributes(theirs.split("perf_event_attr:")[1].split("-----")[0])
    ours = machine.hybtrace("stat", "-v", "-e", event, "true", status=None).stderr
    ours = attributes(re.search(r"^opening .*?: (.*)", ours, re.MULTILINE)[1])
    assert {name: value for name, value in ours.items() if value} == theirs


@pytest.mark.parametrize(
    "event, message",
    [
        ("page-fault", "did you mean page-faults?"),
        ("syscalls:sys_enter_raed", "did you mean syscalls:sys_enter_read?"),
        ("cs,faults:period=x", "\n  cs,faults:period=x\n                   ^\n"),
    ],
)
def test_a_wrong_spec_is_explained(machine, event, message):
    assert message in machine.hybtrace("-e", event, "--", "true", status=2).stderr


@pytest.mark.machines("6.1")
def test_an_event_that_the_host_lacks_names_another(machine):
    for command in ("record", "stat"):
        refusal = machine.hybtrace(command, "-e", "cycles", "--", "true", status=1).stderr
        assert "no hardware counters" in refusal and "use cpu-clock" in refusal


@WITH_GUEST
def test_list_shows_what_opens_and_mounts_nothing(machine):
    mounts = machine.read("/proc/self/mounts")
    listing = machine.hybtrace("list").stdout
    assert re.search(r"^syscalls:sys_enter_openat .* filename \(const char \*\)", listing, re.M)
    counters = [line.split()[0] for line in listing.splitlines() if ":" not in line.split()[0]]
    assert {"cpu-clock", "page-faults", "off-cpu"} <= set(counters)
    for name in [name for name in counters if name not in ("off-cpu", "wall")][:30]:
        machine.hybtrace("stat", "-a", "-d", "1ms", "-e", name)
    narrowed = machine.hybtrace("list", "sched:*").stdout.splitlines()
    assert narrowed and all(line.startswith("sched:") for line in narrowed)
    assert machine.read("/proc/self/mounts") == mounts
