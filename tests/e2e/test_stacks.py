"""Stacks of every shape reach their root, with no caller skipped or made up."""

import json
import re
from collections import Counter

import pytest

from harness import GUESTS, need
from harness.folded import matches
from harness.tools import output_of

EVERY_GETPPID = ("-e", "syscalls:sys_enter_getppid")
THREAD = ("thread_main", "in_large_frame", "hot")
# The program's own frames below main, at their deepest.
SHAPES = {
    "prologue": ("in_prologue", "saver", "tiny"),
    "plt": ("in_plt",),
    "vdso": ("in_vdso",),
    "signal": ("in_signal", "interrupted", "handler", "hot"),
    "signal_stack": ("in_signal_stack", "in_signal", "interrupted", "handler", "hot"),
    "alloca": ("in_alloca", "hot"),
    "realigned": ("in_realigned", "hot"),
    "large_frame": ("in_large_frame", "hot"),
    "callback": ("in_callback", "compare", "in_alloca", "hot"),
}
OWN_FRAMES = {"_start", "main", "in_recursion", *THREAD}.union(*SHAPES.values())
# A guest has no symbols for the dynamic loader.
ENTRY_POINTS = ("_start", "_dl_start_user", "ld-linux-*")
NO_CFI = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-omit-frame-pointer")


def record_shape(machine, shape, *options, flags=(), depth=0, **how):
    # arm64's clock counts instructions, and runs many times slower than ours.
    rate, milliseconds = (9973, 40) if machine.name == "arm64" else (2003, 150)
    program = machine.build("shapes.c", "-fomit-frame-pointer", *flags)
    return machine.record("-F", rate, *options, "--", program, shape, milliseconds, depth, **how)


def own_frames(stack):
    return tuple(frame for frame in stack if frame in OWN_FRAMES)


def is_in_startup_code_without_cfi(stack):
    """crtbegin.o's stubs, named or not, and the end of glibc's clone3 run once, and have no CFI."""
    stubs = r"shapes\+0x\w+|(de)?register_tm_clones|__do_global_dtors_aux|frame_dummy"
    return re.fullmatch(rf"\[truncated];({stubs}|clone3)", ";".join(stack))


def assert_whole(profile, chain, root=("_start", "main")):
    """
    Every stack starts at an entry point. Each one within the chain is a prefix of it, and some
    stack is all of it. Returns those within the chain.
    """
    user_stacks = profile.stacks.in_user_space()
    stacks = user_stacks.where(set(chain).intersection)
    assert stacks.total >= 50, profile.stacks
    entry_points = {*ENTRY_POINTS, *stacks.keys_first()}
    # A walk that stops in the PLT, the vDSO or libc has no frame of the chain.
    incomplete = user_stacks.where(
        lambda stack: {"[truncated]", "[unknown]"}.intersection(stack)
        or not any(matches(stack[0], pattern) for pattern in entry_points)
    )
    assert incomplete.total <= 2 and all(
        map(is_in_startup_code_without_cfi, incomplete)
    ), incomplete
    expected = (*root, *chain)
    broken = stacks.where(lambda stack: own_frames(stack) != expected[: len(own_frames(stack))])
    assert not broken, broken
    assert expected in stacks.grouped(own_frames), stacks
    return stacks


@pytest.mark.machines("host", "arm64")
@pytest.mark.parametrize("unwind", ["hybrid", "user"])
@pytest.mark.parametrize("shape", SHAPES)
def test_without_frame_pointers(machine, shape, unwind):
    profile = record_shape(machine, shape, "--unwind", unwind)
    stacks = assert_whole(profile, SHAPES[shape])
    if shape == "plt" and machine.name == "arm64":
        assert stacks.having("pthread_testcancel@plt"), stacks
    if shape == "signal" and machine.architecture == "x86_64":
        assert stacks.having("interrupted", "__restore_rt", "handler"), stacks
    if shape == "vdso":
        # libc's function calls the vDSO's, which on arm64 has no CFI.
        assert stacks.having("in_vdso", "*clock_gettime", "*"), stacks
        assert not stacks.where(lambda stack: stack[-2:] == ("in_vdso", "__kernel_clock_gettime"))
    if unwind == "user":
        assert profile.stats["unwound_in_user"] >= stacks.total
    else:
        assert profile.stats["unwound_in_kernel"] > 0


@pytest.mark.parametrize("unwind", ["hybrid", "user"])
def test_inside_a_plt_entry(machine, unwind):
    # Some CPUs never take a timer interrupt at the entry's one jump, so a breakpoint stops there.
    program = machine.build("shapes.c", "-fomit-frame-pointer", "-no-pie")
    code = output_of("objdump", "--disassemble", program)
    entry = re.search(r"(\w+) <pthread_testcancel@plt>:", code)[1]
    options = ("-e", f"mem:0x{entry}:x", "--unwind", unwind)
    stacks = assert_whole(machine.record(*options, "--", program, "plt", 1), SHAPES["plt"])
    assert stacks.having("in_plt", "pthread_testcancel@plt").total == stacks.total, stacks


@pytest.mark.machines("6.1", "6.12")
@pytest.mark.parametrize("shape", ["prologue", "signal_stack", "large_frame"])
def test_on_older_kernels(machine, shape):
    assert_whole(record_shape(machine, shape), SHAPES[shape])


@pytest.mark.machines("host", "arm64")
def test_a_thread_reaches_its_root(machine):
    assert_whole(record_shape(machine, "thread"), THREAD, root=())


@pytest.mark.machines("host", "arm64")
def test_inside_the_lazy_binder(machine):
    profile = record_shape(machine, "plt", flags=["-Wl,-z,lazy"], env={"LD_BIND_NOT": "1"})
    assert max(map(len, assert_whole(profile, SHAPES["plt"]))) >= 8


@pytest.mark.machines("host", "arm64")
def test_a_static_program_without_eh_frame_hdr(machine):
    profile = record_shape(machine, "callback", flags=["-static", "-Wl,--no-eh-frame-hdr"])
    assert_whole(profile, SHAPES["callback"])


@pytest.mark.machines("host", "arm64")
@pytest.mark.parametrize("shape", ["prologue", "callback"])
def test_code_with_a_frame_pointer_but_no_rule(machine, shape):
    assert_whole(record_shape(machine, shape, flags=NO_CFI), SHAPES[shape])


@pytest.mark.machines("arm64")
@pytest.mark.parametrize("shape", ["prologue", "signal"])
@pytest.mark.parametrize("keys", ["pac-ret", "pac-ret+leaf+b-key+bti"])
def test_signed_return_addresses(machine, shape, keys):
    assert "paca" in machine.read("/proc/cpuinfo")
    profile = record_shape(machine, shape, flags=[f"-mbranch-protection={keys}"])
    assert_whole(profile, SHAPES[shape])


@pytest.mark.machines("host", "6.1", "arm64")
def test_400_frames_are_whole(machine):
    assert_whole(record_shape(machine, "recursion", depth=400), ("in_recursion",) * 400 + ("hot",))


@pytest.mark.parametrize("unwind", ["hybrid", "user"])
def test_5000_frames_are_truncated_and_keep_their_leaf(machine, unwind):
    profile = record_shape(machine, "recursion", "--unwind", unwind, depth=5000)
    stacks = profile.stacks.in_user_space().having("hot")
    assert stacks.total >= 50
    assert {(stack[0], len(stack)) for stack in stacks} == {("[truncated]", 1 + 512)}
    assert profile.stats["truncated"] >= stacks.total


def test_max_depth_admits_5000_frames(machine):
    profile = record_shape(machine, "recursion", "--max-depth", 6000, depth=5000)
    assert_whole(profile, ("in_recursion",) * 5000 + ("hot",))


@pytest.mark.machines(*GUESTS)
def test_a_kernel_thread_has_kernel_frames_only(machine):
    recording = machine.start_record("-e", "sched:sched_switch", "--filter", "ppid=2")
    machine.shell("sync; sleep 0.1")
    stacks = recording.stop().stacks
    assert stacks.share("kthread_[k]") > 0.9, stacks
    assert not stacks.in_user_space()


@pytest.mark.parametrize("inside", ["load_elf_binary_[k]", "do_exit_[k]"])
@pytest.mark.slow
def test_inside_exec_and_exit_there_are_kernel_frames_only(machine, inside):
    program = machine.build("lifetime.c")
    profile = machine.record("-F", 4999, "--", program, "fill", 300, program, "fill", 300)
    stacks = profile.stacks.having(inside, "exit_mmap_[k]")
    assert stacks.total >= 5, profile.stacks
    assert not stacks.in_user_space()


@pytest.mark.machines("host", "arm64")
def test_the_return_from_execve_is_at_the_entry_point(machine):
    """There, ip does not follow a system call instruction, and ip - 1 is in another function."""
    program = machine.build("shapes.c", "-static")
    profile = machine.record("-e", "syscalls:sys_exit_execve", "--", program, "plt", 0)
    assert dict(profile.stacks.in_user_space()) == {("_start",): 1}


def path_number(stack):
    bits = ["01"[frame == "one"] for frame in stack if frame in ("zero", "one")]
    return int("".join(reversed(bits)), 2)


@pytest.mark.parametrize(
    "count, pause", [(50_000, 0), pytest.param(300_000, 15_000, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_no_call_path_is_merged_with_another(machine, count, pause):
    """The larger run is to overflow the maps. It pauses, so that no stall overflows the ring."""
    profile = machine.record(*EVERY_GETPPID, "--", machine.build("paths.c"), count, 1, pause)
    assert (profile.counts["recorded"], profile.counts["lost"]) == (count, 0)
    assert set(profile.stacks.values()) == {1}
    assert {stack[1] for stack in profile.stacks} == {"_start"}
    assert sorted(map(path_number, profile.stacks)) == list(range(1, count + 1))


GDB_SCRIPT = """
import json
import gdb

gdb.execute("set backtrace past-main on")
gdb.execute("catch syscall {syscall}")
gdb.execute("run")
stacks = []
while gdb.selected_inferior().pid:
    frame, names = gdb.newest_frame(), []
    while frame:
        names.insert(0, frame.name() or "")
        frame = frame.older()
    stacks.append(names)
    # It stops again as the call returns.
    gdb.execute("continue")
    gdb.execute("continue")
with open("gdb.json", "w") as file:
    json.dump(stacks, file)
"""


@pytest.mark.parametrize("unwind", ["hybrid", "user"])
@pytest.mark.slow
def test_gdb_sees_the_same_stacks_in_sqlite(machine, unwind):
    """Each write has the same depth, and the same exported functions at the same places."""

    def outline(stack):
        return tuple(
            name if name.startswith("sqlite3") and "+" not in name else "" for name in stack
        )

    query = (
        "pragma cache_size=2; pragma synchronous=off; create table t(a); create index i on t(a);"
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 600)"
        "insert into t select hex(zeroblob(i)) from n; delete from t where rowid % 3; vacuum"
    )
    machine.write("stacks.py", GDB_SCRIPT.format(syscall="pwrite64"))
    # Without debug files, gdb adds no frames for inlined functions and tail calls.
    options = ("-nx", "-batch", "-iex", "set debug-file-directory /nonexistent", "-x", "stacks.py")
    machine.run(need("gdb"), *options, "--args", need("sqlite3"), "a.db", query)
    theirs = Counter(map(outline, json.loads(machine.read("gdb.json"))))
    assert len(theirs) >= 10

    event = ("-e", "syscalls:sys_enter_pwrite64", "--unwind", unwind)
    profile = machine.record(*event, "--", need("sqlite3"), "b.db", query)
    assert dict(profile.stacks.in_user_space().grouped(outline)) == theirs


@pytest.mark.machines("host", "6.1", "6.12")
@pytest.mark.slow
def test_remembered_kernel_paths_are_never_mixed_up(machine):
    """The kernel's random stack offset makes these paths meet at every depth."""
    count = 100_000 if machine.name == "host" else 3000
    command = (machine.build("signaller.c"), count)
    stacks = machine.record("-e", "signal:signal_generate", "--", *command).stacks
    for way, call in (("kill", "kill"), ("tgkill", "tgkill"), ("sigqueue", "rt_sigqueueinfo")):
        sent = stacks.having(f"by_{way}")
        assert len(sent) == 1
        assert sent.having(f"*_sys_{call}_[k]").total == count
