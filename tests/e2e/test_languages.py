"""Programs with a known answer, in each language, show their hot function under its callers."""

import contextlib
import os

import pytest

from harness import BUILD, WORKLOADS, need
from harness.tools import output_of

SOURCES = WORKLOADS / "languages"


def assert_chain(stacks, *chain):
    """The last frame is hot, and in 95% of its samples is under the others, from the root."""
    hot = stacks.having(chain[-1])
    assert hot.total >= 50, stacks
    assert hot.without("[truncated]").having(*chain).total >= 0.95 * hot.total, hot


@contextlib.contextmanager
def removing_perf_map(machine):
    """Gives the words that run a command, whose perf map is removed afterwards."""
    try:
        yield ("sh", "-c", 'echo $$ >pid; exec "$@"', "sh")
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"/tmp/perf-{int(machine.read('pid'))}.map")


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_cxx(machine, compiler):
    program = machine.build(SOURCES / "hot.cc", "-g", compiler=compiler)
    assert_chain(
        machine.record("--", program).stacks,
        "main",
        "demo::run(std::function<void (int)> const&)",
        "std::function<void (int)>::operator()(int) const_[i]",
        "demo::Mixer<unsigned int>::hot(int)",
        "demo::step(unsigned int)_[i]",
    )


def test_cxx_as_the_file_has_it(machine):
    program = machine.build(SOURCES / "hot.cc", "-g", compiler="g++")
    stacks = machine.record("--no-demangle", "--no-inline", "--", program).stacks
    assert_chain(stacks, "_ZN4demo3runERKSt8functionIFviEE", "_ZN4demo5MixerIjE3hotEi")
    assert not stacks.having("*_[i]")


@pytest.mark.parametrize(
    "flags, method",
    [
        ((), "*hot::Mixer<*>*::middle"),
        (("-Csymbol-mangling-version=v0",), "<hot::Mixer<u32>>::middle"),
    ],
)
@pytest.mark.slow
def test_rust(machine, flags, method):
    machine.run(need("rustc"), "-O", *flags, SOURCES / "hot.rs")
    assert_chain(machine.record("--", "./hot").stacks, "main", "hot::main", method, "hot::hot")


def build_go(machine, source, *flags):
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[machine.architecture]
    settings = (f"GOCACHE={BUILD}/go-cache", "GOPROXY=off", f"GOARCH={architecture}")
    program = machine.directory / "program"
    output_of("env", *settings, need("go"), "build", "-o", program, *flags, SOURCES / source)
    machine.put(program)


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",), ("-ldflags=-s -w", "-buildmode=pie")])
def test_go(machine, flags):
    build_go(machine, "hot.go", *flags)
    stacks = machine.record("--", "./program").stacks
    assert_chain(stacks, "runtime.goexit", "main.middle", "main.hot", "main.step_[i]")


@pytest.mark.machines("arm64")
def test_go_on_arm64(machine):
    test_go(machine, ["-ldflags=-s -w"])


@pytest.mark.slow
def test_go_through_c_and_back(machine):
    build_go(machine, "cgo.go")
    stacks = machine.record("--", "./program").stacks
    into_c = ("runtime.goexit", "main.main", "main.middle", "runtime.asmcgocall", "c_middle*")
    assert_chain(stacks, *into_c, "c_hot")
    assert_chain(stacks, *into_c, "runtime.cgocallback", "main.callback*", "main.hot")


@pytest.mark.slow
def test_node(machine):
    with removing_perf_map(machine) as run:
        flags = ("--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining")
        stacks = machine.record("--", *run, need("node"), *flags, SOURCES / "hot.js").stacks
    callers = ("node::Start(*", "*outer *hot.js*_[j]", "*middle *hot.js*_[j]")
    assert_chain(stacks, *callers, "*hot *hot.js*_[j]")


@pytest.mark.slow
def test_node_with_a_jitdump(machine):
    flags = ("--perf-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining")
    stacks = machine.record("--", need("node"), *flags, SOURCES / "hot.js").stacks
    assert_chain(stacks, "node::Start(*", "*outer *_[j]", "*middle *_[j]", "*hot *hot.js*_[j]")


@pytest.mark.slow
def test_java(machine):
    machine.run(need("javac"), "-d", ".", SOURCES / "Hot.java")
    flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    # Compiled at their first call and never inlined, the callers have frames with names.
    known = "-Xcomp -XX:CompileOnly=Hot -XX:-Inline -XX:-UsePerfData -cp . Hot"
    with removing_perf_map(machine) as run:
        stacks = machine.record("--", *run, need("java"), *flags.split(), *known.split()).stacks
    methods = (f"int Hot.{name}(int)_[j]" for name in ("outer", "middle", "hot"))
    assert_chain(stacks, "start_thread", "JavaMain", *methods)


@pytest.mark.machines("host", "6.1", "arm64")
def test_a_jitdump_names_a_reused_address_by_time(machine):
    milliseconds = 150 if machine.name == "arm64" else 150 * machine.slowness
    stacks = machine.record("--", machine.build("jit.c"), "dump", milliseconds).stacks
    for name in ("first", "second"):
        assert_chain(stacks, "main", f"{name}_[j]", f"under_{name}")


@pytest.mark.slow
def test_a_perf_map_gives_a_reused_address_its_current_name(machine):
    with removing_perf_map(machine) as run:
        stacks = machine.record("--", *run, machine.build("jit.c"), "map", 800).stacks
    assert_chain(stacks, "main", "second_[j]", "under_second")
    assert stacks.having("under_first").share("main", "first_[j]") > 0.2, stacks


def test_a_perf_map_is_found_in_a_container_that_has_exited(machine):
    # Relative paths still work once /tmp has been covered.
    script = "cp $0 jit; mount -t tmpfs none /tmp; exec ./jit map 150"
    command = ("unshare", "-mpf", "sh", "-ec", script, machine.build("jit.c"))
    assert_chain(machine.record("--", *command).stacks, "main", "second_[j]", "under_second")


@pytest.mark.slow
def test_generated_code_with_no_map_gets_a_hint(machine):
    profile = machine.record("--", need("node"), SOURCES / "hot.js")
    assert profile.stacks.share("[anon]_[j]") > 0.3
    assert "--perf-basic-prof" in profile.stderr
