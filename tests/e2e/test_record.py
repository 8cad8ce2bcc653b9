"""The main job: a known answer, real programs, the ways a run ends, and bad input."""

import os
import signal
import socket

import pytest

from harness import EVERYWHERE, WORKLOADS, need


@pytest.mark.machines(*EVERYWHERE)
def test_split_gives_its_known_answer(machine):
    split = machine.build("split.c", "-fomit-frame-pointer")
    rate, millions = {"host": (4999, 2500), "arm64": (9973, 150)}.get(machine.name, (1999, 1500))
    on_one_cpu = ("taskset", "-c", 0)
    bystander = machine.start(*on_one_cpu, machine.build("lifetime.c"), "work", 60000)
    wait = 'echo ready; until [ -e go ]; do sleep 0.01; done; exec "$@"'
    target = machine.start(*on_one_cpu, "sh", "-c", wait, "sh", split, millions)
    target.wait_for("^ready")
    recording = machine.start_record("-F", rate, "--filter", f"pid={target.pid}", "--by", "pid")
    machine.write("go", "")
    profile = recording.wait()
    assert not bystander.ends_within(0)

    assert profile.stacks.keys_first() == {f"pid={target.pid}"}
    stacks = profile.stacks.in_user_space().having("spin")
    # With this many, 3 points are four standard errors.
    assert stacks.total >= 4500
    for caller, share in (("half", 0.5), ("third", 0.3), ("fifth", 0.2)):
        assert stacks.share(caller) == pytest.approx(share, abs=0.03)
    for stack in stacks:
        assert stack[0] == "_start"
        assert stack[stack.index("main") + 1 : -2] == ("descend",) * 32


def assert_rooted(profile):
    stacks = profile.stacks.in_user_space()
    assert stacks.total >= 300
    broken = stacks.where(lambda stack: stack[0] in ("[truncated]", "[lost]", "[unknown]"))
    assert broken.total <= 0.01 * stacks.total, broken
    return stacks


@pytest.mark.parametrize("unwind", ["hybrid", "user"])
@pytest.mark.slow
def test_sqlite(machine, unwind):
    command = (need("sqlite3"), ":memory:", f".read {WORKLOADS}/query.sql")
    stacks = assert_rooted(machine.record("--unwind", unwind, "--", *command))
    assert stacks.share("__libc_start_main*", "sqlite3_step") > 0.95


@pytest.mark.parametrize("unwind", ["hybrid", "user"])
@pytest.mark.slow
def test_the_assembly_of_aes_gcm(machine, unwind):
    command = (need("openssl"), "speed", "-seconds", 1, "-bytes", 16384, "-evp", "aes-256-gcm")
    stacks = assert_rooted(machine.record("--unwind", unwind, "--", *command))
    assert stacks.share("__libc_start_main*", "EVP_EncryptUpdate") > 0.8


@pytest.mark.slow
def test_clang(machine):
    stacks = assert_rooted(
        machine.record("--", need("clang++"), "-O2", "-c", WORKLOADS / "regex.cc")
    )
    assert stacks.share("__libc_start_main*", "main") > 0.95


@pytest.mark.slow
def test_a_loop_of_gcc_compiles(machine):
    script = 'for i in $(seq 15); do gcc -O2 -c "$0"; done'
    stacks = assert_rooted(machine.record("--", "sh", "-c", script, WORKLOADS / "split.c"))
    assert stacks.share("__libc_start_main*") > 0.6


@pytest.mark.slow
def test_200_processes_of_5_ms(machine):
    profile = machine.record("--by", "pid", "--", machine.build("lifetime.c"), "spawn", 5, 200, 200)
    # A second of work is 999 samples. Its share depends on what exec costs on the machine.
    work = assert_rooted(profile).having("work")
    assert work.total > 700 and work.share("_start", "main", "work") >= 0.99, work
    assert len(profile.stacks.having("work").keys_first()) >= 195


@pytest.mark.slow
def test_redis_under_load(machine):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # One program is both, and goes by its name.
    (machine.directory / "redis-server").symlink_to(need("redis-check-rdb"))
    server = machine.start("./redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    server.wait_for("Ready to accept")
    recording = machine.start_record("-p", server.pid)
    load = ("-h", "127.0.0.1", "-p", port, "-q", "-n", 40000, "-t", "set,get,lpush,lrange_100")
    machine.run(need("redis-benchmark"), *load)
    assert assert_rooted(recording.stop()).share("main", "aeMain") > 0.95


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_run_and_the_profile_is_written(machine, number):
    target = machine.start(machine.build("lifetime.c"), "work", 60000)
    recording = machine.start_record("-p", target.pid)
    machine.run("sleep", 0.2)
    assert recording.stop(number).stacks.having("_start", "work")
    assert not target.ends_within(0)


@pytest.mark.parametrize("stacks", ["user", "kernel", "both", "none"])
@pytest.mark.slow
def test_stacks_chooses_the_frames(machine, stacks):
    profile = machine.record("--stacks", stacks, "--", machine.build("storm.c"), 1_000_000)
    assert profile.stacks.total > 0
    assert bool(profile.stacks.having("caller_a")) == (stacks in ("user", "both"))
    assert bool(profile.stacks.having("*_[k]")) == (stacks in ("kernel", "both"))


def test_a_duration_ends_the_run_and_a_cpu_list_narrows_it(machine):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    program = machine.build("lifetime.c")
    targets = [machine.start("taskset", "-c", cpu, program, "work", 60000) for cpu in (first, last)]
    pids = ",".join(str(target.pid) for target in targets)
    profile = machine.record("-p", pids, "-C", last, "-d", "300ms", "--by", "cpu")
    assert profile.stacks.keys_first() == {f"cpu={last}"}


def test_into_a_pipe_the_stacks_and_the_commands_output_do_not_mix(machine):
    result = machine.shell('"$0" -q -- "$1" 100 | cat', machine.build("split.c"))
    assert result.stderr.startswith("elapsed")
    assert all(line.startswith("split;") for line in result.stdout.splitlines())
    assert "descend;half;spin " in result.stdout


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        ("-p 4194303", None, "4194303"),
        ("--filter pid=4194303", None, "4194303"),
        ("--no-such-option -- touch ran", 2, "--no-such-option"),
        ("-d soon -- touch ran", 2, "soon"),
        ("--unwind magic -- touch ran", 2, "magic"),
        ("--max-depth 0 -- touch ran", 2, "--max-depth"),
        ("-C 4000 -- touch ran", None, "4000"),
        ("-o missing/out.folded -- touch ran", 1, "missing/out.folded"),
        ("-o /proc/out.folded -- touch ran", 1, "/proc/out.folded"),
        ("--stats missing/out.json -- touch ran", 1, "missing/out.json"),
        ("-- no-such-program", 127, "no-such-program"),
        ("-- /etc/passwd", 126, "/etc/passwd"),
    ],
)
def test_bad_input_gets_one_line_before_tracing_starts(machine, arguments, status, cause):
    result = machine.hybtrace(*arguments.split(), status=status)
    assert result.status > 0
    (line,) = result.stderr.splitlines()
    assert line.startswith("hybtrace: ") and cause in line
    assert not result.stdout and not list(machine.directory.iterdir())
