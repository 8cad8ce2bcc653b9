"""--bpf: the examples, and each way in which a filter can be wrong."""

import pytest

from harness import ROOT, need
from harness.custom_filters import compile_filter

GETPPID = "syscalls:sys_enter_getppid"
EXAMPLES = ROOT / "examples/filters"
HEADER = "#include <hybtrace/filter.h>\n"
ENTRY = "int hybtrace_filter(struct hybtrace_sample *sample)"
WITH_GUEST = pytest.mark.machines("host", "6.1")


def usable(machine, source):
    """The source itself where clang is, and else an object."""
    need("clang")
    return source if machine.name == "host" else compile_filter(machine, source)


@pytest.fixture
def source(tmp_path):
    def write(text, name="mine.c"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def run_server(machine, example, *options):
    machine.run("cp", machine.build("server.c"), "server")
    options += ("--bpf", usable(machine, EXAMPLES / example))
    return machine.record("-e", GETPPID, *options, "--", "./server")


@WITH_GUEST
@pytest.mark.slow
def test_example_in_request(machine):
    stacks = run_server(machine, "in_request.c").stacks
    assert stacks.total == stacks.having("handle_request").total == 150


@WITH_GUEST
def test_example_tenant(machine):
    profile = run_server(machine, "tenant.c", "--by", "label", "--bpf-dump", "requests", "-q")
    labels = profile.stacks.having("handle_request").grouped(lambda stack: stack[:1])
    assert dict(labels) == {("label=1",): 50, ("label=2",): 100}
    assert profile.stderr.endswith(":\n  1: 50\n  2: 50\n")


@WITH_GUEST
@pytest.mark.slow
def test_example_nice(machine):
    command = ("sh", "-c", '"$0" 40; "$1" -n 19 "$0" 400', machine.build("storm.c"), need("nice"))
    options = ("--bpf", usable(machine, EXAMPLES / "nice.c"), "--bpf-set", "nice=19")
    assert machine.record("-e", GETPPID, *options, "--", *command).stacks.total == 500


@WITH_GUEST
def test_example_bytes(machine):
    options = ("--bpf", usable(machine, EXAMPLES / "bytes.c"), "--bpf-set", "least=2")
    command = (machine.build("hits.c"), "writes", 400)
    stacks = machine.record("-e", "syscalls:sys_exit_write", *options, "--", *command).stacks
    assert stacks.having("often").total == 100 * (2 + 3)


@WITH_GUEST
def test_one_filter_serves_every_kind_of_event(machine, source):
    mine = source(f"{HEADER}{ENTRY} {{ sample->label = 7 + sample->event; return 1; }}")
    hits = machine.build("hits.c")
    events = ("-e", "faults,syscalls:sys_enter_mmap,uprobe:libc:munmap", "--by", "label")
    profile = machine.record(*events, "--bpf", usable(machine, mine), "--", hits, "faults", 40)
    labels = profile.stacks.having("often").grouped(lambda stack: stack[1:2])
    assert dict(labels) == {("label=7",): 40, ("label=8",): 40, ("label=9",): 40}


@WITH_GUEST
def test_filters_that_share_names_with_each_other_and_with_us_all_hold(machine, source):
    text = (
        HEADER
        + """
        char LICENSE[] SEC("license") = "Dual BSD/GPL";
        struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); __type(key, __u32);
                 __type(value, struct total { __u64 calls; }); } ring SEC(".maps");
        __u64 control;
        extern int LINUX_KERNEL_VERSION __kconfig;
        __noinline int is_due(__u64 n) { return n %% %d == 0; }
        %s {
            struct total *total = bpf_map_lookup_elem(&ring, &(__u32){ 0 });
            if (total)
                total->calls++;
            return is_due(++control) && LINUX_KERNEL_VERSION;
        }"""
    )
    options = ["--bpf-dump", "ring"]
    for step in (2, 5):
        options += ["--bpf", usable(machine, source(text % (step, ENTRY), f"every{step}.c"))]
    profile = machine.record("-e", GETPPID, *options, "--", machine.build("storm.c"), 400)
    assert profile.stacks.total == 50
    assert ")500" in profile.stderr and ")250" in profile.stderr


def test_settings_follow_their_types(machine, source):
    mine = source(
        HEADER
        + """
        const volatile char name[8];
        const volatile signed char small;
        const volatile bool on;
        const volatile enum { RED, BLUE = 9 } colour;
        const volatile __u64 list[3];
        const int fixed = 1;
        %s {
            return name[4] == sample->comm[4] && small == -128 && on && colour == BLUE &&
                   list[1] == ~0ULL;
        }"""
        % ENTRY
    )
    options = ["-e", GETPPID, "--bpf", compile_filter(machine, mine)]
    good = ("name=storm", "small=-128", "on=true", "colour=BLUE", "list=1,0xffffffffffffffff")
    settings = [word for setting in good for word in ("--bpf-set", setting)]
    assert machine.record(*options, *settings, "--", machine.build("storm.c"), 4).stacks.total == 5
    for option, message in (
        ("--bpf-set=small=128", "-128 to 127"),
        ("--bpf-set=name=far-too-long", "at most 7 bytes"),
        ("--bpf-set=list=1,2,3,4", "at most 3 values"),
        ("--bpf-set=smal=1", "did you mean small?"),
        ("--bpf-set=fixed=2", "const volatile"),
        ("--bpf-set=on", "NAME=VALUE"),
        ("--bpf-dump=none", "has a map 'none'"),
    ):
        assert message in machine.hybtrace(*options, option, status=2).stderr


@WITH_GUEST
def test_a_filter_built_against_a_shorter_struct_still_loads(machine, source):
    old = source(
        f"""struct hybtrace_sample {{ unsigned long long weight, label; }};
        {ENTRY} {{ sample->weight = 3; return 1; }}"""
    )
    options = ("-e", GETPPID, "--bpf", compile_filter(machine, old))
    assert machine.record(*options, "--", machine.build("storm.c"), 4).stacks.total == 15


@WITH_GUEST
@pytest.mark.slow
def test_the_verifier_refusal_is_short_and_gives_the_line(machine, source):
    mine = source(
        HEADER
        + "struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1); __type(key, int);"
        + ' __type(value, int); } seen SEC(".maps");\n'
        + f"{ENTRY}\n{{\n\tint key = sample->pid, *value = bpf_map_lookup_elem(&seen, &key);\n"
        + "\treturn *value;\n}\n"
    )
    options = ("--bpf", usable(machine, mine), "--", "true")
    short = machine.hybtrace(*options, status=1).stderr
    assert "mine.c:6: return *value;" in short and "map_value_or_null" in short
    assert len(short.splitlines()) <= 4
    assert "BEGIN PROG LOAD LOG" in machine.hybtrace("-v", *options, status=1).stderr


@WITH_GUEST
def test_each_fault_has_its_own_message(machine, source):
    def refusal(path, status=2, **how):
        return machine.hybtrace("--bpf", path, "--", "true", status=status, **how).stderr

    right = f"{HEADER}{ENTRY} {{ return 1; }}"
    for number, (text, flags, message) in enumerate(
        (
            ("int other(void) { return 1; }", (), "has no function hybtrace_filter"),
            ("int hybtrace_filter(int pid) { return 1; }", (), "wrong signature"),
            (f"{HEADER}int f(void); {ENTRY} {{ return f(); }}", (), "uses f, and BPF has no"),
            (right, ("-g0",), "compile it with -g"),
            (right + 'char l[] SEC("license") = "Mine";', (), "compatible with the GPL"),
            (
                right + 'SEC("tp/sched/sched_swich") int p(void *c) { return 0; }',
                (),
                "sched_switch",
            ),
            (right + 'SEC("odd") int p(void *c) { return 0; }', (), "no kind of program"),
        )
    ):
        assert message in refusal(compile_filter(machine, source(text, f"{number}.c"), *flags))
    assert "not a BPF object" in refusal(machine.build("storm.c"))
    assert "not a BPF object" in refusal(source("text", "notes.txt"))
    assert "cannot read" in refusal("missing.o")
    assert "install clang" in refusal(source(right), status=1, env={"PATH": "/nowhere"})


def test_a_compile_error_is_clangs_own(machine, source):
    need("clang")
    mine = source(f"{HEADER}{ENTRY} {{ return sample->pdi; }}")
    assert "mine.c:2:" in machine.hybtrace("--bpf", mine, "--", "true", status=2).stderr
