"""
Python frames. These run on Debian's python3, on conda-forge's build of each version that the README
claims, and on each interpreter that is listed, separated by colons, in $HYBTRACE_TEST_PYTHONS.
"""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, need
from harness.pythons import install_python, read_supported_python_versions
from harness.tools import output_of

DEBIAN = "/usr/bin/python3"
SUPPORTED_VERSIONS = read_supported_python_versions()
SUPPORTED_PYTHONS = [
    pytest.param(version, marks=pytest.mark.slow) for version in SUPPORTED_VERSIONS
]
EXTRA_PYTHONS = list(filter(None, os.environ.get("HYBTRACE_TEST_PYTHONS", "").split(":")))
SCRIPT = WORKLOADS / "languages/chains.py"
THREAD = ("Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run")
LOOP = ("run", "Runner.run", "BaseEventLoop.run_until_complete", "BaseEventLoop.run_forever")
CHAINS = {
    "nested": ("<module>", "nested", "inner", "hot"),
    "methods": ("<module>", "methods", "Shape.__init__", "Shape.area", "hot"),
    "generators": ("<module>", "generators", "relay", "produce", "hot"),
    "coroutines": (
        *("<module>", "coroutines", *LOOP, "BaseEventLoop._run_once", "Handle._run"),
        *("serve", "fetch", "hot"),
    ),
    "recursion": ("<module>", *["recursion"] * 200, "hot"),
    "callback": ("<module>", "callback", "key", "hot"),
    "unicode": ("<module>", "unicode", "größe_函数", "hot"),
    "forked": ("<module>", "forked", "inner", "hot"),
}


@pytest.fixture(params=[DEBIAN, *SUPPORTED_PYTHONS, *EXTRA_PYTHONS])
def python(request):
    return install_python(request.param) if request.param in SUPPORTED_VERSIONS else request.param


def python_frames(stack):
    return tuple(found[1] for frame in stack if (found := re.fullmatch(r"(.*) \(.*\)_\[j]", frame)))


def assert_chain(stacks, chain):
    """Of the samples in the innermost function, 99% have just these Python frames."""
    chains = stacks.having(f"{chain[-1]} (chains.py)_[j]").grouped(python_frames)
    assert chains.total >= 50, stacks
    assert chains.get(chain, 0) >= 0.99 * chains.total, chains


def record(machine, python, case, *options, seconds=0.2):
    return machine.record(*options, "--", python, "-S", SCRIPT, case, seconds).stacks


@pytest.mark.parametrize("case", CHAINS)
def test_a_script_of_200_ms_has_its_chain(machine, python, case):
    stacks = record(machine, python, case)
    assert_chain(stacks, CHAINS[case])
    hot = stacks.having("hot (chains.py)_[j]")
    assert hot.share("_start", "Py_RunMain", "<module> (chains.py)_[j]") >= 0.99, hot
    assert hot.share("_PyEval_EvalFrameDefault") <= 0.01, hot


def test_each_thread_has_its_own_frames(machine, python):
    stacks = record(machine, python, "threads", seconds=0.3)
    for target in ("left", "right"):
        assert_chain(stacks.having(f"{target} (*"), (*THREAD, target, "hot"))


@pytest.mark.slow
def test_a_thread_that_has_released_the_gil_keeps_its_frames(machine, python):
    in_zlib = record(machine, python, "released").having("deflate")
    assert_chain(in_zlib, (*THREAD, "compress"))
    assert in_zlib.share("start_thread", "compress (chains.py)_[j]", "deflate") >= 0.99, in_zlib


def test_native_frames_lie_between_a_caller_and_its_callback(machine, python):
    stacks = record(machine, python, "callback").having("key (*")
    chain = ("callback (chains.py)_[j]", "PyObject_*", "key (chains.py)_[j]")
    assert stacks.share(*chain) >= 0.99, stacks


@pytest.mark.slow
def test_code_at_a_reused_address_has_its_own_name(machine, python):
    stacks = record(machine, python, "reused", seconds=0.3)
    for kind in ("even", "odds"):
        under = stacks.having(f"under_{kind} (*")
        assert under.total > 50
        assert under.share(f"<module> ({kind}.py)_[j]", f"made_{kind} ({kind}.py)_[j]") == 1, under


@pytest.mark.slow
def test_shares_are_those_of_the_script(machine, python):
    stacks = record(machine, python, "shares", seconds=1).having("shares (*")
    for function, share in (("half", 0.5), ("third", 0.3), ("fifth", 0.2)):
        assert stacks.share(f"{function} (*") == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("unwind", ["user", "fp"])
def test_frames_do_not_depend_on_the_native_unwinder(machine, unwind):
    assert_chain(record(machine, DEBIAN, "callback", "--unwind", unwind), CHAINS["callback"])


def test_the_depth_limit_counts_python_frames(machine):
    stacks = record(
        machine, DEBIAN, "recursion", "--max-depth", 50, "--stacks", "user", "--no-inline"
    )
    hot = stacks.having("hot (*")
    assert hot.share("[truncated]") == 1 and max(map(len, hot)) == len(["comm", "[truncated]"]) + 50


def test_page_faults_are_charged_to_the_function(machine, python):
    stacks = record(machine, python, "touch", "-e", "page-faults", "-c", 1)
    assert 4000 <= stacks.having("touch (chains.py)_[j]").total < 4100


def test_a_single_event_in_a_new_process_has_its_frames(machine, python):
    script = "import os, time\ndef once(): time.sleep(0.03); os.getsid(0)\nonce()"
    profile = machine.record("-e", "syscalls:sys_enter_getsid", "--", python, "-Sc", script)
    assert profile.stacks.grouped(python_frames) == {("<module>", "once"): 1}


def start_sleeper(machine, python):
    script = "import time\ndef nap(): print('ready', flush=True); time.sleep(60)\nnap()"
    process = machine.start(python, "-Sc", script)
    process.wait_for("ready")
    machine.wait_until(lambda: ") S " in machine.read(f"/proc/{process.pid}/stat"), "it sleeps")
    return process


def test_a_thread_that_was_already_asleep_has_its_frames(machine, python):
    stacks = machine.record(
        "-e", "off-cpu", "-p", start_sleeper(machine, python).pid, "-d", 0.2
    ).stacks
    assert stacks.share("<module> (<string>)_[j]", "nap (<string>)_[j]", "*nanosleep_[k]") == 1


@pytest.mark.slow
def test_a_renamed_python_in_a_container_has_its_frames(machine):
    script = 'mount -t tmpfs none /mnt; cp "$0" /mnt/service; exec /mnt/service -S "$1" nested 0.2'
    stacks = machine.record("--", "unshare", "-mpf", "sh", "-ec", script, DEBIAN, SCRIPT).stacks
    assert_chain(stacks, CHAINS["nested"])


@pytest.mark.slow
def test_a_program_that_embeds_libpython_has_its_frames(machine):
    """Referring to libpython's type objects moves them into the program."""
    source = """
        extern char PyCode_Type[], PyUnicode_Type[];
        int Py_BytesMain(int, char **);
        int main(int c, char **v) {
            return c ? Py_BytesMain(c, v) : *PyCode_Type + *PyUnicode_Type;
        }
    """
    machine.write("host.c", source)
    flags = output_of(need(f"{DEBIAN}-config"), "--embed", "--ldflags").split()
    machine.run("gcc", "-o", "host", "host.c", *flags)
    assert_chain(record(machine, "./host", "callback"), CHAINS["callback"])


@pytest.mark.slow
def test_pprof_has_the_line(machine, python):
    record(machine, python, "nested", "-o", "saved.pb.gz")
    assert bytes(SCRIPT) in gzip.decompress(machine.read_bytes("saved.pb.gz"))
    traces = machine.run(
        need("go"), "tool", "pprof", "-raw", "-symbolize=none", "saved.pb.gz"
    ).stdout
    source = ["", *SCRIPT.read_text().splitlines()]

    def lines_in(function):
        numbers = re.findall(rf" {function} \(chains.py\)\S* \S+chains.py:(\d+)", traces)
        return {source[int(number)].strip() for number in numbers}

    assert lines_in("nested") == {"inner()"} and lines_in("inner") == {"hot()"}
    assert any(line.endswith("# the hot line") for line in lines_in("hot"))


def test_no_python_shows_the_loop(machine):
    stacks = record(machine, DEBIAN, "nested", "--no-python")
    assert stacks.share("_PyEval_EvalFrameDefault") > 0.5 and not stacks.having("*_[j]")


def test_an_unknown_version_gets_native_frames_and_one_line(machine):
    """The copy says that it is Python 3.99."""
    copy = Path(shutil.copy(DEBIAN, machine.directory / "python3"))
    symbols = output_of("objdump", "--dynamic-syms", copy)
    address = int(re.search(r"^(\w+) .* Py_Version$", symbols, re.M)[1], 16)
    dump = output_of(
        "objdump", "-DF", f"--start-address={address}", f"--stop-address={address + 1}", copy
    )
    with copy.open("r+b") as file:
        file.seek(int(re.search(r"File Offset: (\w+)", dump)[1], 16) + 2)
        file.write(bytes([99]))
    profile = machine.record("--", "sh", "-c", '$0 -S $1 nested 0.1; $0 -Sc ""', copy, SCRIPT)
    assert profile.stacks.share("_PyEval_EvalFrameDefault") > 0.3
    assert not profile.stacks.having("*_[j]")
    assert len(re.findall(r"unknown version or build of Python \(3.99", profile.stderr)) == 1


@pytest.mark.machines("6.1", "6.12")
def test_older_kernels(machine):
    """A guest has the interpreter and what it needs to start, and no more of the library."""
    library = Path(output_of(DEBIAN, "-c", "import os; print(os.__file__)").strip())
    for name in ("os", "encodings/__init__", "encodings/aliases", "encodings/utf_8"):
        machine.put(library.parent / f"{name}.py")
    python = Path(DEBIAN).resolve()
    script = """
import time
def hot(item):
    while time.process_time() < end:
        for _ in range(5000): pass
def callback(): sorted([1], key=hot)
end = time.process_time() + 0.5
callback()
"""
    machine.write("chains.py", script)
    stacks = machine.record("--", python, "-S", "chains.py").stacks
    assert_chain(stacks, ("<module>", "callback", "hot"))
    stacks = machine.record(
        "-e", "off-cpu", "-p", start_sleeper(machine, python).pid, "-d", 1
    ).stacks
    assert stacks.share("nap (<string>)_[j]") == 1
