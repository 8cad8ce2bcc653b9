"""--filter, on real events. tests/unit/filter checks the language itself against a reference."""

import os
import re
import time

import pytest

from harness import BUILD, ROOT
from harness.tools import output_of

GETPPID = "syscalls:sys_enter_getppid"
WITH_GUEST = pytest.mark.machines("host", "6.1")


@pytest.mark.machines("6.1")
def test_generated_code_agrees_with_the_reference_on_the_oldest_kernel(machine):
    build = os.path.relpath(BUILD, ROOT)
    program = f"{build}/sanitized/tests/unit/filter/compile_test"
    output_of("make", "-C", ROOT, f"BUILD={build}", program)
    result = machine.run(ROOT / program, env={"FILTER_TRIALS": "100", "G_SLICE": "always-malloc"})
    assert "PASSED" in result.stdout + result.stderr


@WITH_GUEST
@pytest.mark.parametrize(
    "event, kind, expression, kept",
    [
        ("syscalls:sys_enter_openat", "opens", 'args.filename~"/mis*/o?d.*" && args.dfd=-100', 200),
        ("syscalls:sys_enter_openat", "opens", "args.flags&0x80000 || arg1=/missing/odd.txt", 300),
        ("syscalls:sys_*_write", "writes", "args.count=1,3-4 && args.fd!=-1 and retval<0", 300),
        ("uprobe:{}:probed", "calls", 'arg0>1 && arg1="odd" && mode=user && comm~hit?', 100),
        ("uretprobe:{}:probed", "calls", "retval:s32<0 && uid=0 && gid=0 && ppid>0", 200),
        ("mem:0x70000000/8:w", "stores", "addr=0x70000000 && period=1 && ip>0", 400),
    ],
)
def test_fields_have_the_events_real_values(machine, event, kind, expression, kept):
    hits = machine.build("hits.c")
    options = ("-e", event.format(hits), "--filter", expression)
    assert machine.record(*options, "--", hits, kind, 400).stacks.having("often").total == kept


@WITH_GUEST
def test_text_within_and_after_a_record(machine):
    options = ("-e", "sched:sched_process_exec,task:task_rename", "--stacks", "none")
    options += ("--filter", "args.filename~*/storm", "--filter", "args.newcomm=storm")
    command = ("sh", "-c", '"$0" 4; "$1" calls 4', *map(machine.build, ("storm.c", "hits.c")))
    stacks = machine.record(*options, "--by", "args.filename", "--", *command).stacks
    assert dict(stacks) == {
        ("sched:sched_process_exec", f"args.filename={command[3]}"): 1,
        ("task:task_rename",): 1,
    }


def test_cpu_and_several_filters_must_all_hold(machine):
    first, *_ = sorted(os.sched_getaffinity(0))
    command = ("taskset", "-c", first, machine.build("storm.c"), 400)
    for expression, kept in ((f"cpu={first}", 500), (f"not cpu={first}", 0)):
        options = ("-e", GETPPID, "--filter", "comm=storm", "--filter", expression)
        assert machine.record(*options, "--", *command).counts["recorded"] == kept


@pytest.mark.machines("6.1")
def test_a_cgroup_takes_in_those_below_it(machine):
    root = machine.directory / "unusual place"
    storm = machine.build("storm.c")
    machine.shell(
        'mkdir "$1"; mount -t cgroup2 none "$1"; mkdir -p "$1/web/a" "$1/db"',
        str(root),
    )
    script = 'for g in web web/a db; do echo $$ >"$1/$g/cgroup.procs"; "$0" 4; done'
    options = ("-e", GETPPID, "--by", "cgroup", "--stacks", "none")
    options += ("--filter", f"cgroup=/web && cgroup='{root}/web' && cgroup!=db")
    stacks = machine.record(*options, "--", "sh", "-c", script, storm, str(root)).stacks
    machine.shell('rmdir "$1/web/a" "$1/web" "$1/db"; umount "$1"', str(root))
    assert dict(stacks) == {("cgroup=/web",): 5, ("cgroup=/web/a",): 5}


@pytest.mark.slow
def test_our_own_cgroup_is_found_wherever_it_is_mounted(machine):
    own = re.search(r"^0::(.*)", machine.read("/proc/self/cgroup"), re.MULTILINE)[1]
    storm = machine.build("storm.c")
    for symbol, kept in (("=", 5), ("!=", 0)):
        options = ("-e", GETPPID, "--filter", f"cgroup{symbol}'{own}'")
        assert machine.record(*options, "--", storm, 4).counts["recorded"] == kept


@pytest.mark.slow
def test_a_user_is_a_name_or_a_number(machine):
    storm = machine.build("storm.c")
    for user, kept in (("-uroot", 5), ("--uid=0", 5), ("-unobody", 0)):
        assert machine.record("-e", GETPPID, user, "--", storm, 4).counts["recorded"] == kept
    assert "no such user" in machine.hybtrace("-u", "no one", status=2).stderr


def test_dry_run_prints_the_grouping(machine):
    expression = "comm~redis* or uid!=0 and not cpu=0,2-3"
    result = machine.hybtrace("--dry-run", "--filter", expression)
    assert result.stdout == 'comm ~ "redis*" || (uid != 0 && !(cpu = 0,2-3))\n'


@WITH_GUEST
def test_errors_exit_2_with_a_caret(machine):
    for expression, message in (
        ("pid=1 && (uid=", "\n  pid=1 && (uid=\n                ^\n"),
        ("comm>3", "is text"),
        ("pid=1 || com=x", "did you mean comm?\n  pid=1 || com=x\n           ^\n"),
    ):
        assert message in machine.hybtrace("--filter", expression, status=2).stderr


@pytest.mark.parametrize("expression", ["(" * 10_000, "pid=1||" * 15_000], ids=["deep", "long"])
def test_a_huge_expression_is_refused_at_once(machine, expression):
    start = time.monotonic()
    refusal = machine.hybtrace("--filter", expression, status=2).stderr
    assert "at most" in refusal and len(refusal) < 400
    assert time.monotonic() - start < 5
