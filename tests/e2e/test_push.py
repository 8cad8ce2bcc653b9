"""--push, against a loopback server."""

import base64
import itertools
import re
import signal
import ssl

import pytest
from harness import ROOT, need
from pprof_files import Sample, encode, event
from pyroscope_server import Pyroscope
from steering import GETPPID, Obedient, by_caller

SECRET = "s3cret-t0ken"


@pytest.fixture
def server():
    server = Pyroscope()
    yield server
    server.close()
    assert server.broken_rules == []


@pytest.fixture
def push(machine, server):
    machine.write("in", "main;work 7\n")
    return lambda *options, **how: machine.hybtrace(
        "report", "in", "--push", server.url, *options, **how
    )


@pytest.mark.slow
def test_every_interval_arrives_once_despite_refusals(machine, server):
    server.statuses = iter([200, 429, 503])
    options = ("--label", "service_name=shop", "--label", "zone=a=b", "--push-tenant", "team")
    split = machine.build("split.c")
    profile = machine.record("--push", server.url, *options, "-I", "100ms", "--", split, 500)
    assert server.total() == profile.stacks.total
    assert len(server.headers) == len(server.accepted) + 2 >= 5
    assert all(headers["X-Scope-OrgID"] == "team" for headers in server.headers)
    labels, first = server.accepted[0]
    assert (
        labels.items() > {"__name__": "process_cpu", "service_name": "shop", "zone": "a=b"}.items()
    )
    assert first.types[1] == first.period_type[0] == ("cpu", "nanoseconds")
    assert all(sample.labels.keys() == {"comm"} for sample in first.samples)


@pytest.mark.slow
def test_large_and_deep_profiles_are_cut_to_the_limits(machine, server, push):
    many = [f"main;a{i // 200};b{i % 200} 1\n" for i in range(40000)]
    wide = [f"main;{'x' * 3000}{i} 1\n" for i in range(1500)]
    machine.write("in", "".join(many + wide) + "frame;" * 1500 + "leaf 1\n")
    push()
    assert server.total() == 41501
    deep = server.accepted[-1][1].samples[-1].frames
    assert (deep[0], deep[-1]) == ("[truncated]", "leaf")


@pytest.mark.slow
def test_all_parts_of_a_large_recording_are_kept(machine, server):
    machine.record(*GETPPID, "--push", server.url, "--", machine.build("paths.c"), 17_000)
    assert len(server.accepted) > 1 and server.total() == 17_000


def test_events_that_share_a_series_are_all_kept(machine, server):
    options = ("-e", "cpu-clock,task-clock", "--push", server.url)
    profile = machine.record(*options, "--", machine.build("lifetime.c"), "work", 100)
    assert server.total() == profile.counts["recorded"] > 0


def test_after_ctrl_c_the_last_interval_is_named_and_pushed(machine, server):
    server.delay = 0.2
    workload = Obedient(machine)
    recording = machine.start_record(*GETPPID, "-p", workload.process.pid, "--push", server.url)
    workload.do("a 5")
    recording.stop()
    [(_, pushed)] = server.accepted
    assert pushed.total() == 5 and "phase_a" in pushed.samples[0].frames


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("delay", [0.4, 60])
@pytest.mark.slow
def test_one_signal_ends_the_wait_for_a_slow_server(machine, server, number, delay):
    server.delay = delay
    workload = Obedient(machine)
    options = ("-p", workload.process.pid, "--push", server.url, "-I", "10ms")
    recording = machine.start_record(*GETPPID, *options)
    workload.do(*["a 1", "s 20"] * 20)
    recording.process.signal(number)
    assert recording.process.ends_within(2)
    profile = recording.wait(status=None)
    assert by_caller(profile.stacks) == {"phase_a": 20}
    assert re.search(r"dropped \d+ of \d+ profiles", profile.stderr)


@pytest.mark.slow
def test_the_wait_for_a_slow_server_is_announced(machine, server):
    server.delay = 60
    command = (machine.build("storm.c"), 4)
    recording = machine.start_record(*GETPPID, "--push", server.url, "--", *command)
    recording.process.wait_for("^Waiting for the --push server")
    recording.process.signal(signal.SIGINT)
    assert recording.process.ends_within(2)
    assert recording.wait(status=1).stacks.total == 5


def test_other_events_get_names_that_the_server_takes(machine, server, push):
    sample = Sample(("main",), [1, 2], {"args.fd": 3, "comm": "app"})
    machine.write("in", encode([event("syscalls:sys-enter")], [sample]))
    push("--by", "args.fd")
    [(labels, profile)] = server.accepted
    assert labels["__name__"] == "syscalls_sys_enter"
    assert profile.samples[0].labels == {"args_fd": "3"}


@pytest.mark.slow
def test_a_silent_server_does_not_hold_up_tracing(machine, server):
    server.statuses = itertools.repeat(None)
    spinner = machine.start(machine.build("split.c"), 100000)
    options = ("--push", server.url, "-I", "50ms", "-o", "%n.folded", "-p", spinner.pid)
    recording = machine.start_record(*options)
    machine.wait_until((machine.directory / "10.folded").exists, "ten snapshots are written")
    assert len(server.headers) == 1
    spinner.kill()
    profile = recording.wait(status=1, timeout=15)
    assert re.search(r"dropped (\d+) of \1 profiles", profile.stderr)
    assert profile.stacks.having("spin")


@pytest.mark.parametrize("status", [400, 401, 307])
def test_a_refusal_is_counted_and_not_tried_again(server, push, status):
    server.statuses = iter([status])
    assert re.search(f"dropped 1 of 1 .* {status}", push(status=1).stderr)
    assert len(server.headers) == 1


def test_credentials_are_sent_and_never_shown(machine, server, push):
    machine.write("auth", f"user:{SECRET}\r\n")
    basic = base64.b64encode(f"user:{SECRET}".encode()).decode()
    server.statuses = iter([401, 401])
    results = [
        push("-v", "--push-auth", "auth", status=1),
        push("-v", env={"HYBTRACE_PUSH_AUTH": SECRET}, status=1),
        machine.hybtrace(
            "report", "in", "--push", server.url.replace("//", f"//u:{SECRET}@"), status=2
        ),
    ]
    assert [h["Authorization"] for h in server.headers] == [f"Basic {basic}", f"Bearer {SECRET}"]
    assert not [result for result in results if SECRET in result.stderr or basic in result.stderr]


@pytest.mark.parametrize("subcommand", ["record --push URL", "record", "stat"])
def test_a_command_does_not_inherit_the_credentials(machine, server, subcommand):
    machine.need_root()
    options = (*subcommand.replace("URL", server.url).split(), "-o", "out.txt")
    command = ("sh", "-c", "env; cat /proc/$PPID/environ")
    result = machine.hybtrace(*options, "--", *command, env={"HYBTRACE_PUSH_AUTH": SECRET})
    assert "PATH=" in result.stdout and SECRET not in result.stdout


def create_certificate(machine, name):
    """Writes the self-signed certificate `name`, and returns a server's context for it."""
    request = f"req -x509 -newkey ed25519 -nodes -keyout key -out {name} -subj /CN={name} -days 1"
    machine.run(need("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(machine.directory / name, machine.directory / "key")
    return context


def test_push_ca_replaces_the_systems_certificates(machine, server):
    machine.need_root()
    machine.write("in", "main;work 7\n")
    server.use_tls(create_certificate(machine, "public"))
    create_certificate(machine, "private")
    machine.shell("mkdir certs; cp public certs/ca-certificates.crt; openssl rehash certs")
    script = 'mount --bind certs /etc/ssl/certs; exec "$@"'
    argv = ("unshare", "--mount", "sh", "-ec", script, "sh", machine.binary, "report", "in")
    machine.run(*argv, "--push", server.url, "--push-ca", "private", status=1)
    assert server.headers == []
    machine.run(*argv, "--push", server.url)
    assert server.total() == 7


def test_the_certificate_is_verified(machine, server, push):
    server.use_tls(create_certificate(machine, "ca"))
    assert "--push-ca" in push(status=1).stderr
    assert server.headers == []
    push("--push-ca", "ca")
    assert server.total() == 7


@pytest.mark.parametrize(
    "options, message",
    [
        (["--label", "zone"], "NAME=VALUE"),
        (["--label", "a-b=c"], "label name"),
        (["--label", "__name__=c"], "label name"),
        (["--label", "a=" + "x" * 2049], "2048"),
        (["--label", "a=b", "--label", "a=c"], "twice"),
        ([f"--label=l{i}=v" for i in range(27)], "30 labels"),
        (["--push-tenant", "a\r\nX: y"], "control character"),
    ],
)
def test_what_the_server_would_refuse_is_refused_first(server, push, options, message):
    assert message in push(*options, status=2).stderr
    assert server.headers == []


def test_libcurl_is_not_loaded_without_push(machine):
    assert "curl" not in machine.hybtrace("report", env={"LD_DEBUG": "files"}).stderr


def test_the_example_unit_runs(machine, server):
    unit = (ROOT / "examples/hybtrace-push.service").read_text().replace("\\\n", "")
    words = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split()[1:]
    words = [word.replace("${PUSH_URL}", server.url) for word in words]
    spinner = machine.start(machine.build("split.c"), 100000)
    machine.record(*words[1:], "--filter", f"pid={spinner.pid}", "-d", "0.5")
    assert server.total() > 0
