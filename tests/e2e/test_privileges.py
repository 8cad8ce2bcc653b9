"""Once attached, every thread has only the capabilities that docs/privileges.md lists."""

import re

import pytest
from harness import need
from pseudo_terminal import PseudoTerminal

CAPABILITY_NUMBERS = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "DAC_READ_SEARCH": 2,
    "FOWNER": 3,
    "KILL": 5,
    "IPC_LOCK": 14,
    "SYS_PTRACE": 19,
    "SYS_ADMIN": 21,
    "SYS_NICE": 23,
    "SYSLOG": 34,
    "PERFMON": 38,
    "BPF": 39,
    "CHECKPOINT_RESTORE": 40,
}
FOR_OUTPUTS = "DAC_OVERRIDE FOWNER"
FOR_TRACING = (
    f"{FOR_OUTPUTS} BPF PERFMON IPC_LOCK SYS_NICE SYS_PTRACE DAC_READ_SEARCH CHECKPOINT_RESTORE"
)
SUDO_ENVIRONMENT = {"SUDO_UID": "65534", "SUDO_GID": "65534"}
PARANOID_PATH = "/proc/sys/kernel/perf_event_paranoid"


def compute_mask(names):
    return sum(1 << CAPABILITY_NUMBERS[name] for name in names.split())


def assert_threads_restricted(machine, pid, effective, permitted_only=""):
    """Returns the threads' names. CAP_SYS_ADMIN is permitted where perf events need it."""
    if "PERFMON" in effective and int(machine.read(PARANOID_PATH)) >= 3:
        permitted_only = "SYS_ADMIN"
    expected = {
        "CapEff": compute_mask(effective),
        "CapPrm": compute_mask(f"{effective} {permitted_only}"),
        **dict.fromkeys(("CapInh", "CapAmb", "CapBnd"), 0),
        "NoNewPrivs": 1,
        "Seccomp": 2,
    }
    names = set()
    for tid in machine.run("ls", f"/proc/{pid}/task").stdout.split():
        status = machine.read(f"/proc/{pid}/task/{tid}/status")
        fields = dict(re.findall(r"^(\w+):\t(.*)", status, re.MULTILINE))
        assert {key: int(fields[key], 16) for key in expected} == expected, fields["Name"]
        names.add(fields["Name"])
    return names


@pytest.mark.machines("host", "6.1", "arm64")
def test_record_restricts_every_thread(machine):
    target = machine.start("sleep", 600)
    recording = machine.start_record("-p", target.pid)
    names = assert_threads_restricted(machine, recording.process.pid, f"{FOR_TRACING} SYSLOG")
    assert "hybtrace-names" in names
    recording.stop()


def test_with_a_uprobe_sys_admin_is_only_permitted(machine):
    event = f"uprobe:{machine.build('storm.c')}:caller_a"
    recording = machine.start_record("-e", event, "--stacks", "user", "--", "sleep", 600)
    assert_threads_restricted(machine, recording.process.pid, f"{FOR_TRACING} KILL", "SYS_ADMIN")
    recording.stop(status=130)


@pytest.mark.parametrize("options, effective", [((), FOR_OUTPUTS), (("--by", "comm"), FOR_TRACING)])
def test_stat_restricts_every_thread(machine, options, effective):
    machine.need_root()
    tracer = machine.start(machine.binary, "stat", *options, "--", "sleep", 600)
    tracer.wait_for("^Recording")
    assert_threads_restricted(machine, tracer.pid, f"{effective} KILL")


def test_top_restricts_every_thread(machine):
    with PseudoTerminal(machine) as terminal:
        tracer = terminal.start(machine.binary, "top", "--", "sleep", 600)
        terminal.wait_for("hybtrace top")
        names = assert_threads_restricted(machine, tracer.pid, f"{FOR_TRACING} SYSLOG KILL")
    assert "hybtrace-top" in names


@pytest.mark.parametrize("subcommand", ["record", "stat", "stat --by comm"])
def test_the_command_is_not_restricted(machine, subcommand):
    machine.need_root()
    command = ("grep", "-E", "^(Cap|NoNewPrivs|Seccomp)", "/proc/self/status")
    traced = machine.hybtrace(*subcommand.split(), "-o", "out.txt", "--", *command)
    assert traced.stdout == machine.run(*command).stdout


def test_another_users_command_is_named_signalled_and_given_its_file(machine):
    """The program and the output are in a directory that only that user may enter."""
    machine.need_root()
    script = 'mkdir -m 700 home; cp "$1" home/program; chmod 700 home/*; chown -R 65534 home'
    machine.shell(script, machine.build("lifetime.c"))
    options = ("-d", "300ms", "-o", "home/out.folded", "--", "home/program", "work", 600_000)
    profile = machine.record(*options, env=SUDO_ENVIRONMENT)
    assert profile.stacks.having("_start", "main", "work")
    assert (machine.directory / "home/out.folded").stat().st_uid == 65534


@pytest.mark.parametrize("removed", ["-sys_ptrace", "-bpf,-perfmon,-checkpoint_restore"])
def test_a_containers_capabilities_still_give_names(machine, removed):
    """Other capabilities stand in for the missing ones, and so must be retained."""
    container = (need("setpriv"), "--bounding-set", removed)
    script = 'cp "$0" program; exec 3<program; rm program; exec /proc/self/fd/3 work 200'
    profile = machine.record("--", "sh", "-c", script, machine.build("lifetime.c"), under=container)
    assert profile.stacks.having("_start", "main", "work")
    assert profile.stacks.having("*_[k]")
