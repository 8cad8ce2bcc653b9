"""Return probes leave a program's control flow alone, and see exactly the calls that return."""

import re
from collections import Counter

import pytest

from harness import BUILD, EVERYWHERE, WORKLOADS, Stacks, need
from harness.folded import user_frames
from harness.tools import output_of
from test_stacks import SHAPES, assert_whole, own_frames

SOURCES = WORKLOADS / "returns"
BOTH_ARCHITECTURES = pytest.mark.machines("host", "arm64")
GETPPID = ("-e", "syscalls:sys_enter_getppid")
ROUNDS = 40
GOROUTINE_COUNT = 8
EXIT_FUNCTIONS = ("tail_call", "plt", "indirect", "switch", "cold_part", "recursion", "mutual")


def build_workload(machine, source, *flags, **options):
    if source.endswith(".cc"):
        flags += ("-static-libstdc++", "-static-libgcc")
    if not source.endswith(".go"):
        return machine.build(SOURCES / source, *flags, **options)
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[machine.architecture]
    environment = (f"GOCACHE={BUILD}/go-cache", "GOPROXY=off", f"GOARCH={architecture}")
    program = BUILD / "workloads" / f"{source.removesuffix('.go')}-{architecture}"
    output_of("env", *environment, need("go"), "build", "-o", program, SOURCES / source)
    return machine.put(program)


def get_gate_options(program, function):
    return f"--gate-on=uprobe:{program}:{function}", f"--gate-off=uretprobe:{program}:{function}"


def record_unchanged(machine, options, program, *arguments):
    """Records a command, and asserts that it prints the same lines as without a tracer."""
    expected = machine.run(program, *arguments).stdout
    profile = machine.record(*options, "--", program, *arguments)
    assert expected and sorted(profile.stdout.splitlines()) == sorted(expected.splitlines())
    return profile


def count_by_result(stacks):
    """Maps each retval to its count, for stacks recorded with --by retval."""
    counts = Counter()
    for stack, count in stacks.items():
        (key,) = (frame for frame in stack if frame.startswith("retval="))
        counts[int(key.removeprefix("retval="), 0)] += count
    return counts


def get_leaves(stacks):
    return {user_frames(stack)[-1] for stack in stacks}


def get_other_tracer(machine, program, *functions):
    """The words that run a position-independent program with the kernel's uretprobes in it."""
    symbols = output_of(need("nm"), program)
    offsets = (re.search(rf"(\w+) \w {name}$", symbols, re.M)[1] for name in functions)
    return build_workload(machine, "kernel_uretprobe.c"), program, ",".join(offsets)


@BOTH_ARCHITECTURES
@pytest.mark.parametrize(
    "source, function, caller, scale",
    [
        ("exceptions.cc", "handle", "main", 1),
        ("long_jumps.c", "handle", "run_round", 1),
        ("goroutines.go", "main.handle", "main.callAndRecover", GOROUTINE_COUNT),
    ],
)
def test_only_calls_that_return_are_counted(machine, source, function, caller, scale):
    program = build_workload(machine, source)
    options = ("-e", f"uretprobe:{program}:{function}", "--by", "retval")
    profile = record_unchanged(machine, options, program, ROUNDS)
    assert count_by_result(profile.stacks) == dict.fromkeys(range(4), scale * ROUNDS // 5)
    assert get_leaves(profile.stacks) == {caller}
    assert profile.counts["lost"] == 0
    # On arm64, Go before 1.21 leaves frame pointers stale when it moves a stack.
    if (source, machine.name) != ("goroutines.go", "arm64"):
        assert profile.stats["truncated"] == 0


@BOTH_ARCHITECTURES
def test_coroutines_return_to_their_own_callers(machine):
    program = build_workload(machine, "coroutines.c")
    options = ("-e", f"uretprobe:{program}:handle", "--by", "retval")
    profile = record_unchanged(machine, options, program, 1000)
    assert profile.stdout == "first=749 second=249\n"
    assert count_by_result(profile.stacks.having("run_first")) == {0: 749}
    assert count_by_result(profile.stacks.having("run_second")) == {1: 249}
    assert profile.stacks.total == 998


@BOTH_ARCHITECTURES
@pytest.mark.parametrize(
    "source, flags, function, expected_count",
    [
        ("exceptions.cc", (), "handle", ROUNDS),
        ("long_jumps.c", ("-fno-omit-frame-pointer",), "handle", ROUNDS),
        ("long_jumps.c", ("-fomit-frame-pointer",), "handle", ROUNDS),
        ("coroutines.c", (), "handle", 2 * ROUNDS - 2),
        ("goroutines.go", (), "main.handle", 2 * GOROUTINE_COUNT * ROUNDS),
    ],
)
def test_a_gate_is_open_only_inside_the_call(machine, source, flags, function, expected_count):
    program = build_workload(machine, source, *flags)
    options = (*GETPPID, *get_gate_options(program, function))
    profile = record_unchanged(machine, options, program, ROUNDS)
    assert profile.stacks.total == expected_count
    assert not profile.stacks.having("*outside")
    assert "could not be tracked" not in profile.stderr


@pytest.mark.machines("6.1", "arm64")
def test_a_gate_on_a_call_loads_with_every_program(machine):
    """The scheduler's programs leave a gate the least BPF stack."""
    program = build_workload(machine, "long_jumps.c")
    options = ("-e", "wall", *GETPPID, "--filter", "duration<1m", "--by", "state,waker")
    profile = machine.record(*options, *get_gate_options(program, "handle"), "--", program, ROUNDS)
    assert profile.stacks.having("syscalls:*").total == ROUNDS


def test_a_gate_closes_although_its_abandoned_frame_is_intact(machine):
    machine.write(
        "intact.c",
        """#include <setjmp.h>
        #include <unistd.h>
        #define FRAME __attribute__((noipa)) void
        jmp_buf recovery;
        FRAME handle(void) { getppid(); longjmp(recovery, 1); }
        FRAME dispatch(void) { volatile char buffer[2000]; handle(); buffer[0] = 0; }
        FRAME outside(void) { volatile char buffer[4000]; getppid(); buffer[0] = 0; }
        int main(void) { if (!setjmp(recovery)) dispatch(); outside(); }""",
    )
    program = machine.build(machine.directory / "intact.c")
    profile = machine.record(*GETPPID, *get_gate_options(program, "handle"), "--", program)
    assert profile.stacks.total == profile.stacks.having("handle").total == 1


@BOTH_ARCHITECTURES
def test_a_go_function_that_restarts_is_entered_once(machine):
    program = build_workload(machine, "goroutines.go")
    options = ("-e", f"uprobe:{program}:main.growStack", "--stacks", "none")
    assert record_unchanged(machine, options, program, 5).stacks.total == 5 * GOROUTINE_COUNT * 21


def assert_every_result_is_recorded(machine, program, *options):
    events = [f"-euretprobe:{program}:exit_{name}" for name in EXIT_FUNCTIONS]
    profile = record_unchanged(machine, (*events, "--by", "retval", *options), program, 24)
    calls = [line.split() for line in profile.stdout.splitlines()]
    for name in EXIT_FUNCTIONS:
        expected = Counter(int(result) for function, result in calls if function == f"exit_{name}")
        stacks = profile.stacks.having(f"uretprobe:*:exit_{name}")
        assert expected and count_by_result(stacks) == expected, name
    assert profile.counts["lost"] == profile.stats["truncated"] == 0
    return profile.stacks


@pytest.mark.machines("host", "6.1", "arm64")
def test_each_kind_of_exit_gives_its_result_and_caller(machine, unwind="hybrid"):
    program = build_workload(machine, "exits.c")
    stacks = assert_every_result_is_recorded(machine, program, "--unwind", unwind)
    assert get_leaves(stacks) == {"run_rounds", "exit_recursion"}
    assert stacks.having("run_rounds").total == stacks.total


def test_user_space_unwinds_a_return_from_the_caller(machine):
    test_each_kind_of_exit_gives_its_result_and_caller(machine, "user")


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-s -rdynamic"),
        ("gcc", "-s -rdynamic -fcf-protection=full"),
        ("gcc", "-no-pie -fno-pie -fno-plt"),
        ("gcc", "-static"),
        ("gcc", "-O0"),
        ("gcc", "-fno-asynchronous-unwind-tables -fno-jump-tables"),
        ("gcc", "-mindirect-branch=thunk"),
        ("clang-22", "-Os"),
    ],
)
@pytest.mark.slow
def test_exits_are_found_in_any_build(machine, compiler, flags):
    program = build_workload(machine, "exits.c", *flags.split(), compiler=compiler)
    assert_every_result_is_recorded(machine, program, "--stacks", "none")


@BOTH_ARCHITECTURES
@pytest.mark.slow
def test_a_gate_spans_tail_calls_and_recursion(machine):
    """exit_recursion() nests up to 23 calls, and the innermost jumps to add_hundred()."""
    program = build_workload(machine, "exits.c")
    options = (*GETPPID, *get_gate_options(program, "exit_recursion"))
    profile = record_unchanged(machine, options, program, 24)
    assert profile.stacks.total == 2 * 24
    assert profile.stacks.having("exit_recursion").total == 2 * 23
    assert "could not be tracked" not in profile.stderr


@pytest.mark.parametrize("depth, is_complete", [(20_000, True), (140_000, False)])
@pytest.mark.slow
def test_every_return_of_a_deep_recursion_is_recorded_or_lost(machine, depth, is_complete):
    """The table of calls in progress has 131,072 entries."""
    machine.write(
        "deep.c",
        f"""volatile int result;
        __attribute__((noipa)) void descend(int depth) {{
            if (depth > 1) descend(depth - 1);
            result = depth;
        }}
        int main(void) {{ descend({depth}); }}""",
    )
    program = machine.build(machine.directory / "deep.c")
    options = ("-e", f"uretprobe:{program}:descend", "--stacks", "none")
    counts = machine.record(*options, "--", program).counts
    assert counts["recorded"] + counts["lost"] == depth
    assert (counts["lost"] == 0) == is_complete


@pytest.mark.slow
def test_a_gate_warns_of_more_coroutines_than_it_tracks(machine):
    machine.write(
        "many.c",
        """#include <ucontext.h>
        ucontext_t scheduler, coroutine;
        char stacks[10][16384];
        __attribute__((noipa)) void handle(void) { swapcontext(&coroutine, &scheduler); }
        int main(void) {
            for (int i = 0; i < 10; i++) {
                getcontext(&coroutine);
                coroutine.uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = sizeof(stacks[i]) };
                makecontext(&coroutine, handle, 0);
                swapcontext(&scheduler, &coroutine);
            }
        }""",
    )
    program = machine.build(machine.directory / "many.c")
    profile = machine.record(*GETPPID, *get_gate_options(program, "handle"), "--", program)
    assert "2 hits of a gate or a trigger could not be tracked" in profile.stderr


ESCAPING_PROGRAM = """
#include <stdlib.h>
__attribute__((noipa)) long parse(const char *text) { return atol(text); }
long (*volatile pointer)(const char *) = parse;
int main(void) { for (int i = 0; i < 10; i++) pointer("7"); return parse("8") - 8; }
"""


def build_escaping_program(machine):
    """parse() jumps to libc. It is called 10 times through a pointer, and once directly."""
    machine.write("escaping.c", ESCAPING_PROGRAM)
    return machine.build(machine.directory / "escaping.c")


@pytest.mark.slow
def test_a_result_that_cannot_be_observed_is_lost_and_never_wrong(machine):
    program = build_escaping_program(machine)
    event = ("-e", f"uretprobe:{program}:parse")
    counted = machine.record(*event, "--", program)
    assert get_leaves(counted.stacks) == {"main"} and counted.stacks.total == 11
    valued = machine.record(*event, "--by", "retval", "--", program)
    assert count_by_result(valued.stacks.without("[lost]")) == {8: 1}
    assert valued.counts["lost"] == 10
    assert "results of 10 calls could not be observed" in valued.stderr


def write_return_filter(machine, program, function, value, kind="uretprobe"):
    """Writes a filter that counts the returns of `function` by the C expression `value`."""
    need("clang")
    machine.write(
        "returns.c",
        f"""#include <hybtrace/filter.h>
        struct {{
            __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 16);
            __type(key, __u32); __type(value, __u32);
        }} results SEC(".maps");
        SEC("{kind}/{program}:{function}") int count_return(struct pt_regs *context) {{
            __u32 key = {value}, one = 1, *count = bpf_map_lookup_elem(&results, &key);
            if (count) ++*count; else bpf_map_update_elem(&results, &key, &one, BPF_ANY);
            return 0;
        }}
        int hybtrace_filter(struct hybtrace_sample *sample) {{ return HYBTRACE_KEEP; }}""",
    )
    return "--bpf", "returns.c", "--bpf-dump", "results"


def read_dumped_counts(profile):
    return {int(key): int(n) for key, n in re.findall(r"^ +(\d+)\D+(\d+)$", profile.stderr, re.M)}


def test_a_custom_filters_return_probe_lets_exceptions_pass(machine):
    program = build_workload(machine, "exceptions.cc")
    options = write_return_filter(machine, program, "handle", "PT_REGS_RC(context)")
    profile = record_unchanged(machine, options, program, ROUNDS)
    assert read_dumped_counts(profile) == dict.fromkeys(range(4), ROUNDS // 5)


@pytest.mark.slow
def test_a_custom_return_probe_never_sees_a_wrong_result(machine):
    program = build_escaping_program(machine)
    options = write_return_filter(machine, program, "parse", "PT_REGS_RC(context)")
    profile = machine.record(*options, "--", program)
    assert read_dumped_counts(profile) == {8: 1}
    assert "did not run for 10 calls" in profile.stderr
    profile = machine.record(*write_return_filter(machine, program, "parse", "5"), "--", program)
    assert read_dumped_counts(profile) == {5: 11}


@pytest.mark.parametrize("kind", ["uretprobe.s", "uretprobe.multi"])
def test_a_section_that_needs_the_kernels_uretprobe_is_refused(machine, kind):
    options = write_return_filter(machine, build_escaping_program(machine), "parse", "5", kind)
    assert "use uretprobe/FILE:FUNC" in machine.hybtrace(*options, "--", "true", status=2).stderr


def test_a_trigger_fires_at_a_return_after_exceptions(machine):
    program = build_workload(machine, "exceptions.cc")
    trigger = ("--trigger", f"uretprobe:{program}:handle if retval:s32=3")
    options = (*GETPPID, "--flight", "1m", *trigger, "-o", "part-%n.folded")
    profile = record_unchanged(machine, options, program, ROUNDS)
    assert len(list(machine.directory.glob("part-*.folded"))) == 2, profile.stderr


def test_code_that_cannot_be_decoded_is_refused(machine):
    machine.write(
        "opaque.c",
        r"""__asm__(".globl opaque\n.type opaque,@function\nopaque: .byte 0xd5,0x48,0xb8\n ret\n"
            ".size opaque,.-opaque");
        int main(void) { return 0; }""",
    )
    program = machine.build(machine.directory / "opaque.c")
    result = machine.hybtrace("-e", f"uretprobe:{program}:opaque", "--", program, status=2)
    assert re.search("returns of opaque safely: .*unknown instruction.* at 0x", result.stderr)


def test_a_return_probe_can_be_read_by_a_leader(machine):
    program = build_workload(machine, "long_jumps.c")
    group = f"{{syscalls:sys_enter_getppid,uretprobe:{program}:outside}}:S"
    record_unchanged(machine, ("-e", group, "-o", "all.pb.gz"), program, ROUNDS)
    value = ("--value", f"uretprobe:{program}:outside")
    machine.hybtrace("report", "all.pb.gz", *value, "-o", "returns.folded")
    assert Stacks.parse(machine.read("returns.folded")).having("handle").total == ROUNDS - 1


@pytest.mark.slow
def test_another_runs_breakpoints_hide_no_exit(machine):
    """The kernel writes them into every mapping of the file, also one that is only read."""
    program = build_workload(machine, "long_jumps.c")
    event = ("-e", f"uretprobe:{program}:outside")
    other = machine.start_record(*event, "-a")
    assert record_unchanged(machine, event, program, ROUNDS).stacks.total == ROUNDS
    assert other.stop().stacks.total == 2 * ROUNDS


def test_only_return_probes_load_capstone(machine):
    program = build_workload(machine, "long_jumps.c")
    for kind, is_loaded in (("uprobe", False), ("uretprobe", True)):
        recording = machine.start_record("-e", f"{kind}:{program}:handle", "--filter", "pid=1")
        assert ("libcapstone" in machine.read(f"/proc/{recording.process.pid}/maps")) == is_loaded
        recording.stop()


@BOTH_ARCHITECTURES
@pytest.mark.slow
def test_another_tracers_uretprobe_changes_no_result(machine):
    program = build_workload(machine, "long_jumps.c", "-pie", "-fPIE")
    tracer = get_other_tracer(machine, program, "outside", "run_round")
    options = ("-e", f"uretprobe:{program}:outside", *GETPPID)
    gate = get_gate_options(program, "run_round")
    stacks = machine.record(*options, *gate, "--", *tracer, program, 4).stacks
    assert stacks.having("uretprobe:*", "_start", "main", "run_round").total == 4
    assert stacks.having("syscalls:*", "_start", "main", "run_round").total == 8
    assert stacks.total == 12


@pytest.mark.machines(*EVERYWHERE)
@pytest.mark.slow
def test_a_return_address_that_another_tracer_has_replaced(machine):
    program = machine.build("shapes.c", "-fomit-frame-pointer", "-pie", "-fPIE")
    tracer = get_other_tracer(machine, program, "in_callback", "in_alloca", "hot")
    # arm64's clock counts instructions, and runs many times slower than ours.
    rate, milliseconds = (9973, 40) if machine.name == "arm64" else (2003, 150)
    profile = machine.record("-F", rate, "--", *tracer, program, "callback", milliseconds, 0)
    profile.stacks = profile.stacks.where(lambda stack: stack[0] == "shapes")
    # While the kernel sets up a probe's return, its address is not on the stack or in the list.
    # Nor is it in the list for the trampoline's last instructions, after its system call.
    cut = profile.stacks.having("[truncated]").where(
        lambda stack: stack[-1].endswith("_[k]") or stack[2:] == ("[unknown]",)
    )
    assert cut.total <= 0.05 * profile.stacks.total, cut
    for frames in map(own_frames, cut):
        assert ";".join(frames) in ";".join(("main", *SHAPES["callback"])), cut
    profile.stacks = profile.stacks.where(lambda stack: stack not in cut)
    assert_whole(profile, SHAPES["callback"])


@pytest.mark.slow
def test_samples_in_a_uretprobes_trampoline_have_their_caller(machine):
    program = build_workload(machine, "exits.c", "-pie", "-fPIE")
    tracer = get_other_tracer(machine, program, "add_hundred")
    stacks = machine.record("-F", 9999, "--", *tracer, program, 20_000).stacks
    probing = stacks.having("*handle_trampoline_[k]")
    assert probing.total > 20
    assert not probing.without("[truncated]").without("run_rounds")
    assert probing.share("[truncated]") < 0.1


@BOTH_ARCHITECTURES
@pytest.mark.slow
def test_a_gate_stays_closed_for_a_sibling_from_the_same_call_instruction(machine):
    """
    The sibling has the ended call's stack pointer and return address. After the indirect tail
    call, no probe observes the return, so neither the tail callee nor the sibling can be assigned.
    """
    program = build_workload(machine, "dispatcher.c")
    options = (*GETPPID, *get_gate_options(program, "handle"))
    profile = record_unchanged(machine, options, program, ROUNDS)
    assert not profile.stacks.having("outside")
    assert profile.stacks.having("handle").total == ROUNDS
    assert profile.stacks.having("tail_callee").total == ROUNDS // 4
    assert profile.stacks.having("[lost]").total == ROUNDS // 2
    assert "may or may not be inside the gate" in profile.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "machine_name, flags",
    [
        ("host", "-Wl,-z,lazy"),
        ("host", "-Wl,-z,now"),
        ("host", "-fcf-protection -Wl,-z,now,-z,ibtplt"),
        ("host", "-fno-plt"),
        ("arm64", "-Wl,-z,lazy"),
    ],
)
def test_a_gate_follows_a_tail_call_if_the_caller_has_no_other_callee(machine, flags):
    library = build_workload(machine, "library_tail_call.c", "-shared", "-fPIC", "-DLIBRARY")
    link_flags = (*flags.split(), "-Wl,--no-as-needed", library)
    program = build_workload(machine, "library_tail_call.c", *link_flags)
    options = (*GETPPID, *get_gate_options(library, "handle"))
    stacks = record_unchanged(machine, options, program, ROUNDS).stacks
    assert stacks.total == stacks.having("inside").total == ROUNDS


@BOTH_ARCHITECTURES
@pytest.mark.slow
@pytest.mark.parametrize("function", ["call_back", "do_nothing"])
def test_a_function_whose_first_instruction_is_its_exit_is_counted(machine, function):
    program = build_workload(machine, "thunks.c")
    options = ("-e", f"uretprobe:{program}:{function}")
    assert record_unchanged(machine, options, program, ROUNDS).stacks.total == ROUNDS


def test_a_gate_stays_closed_for_a_sibling_after_a_go_panic(machine):
    """This needs whole stacks, which Go before 1.21 lacks on arm64 once it has moved one."""
    program = build_workload(machine, "dispatcher.go")
    options = (*GETPPID, *get_gate_options(program, "main.handle"))
    stacks = record_unchanged(machine, options, program, ROUNDS).stacks
    assert stacks.total == stacks.having("main.handle").total == ROUNDS
