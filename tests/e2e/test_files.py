"""Names come from the file that the process mapped, wherever it is and whatever became of it."""

import os
import shutil
import signal

import pytest

from harness import EVERYWHERE, need
from steering import CONTROL, make_control_fifos, wait_for_drain

# Above the size up to which hybtrace keeps a copy of a file.
LARGE = "-DPADDING=300000"


def build(machine, function, *flags):
    return machine.build("named.c", f"-DHOT={function}", LARGE, *flags, name=function)


def assert_named(profile, function, comm=None):
    """Of the samples in the program's own code below main, every one has the right name."""
    stacks = profile.stacks.where(lambda stack: comm in (None, stack[0])).in_user_space()
    assert stacks.share("_start", "main", function) > 0.6, stacks
    assert not {"alpha", "omega"} - {function} & stacks.frames(), stacks


def start_waiting(machine, *argv):
    """Starts a program that is mapped and ready, and returns it with a way to set it going."""
    os.mkfifo(machine.directory / "go")
    gate = open(machine.directory / "go", "r+b", buffering=0)
    process = machine.start(*argv, 200, "wait", stdin="go")
    process.wait_for("ready")

    def release():
        with gate:
            gate.write(b"\n")

    return process, release


@pytest.mark.parametrize("change", ["rm program", "cp $1 new && mv new program"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_deleted_or_replaced_program_keeps_its_names(machine, change, when):
    shutil.copy(build(machine, "alpha"), machine.directory / "program")
    process, release = start_waiting(machine, "./program")
    if when == "before":
        machine.shell(change, build(machine, "omega"))
    recording = machine.start_record("-p", process.pid)
    if when == "during":
        machine.shell(change, build(machine, "omega"))
    release()
    assert_named(recording.wait(), "alpha")


def record_in_turn(machine, replace, *flags):
    """Two programs run from one path in turn. The links only give them different thread names."""
    script = f"""
        ln -s program first; ln -s program second
        cp $0 program; ./first 150; {replace}; ./second 150
    """
    programs = [build(machine, function, *flags) for function in ("alpha", "omega")]
    return machine.record("--", "sh", "-ec", script, *programs)


@pytest.mark.parametrize(
    "flags", [(), ("-Wl,--build-id=0x1234567890abcdef",), ("-Wl,--build-id=none",)]
)
def test_two_files_with_one_path_or_build_id_are_told_apart(machine, flags):
    profile = record_in_turn(machine, "rm program; cp $1 program", *flags)
    assert_named(profile, "alpha", "first")
    assert_named(profile, "omega", "second")


@pytest.mark.parametrize("copy", ["cp", "cp -p"])
def test_a_file_rewritten_in_place_never_lends_its_new_names(machine, copy):
    profile = record_in_turn(machine, f"{copy} $1 program")
    assert_named(profile, "omega", "second")
    first = profile.stacks.having("first")
    assert first.total > 50 and "omega" not in first.frames(), first


def test_a_program_in_a_memfd_is_named(machine):
    script = """
import os, sys
fd = os.memfd_create("program")
os.write(fd, open(sys.argv[1], "rb").read())
os.execv(f"/proc/self/fd/{fd}", ["program", "300"])
"""
    profile = machine.record("--", "/usr/bin/python3", "-Sc", script, build(machine, "alpha"))
    assert_named(profile, "alpha")


MOUNTS = {
    "tmpfs": "mount -t tmpfs none view; cp $1 view/program",
    "overlay": """
        mount -t tmpfs none layers; mkdir layers/lower layers/upper layers/work
        cp $1 layers/lower/program
        (cd layers; mount -t overlay none ../view -o lowerdir=lower,upperdir=upper,workdir=work)
    """,
    "mixed overlay": """
        mkdir lower; cp $1 lower/program; mount -t tmpfs none layers; mkdir layers/upper layers/work
        mount -t overlay none view -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work
    """,
}


def start_container(machine, mounts, command, *flags):
    """The container has alpha at the path where we have omega, and is gone before the report."""
    machine.shell("mkdir view layers; cp $1 view/program", build(machine, "omega", *flags))
    if machine.name != "host":
        machine.write("overlay.ko", machine.module("overlay"))
        machine.shell("grep -qw overlay /proc/filesystems || insmod overlay.ko")
    script = f"{MOUNTS[mounts]}\n{command}"
    program = build(machine, "alpha", *flags)
    make_control_fifos(machine)
    container = ("unshare", "-mpf", "sh", "-ec", script, "sh", program)
    return machine.start_record(*CONTROL, "--", *container)


@pytest.mark.machines("host", "6.1", "6.12")
@pytest.mark.parametrize("mounts", MOUNTS)
def test_a_container_s_files_are_named(machine, mounts):
    # The file goes with the container, and an emulated reader can be seconds behind.
    run = f"view/program {300 if machine.name == 'host' else 2000}"
    command = f"{run}; echo started; until [ -e go ]; do {run}; done"
    recording = start_container(machine, mounts, command)
    recording.process.wait_for("^started")
    wait_for_drain(machine)
    machine.write("go", "")
    assert_named(recording.wait(), "alpha", "program")


@pytest.mark.parametrize("mounts", MOUNTS)
@pytest.mark.slow
def test_short_processes_in_a_container_are_named(machine, mounts):
    loop = "for n in $(seq 40); do cp view/program view/$n; chroot view /$n 3; done; sleep 0.1"
    stacks = start_container(machine, mounts, loop, "-static").wait().stacks
    stacks = stacks.where(lambda stack: stack[0].isdigit()).in_user_space()
    assert stacks.having("main", "alpha").total > 60, stacks
    assert not stacks.having("omega") and stacks.share("_start") > 0.9, stacks


def test_pids_are_the_tracer_s_when_the_target_is_in_a_namespace(machine):
    script = 'read pid rest </proc/self/stat; echo "$$ $pid" >pids; exec "$0" 200'
    command = ("unshare", "-pf", "sh", "-c", script, build(machine, "alpha"))
    profile = machine.record("--by", "pid", "--", *command)
    inner, outer = machine.read("pids").split()
    assert inner == "1"
    assert_named(profile, "alpha", f"pid={outer}")


def test_pids_are_the_tracer_s_when_it_is_in_a_namespace(machine):
    command = ("sh", "-c", 'echo $$ >pid; exec "$0" 200', build(machine, "alpha"))
    under = (need("unshare"), "-pf", "--mount-proc")
    profile = machine.record("--by", "pid", "--", *command, under=under)
    assert int(machine.read("pid")) < 100
    assert_named(profile, "alpha", f"pid={machine.read('pid').strip()}")


@pytest.mark.machines(*EVERYWHERE)
def test_a_file_that_is_emptied_after_it_ran_does_no_harm(machine):
    script = "cp $0 program; ./program 30; : >program"
    profile = machine.record("--", "sh", "-ec", script, build(machine, "alpha", "-g"))
    stacks = profile.stacks.having("program")
    assert stacks.having("alpha").total + stacks.having("program+0x*").total > 0, stacks


def record_unwatched(machine, go, **how):
    """Stops hybtrace while go() runs a program, which so has exited before it is heard of."""
    recording = machine.start_record("--filter", "comm=unwatched", **how)
    recording.process.signal(signal.SIGSTOP)
    go(recording.process.pid)
    recording.process.signal(signal.SIGCONT)
    return recording.stop()


def test_a_process_that_has_exited_is_named_through_its_container_s_survivors(machine):
    script = (
        'mkdir view; mount -t tmpfs none view; cp "$0" view/unwatched; echo ready; exec sleep 60'
    )
    program = build(machine, "alpha", "-static")
    container = machine.start("unshare", "-m", "sh", "-ec", script, program)
    container.wait_for("ready")
    enter = ("nsenter", "-m", "-t", container.pid, f"{machine.directory}/view/unwatched", 100)
    assert_named(record_unwatched(machine, lambda _: machine.run(*enter)), "alpha")


def test_a_container_that_has_exited_is_named_through_its_mounted_root(machine):
    script = f"""
        mkdir view layers; {MOUNTS["overlay"]}
        cp view/program view/unwatched; shift; exec "$@"
    """
    under = ("unshare", "-m", "sh", "-ec", script, "sh", build(machine, "alpha", "-static"))

    def go(tracer):
        chroot = ("chroot", f"{machine.directory}/view", "/unwatched", 100)
        machine.run("nsenter", "-m", "-t", tracer, *chroot)

    assert_named(record_unwatched(machine, go, under=under), "alpha")


def test_a_chroot_that_has_exited_is_named_by_its_inodes_on_ext4(machine):
    shutil.copy(build(machine, "alpha", "-static"), machine.directory / "unwatched")
    stacks = record_unwatched(
        machine, lambda _: machine.run("chroot", ".", "/unwatched", 100)
    ).stacks
    is_ext4 = machine.run("stat", "-f", "-c", "%T", ".").stdout.startswith("ext")
    assert stacks.share("alpha" if is_ext4 else "unwatched+0x*") > 0.6, stacks


@pytest.mark.machines("6.1")
def test_btrfs_subvolumes_with_equal_inodes_are_told_apart(machine):
    """The two programs have one device, inode number, generation and path."""
    for module in "loop crc32c_generic libcrc32c xor raid6_pq zstd_compress btrfs".split():
        if contents := machine.module(module):
            machine.write("module.ko", contents)
            machine.run("insmod", "module.ko")
    script = """
        truncate -s 32M disk; $1 -q --mixed disk; mkdir view; mount -t btrfs -o loop disk view
        cd view; $2 subvolume create a; $2 subvolume create b; cp $3 a/program; cp $4 b/program
        ln -s program a/first; ln -s program b/second
        echo ready; until [ -e ../go ]; do sleep 0.05; done
        chroot a /first 2000; chroot b /second 1000
    """
    programs = [build(machine, function, "-static") for function in ("alpha", "omega")]
    command = ("sh", "-ec", script, "sh", need("mkfs.btrfs"), need("btrfs"), *programs)
    # Under emulation, unwinding the set-up's samples can outlast both programs and their mount.
    runner = machine.start("unshare", "-m", *command)
    runner.wait_for("^ready")
    recording = machine.start_record("--stacks", "user", "--filter", "comm=first,second")
    machine.write("go", "")
    runner.wait()
    profile = recording.stop()
    assert_named(profile, "alpha", "first")
    assert_named(profile, "omega", "second")
    # No mount table lists the mount of a chroot. As a remote file, it would have no rules at first.
    assert not profile.stacks.having("[truncated]", "main", "alpha")
