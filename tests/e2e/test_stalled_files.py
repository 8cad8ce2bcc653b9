"""A file system or a debuginfod server that stops answering costs only the names that it holds."""

import signal
import socket

import pytest

FILTER = ("--filter", "comm=victim,bystander")
# Puts the symbol table past the offset from which stalling_fuse.c counts a read as a page fault.
PADDING = "-DPADDING=1000000"
STRIP = """
    objcopy --only-keep-debug $1 victim.debug
    objcopy --strip-all --add-gnu-debuglink=victim.debug $1 victim
"""
# For each kind of file: the glob of its name, and the arguments of the program that needs it.
FILE_KINDS = {
    "program": ("victim", [600]),
    "debug_file": ("victim.debug", [600]),
    "perf_map": ("perf-*.map", ["map", 300]),
    "jitdump": ("jit-*.dump", ["dump", 300]),
}


def build_named(machine, function):
    return machine.build("named.c", f"-DHOT={function}", PADDING, name=function)


def install_victim(machine, kind):
    """Writes files/victim, and its debug file if `kind` asks for one."""
    is_jit = kind in ("perf_map", "jitdump")
    program = machine.build("jit.c") if is_jit else build_named(machine, "alpha")
    if kind == "debug_file":
        machine.shell(f"mkdir files; cd files; {STRIP}", program)
    else:
        machine.write("files/victim", program.read_bytes(), 0o755)


def start_server(machine, operation, glob, script):
    """Runs `script` on the mount, and prints "finished" after it."""
    if machine.name != "host":
        machine.write("fuse.ko", machine.module("fuse"))
        machine.shell("grep -qw fuse /proc/filesystems || insmod fuse.ko")
    server = machine.build("stalling_fuse.c")
    command = ("sh", "-ec", f"{script}; echo finished")
    return machine.start(server, "files", operation, glob, *command)


def start_victim(machine, kind, operation):
    glob, arguments = FILE_KINDS[kind]
    return start_server(machine, operation, glob, " ".join(map(str, ["./victim", *arguments])))


def run_bystander(machine):
    """Its file goes with it, so it has names only if hybtrace is draining while it runs."""
    machine.shell("cp $1 bystander; ./bystander 600; rm bystander", build_named(machine, "omega"))


def assert_named(profile, comm, function):
    stacks = profile.stacks.having(comm).in_user_space()
    named_count = stacks.having(function).total
    # The C runtime's start-up and exit code has no sized symbols.
    assert named_count > 20 and stacks.having(f"{comm}+0x*").total < named_count / 20, stacks


def get_cpu_ticks(machine, pid):
    return int(machine.read(f"/proc/{pid}/stat").split()[13])


def stop_in_time(machine, recording, number):
    recording.process.signal(number)
    assert recording.process.ends_within(2 * machine.slowness), recording.process.stderr
    return recording.wait()


def check_stall(machine, kind, operation, number):
    install_victim(machine, kind)
    recording = machine.start_record(*FILTER)
    server = start_victim(machine, kind, operation)
    server.wait_for("finished")
    run_bystander(machine)
    profile = stop_in_time(machine, recording, number)
    helper_pid = server.wait_for(r"stalled (\d+)", timeout=0)[1]
    assert profile.counts["lost"] == 0
    assert profile.stacks.having("victim").total > 0
    assert_named(profile, "bystander", "omega")
    if operation != "close":
        assert "does not respond" in profile.stderr
    # A stuck helper must keep neither a pipeline open nor a BPF object loaded.
    held = machine.shell("ls -l /proc/$1/fd; cat /proc/$1/maps", helper_pid, status=None).stdout
    assert ".stderr" not in held and "anon_inode" not in held
    return profile


@pytest.mark.parametrize(
    "kind, operation",
    [
        *(("program", operation) for operation in ("stat", "open", "read", "fault", "close")),
        *(("debug_file", operation) for operation in ("lookup", "read", "close")),
        *(("perf_map", operation) for operation in ("lookup", "stat", "read", "close")),
        *(("jitdump", operation) for operation in ("open", "read")),
    ],
)
@pytest.mark.slow
def test_sigint_ends_the_wait_for_a_stalled_file(machine, kind, operation):
    check_stall(machine, kind, operation, signal.SIGINT)


@pytest.mark.machines("host", "6.1")
@pytest.mark.slow
def test_sigterm_ends_the_wait_for_a_stalled_file(machine):
    check_stall(machine, "program", "read", signal.SIGTERM)


@pytest.mark.slow
def test_a_stalled_file_times_out_and_its_neighbour_is_named(machine):
    install_victim(machine, "program")
    machine.write("files/bystander", build_named(machine, "omega").read_bytes(), 0o755)
    recording = machine.start_record(*FILTER, "-d", 3)
    start_server(machine, "read", "victim", "./victim 300; ./bystander 600")
    profile = recording.wait()
    assert "Waiting for /tmp/victim" in profile.stderr
    assert "did not respond" in profile.stderr and "not ELF" not in profile.stderr
    assert_named(profile, "bystander", "omega")


@pytest.mark.slow
def test_attaching_to_a_target_on_a_stopped_server(machine):
    install_victim(machine, "program")
    server = start_server(machine, "none", "*", "echo pid $$; exec ./victim 60000")
    victim_pid = server.wait_for(r"pid (\d+)")[1]
    machine.wait_until(lambda: get_cpu_ticks(machine, victim_pid) > 5, "the victim runs")
    server.signal(signal.SIGSTOP)
    machine.write("bystander", build_named(machine, "omega").read_bytes(), 0o755)
    bystander = machine.start("./bystander", 60000)
    recording = machine.start_record("-p", f"{victim_pid},{bystander.pid}")
    recording.process.wait_for("Waiting for /tmp/victim", timeout=10)
    start_ticks = get_cpu_ticks(machine, bystander.pid)
    machine.wait_until(
        lambda: get_cpu_ticks(machine, bystander.pid) > start_ticks + 20, "the bystander runs"
    )
    profile = stop_in_time(machine, recording, signal.SIGINT)
    assert profile.counts["lost"] == 0
    assert profile.stacks.having("victim+0x*").total > 0
    assert_named(profile, "bystander", "omega")


@pytest.mark.slow
def test_a_stalled_file_under_an_overlay_is_abandoned(machine):
    install_victim(machine, "program")
    recording = machine.start_record(*FILTER)
    script = "mount -t overlay none /mnt -o lowerdir=/tmp:/usr/share; /mnt/victim 300"
    server = start_server(machine, "fault", "victim", script)
    server.wait_for("stalled", timeout=10)
    run_bystander(machine)
    assert_named(stop_in_time(machine, recording, signal.SIGINT), "bystander", "omega")


@pytest.mark.parametrize(
    "kind, function",
    [
        ("program", "alpha"),
        ("debug_file", "alpha"),
        ("perf_map", "first_[j]"),
        ("jitdump", "first_[j]"),
    ],
)
@pytest.mark.slow
def test_a_responsive_fuse_mount_gives_names(machine, kind, function):
    install_victim(machine, kind)
    recording = machine.start_record(*FILTER)
    start_victim(machine, kind, "none").wait_for("finished")
    profile = recording.stop()
    assert function in profile.stacks.having("victim").frames(), profile.stacks
    assert "respond" not in profile.stderr


@pytest.mark.slow
def test_stacks_become_whole_once_a_slow_file_has_been_copied(machine):
    install_victim(machine, "program")
    recording = machine.start_record(*FILTER)
    start_server(machine, "slow", "victim", "./victim 2500").wait_for("finished")
    stacks = recording.stop().stacks.having("alpha")
    assert stacks.share("_start", "main", "alpha") > 0.5, stacks


@pytest.mark.slow
def test_a_file_that_is_rewritten_on_a_fuse_mount_gives_no_wrong_name(machine):
    install_victim(machine, "program")
    machine.write("files/omega", build_named(machine, "omega").read_bytes(), 0o755)
    recording = machine.start_record(*FILTER, "--by", "pid")
    script = "./victim 400; dd if=omega of=victim conv=notrunc; ./victim 400"
    start_server(machine, "none", "*", script).wait_for("finished")
    stacks = recording.stop().stacks
    pids = [{stack[0] for stack in stacks.having(name)} for name in ("alpha", "omega")]
    assert len(pids[0]) == len(pids[1]) == 1 and pids[0] != pids[1], stacks


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_ends_the_wait_for_a_mute_debuginfod_server(machine, number):
    machine.shell("strip -o victim $1", build_named(machine, "alpha"))
    # The kernel completes the connection, and nothing ever reads from it.
    with socket.create_server(("127.0.0.1", 0)) as server:
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
            "DEBUGINFOD_CACHE_PATH": str(machine.directory / "cache"),
            "no_proxy": "127.0.0.1",
        }
        recording = machine.start_record(*FILTER, "--debuginfod", env=env)
        machine.run("./victim", 300)
        recording.process.wait_for("Waiting for the debuginfod server", timeout=10)
        run_bystander(machine)
        profile = stop_in_time(machine, recording, number)
    assert profile.counts["lost"] == 0
    assert profile.stacks.having("victim", "victim+0x*").total > 0
    assert_named(profile, "bystander", "omega")
