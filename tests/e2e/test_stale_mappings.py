"""Code that takes other code's place never gets its name, however it comes there."""

import re
import signal

import pytest
from code_parts import build_part
from steering import GETPPID

TURNS = 20
BTF_PATH = "/sys/kernel/btf/vmlinux"


def replacing(machine, way, sleep_us=0):
    parts, offsets = zip(*(build_part(machine, name) for name in "ab"))
    assert offsets[0] == offsets[1]
    count = 20_000 if machine.name == "host" else 500
    program = machine.build("replace_code.c")
    return count, (program, way, *parts, offsets[0], sleep_us, TURNS, count)


def has_write_sections(machine):
    version = re.match(r"(\d+)\.(\d+)", machine.read("/proc/sys/kernel/osrelease"))
    return tuple(map(int, version.groups())) >= (6, 14)


def assert_never_swapped(stacks):
    assert not stacks.having("turn_a", "part_b") and not stacks.having("turn_b", "part_a")


@pytest.mark.machines("host", "6.1", "6.12")
@pytest.mark.parametrize("way", ["fixed", "protect", "unprotect"])
@pytest.mark.slow
def test_each_turn_has_its_own_name(machine, way):
    count, command = replacing(machine, way)
    profile = machine.record(*GETPPID, "--", *command)
    for name in "ab":
        turns = profile.stacks.having("_start", "main", f"turn_{name}", f"part_{name}", "getppid")
        assert turns.total == count * TURNS // 2


@pytest.mark.machines("host", "6.1", "6.12", "arm64")
@pytest.mark.parametrize("way", ["writable", "unwritable"])
@pytest.mark.slow
def test_writable_code_has_its_own_name(machine, way):
    """The sleep lets hybtrace load each generation before the next replacement."""
    count, command = replacing(machine, way, sleep_us=5000)
    stacks = machine.record(*GETPPID, "--", *command).stacks
    assert_never_swapped(stacks)
    for name in "ab":
        # Before Linux 6.14, stacks can be truncated until hybtrace reads the mapping record.
        assert stacks.having(f"turn_{name}", f"part_{name}", "getppid")
        if has_write_sections(machine):
            whole = stacks.having("_start", "main", f"turn_{name}", f"part_{name}", "getppid")
            assert whole.total == count * TURNS // 2


@pytest.mark.machines("host", "6.1", "6.12")
@pytest.mark.parametrize("way", ["move", "swap"])
@pytest.mark.slow
def test_moved_code_is_named_rightly_or_not_at_all(machine, way):
    """mremap gives no record, so a turn is named only if /proc is read before it is over."""
    count, command = replacing(machine, way)
    stacks = machine.record(*GETPPID, "--", *command).stacks
    assert_never_swapped(stacks)
    assert stacks.total == count * TURNS
    assert stacks.having("turn_a", "part_a") and stacks.having("turn_b", "part_b")


@pytest.mark.parametrize("way", ["fixed", "protect", "unprotect"])
@pytest.mark.slow
def test_the_kernel_notices_without_user_space(machine, way):
    """hybtrace is stopped once the kernel has learned the first turns."""
    count, command = replacing(machine, way)
    program = machine.start("sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command[:-2], 60, count)
    machine.wait_until(lambda: ") T " in machine.read(f"/proc/{program.pid}/stat"), "it stops")
    recording = machine.start_record(*GETPPID, "-p", program.pid)
    program.signal(signal.SIGCONT)
    machine.run("sleep", "0.1")
    recording.process.signal(signal.SIGSTOP)
    program.wait()
    recording.process.signal(signal.SIGCONT)
    stacks = recording.wait().stacks
    assert stacks.having("turn_a", "part_a").total == count * 30
    assert stacks.having("turn_b", "part_b").total == count * 30


def record_with_skipped_hook(guest, way, turn_count, call_count, under=()):
    """Two more processes are often preempted in watch_mappings, which the kernel then skips."""
    _, command = replacing(guest, way, sleep_us=300)
    script = '"$0" & first=$!; "$0" & "$@"; kill $first $!'
    arguments = (guest.build("map_repeatedly.c"), *command[:-2], turn_count, call_count)
    profile = guest.record(*GETPPID, "--", "sh", "-c", script, *arguments, under=under)
    stacks = profile.stacks.having("turn_?")
    assert stacks.total == turn_count * call_count
    assert_never_swapped(stacks)
    return stacks


def hide_btf_name(machine, name):
    """Returns a command prefix under which the kernel's BTF lacks the identifier `name`."""
    machine.run("cp", BTF_PATH, "vmlinux")
    types = machine.read_bytes("vmlinux")
    entry = f"\0{name}\0".encode()
    assert types.count(entry) == 1
    machine.write("vmlinux", types.replace(entry, entry.upper()))
    script = f'mount --bind vmlinux {BTF_PATH} && exec "$@"'
    return ("unshare", "--mount", "sh", "-c", script, "sh")


@pytest.mark.machines("7.x")
@pytest.mark.parametrize("way", ["dlopen", "swap"])
def test_skipped_hook_causes_no_wrong_name(boot_guest, way):
    stacks = record_with_skipped_hook(boot_guest(cpu_count=1), way, 400, 50)
    for name in "ab":
        assert stacks.share("main", f"turn_{name}", f"part_{name}") > 0.3


@pytest.mark.machines("7.x")
def test_skipped_hook_causes_no_wrong_name_without_mm_lock_seq(boot_guest):
    guest = boot_guest(cpu_count=1)
    under = hide_btf_name(guest, "mm_lock_seq")
    stacks = record_with_skipped_hook(guest, "dlopen", 200, 5, under)
    assert stacks.having("turn_a", "part_a") and stacks.having("turn_b", "part_b")


def test_kernel_without_vma_maple_tree_is_refused(machine):
    machine.need_root()
    under = hide_btf_name(machine, "mm_mt")
    message = "no mm_struct.mm_mt.*use Linux 6.1 or later"
    recording = machine.run(*under, machine.binary, "-o", "out.folded", "--", "true", status=None)
    assert recording.status > 0 and re.search(message, recording.stderr)
    report = machine.run(*under, machine.binary, "check", status=1).stdout
    assert re.search(f"^CPU profiles +no .*{message}", report, re.MULTILINE)
