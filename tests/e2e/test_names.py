"""Symbols, debug files and the kernel's own names."""

import http.server
import json
import os
import random
import re
import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, EVERYWHERE, need
from harness.tools import output_of

NAME_ADDRESSES = BUILD / "name_addresses"


def build(machine, *flags):
    return machine.build("named.c", *flags, name="program")


def user_stacks(machine, *arguments, **how):
    return machine.record(*arguments, "--", "./program", 120, **how).stacks.in_user_space()


def symbols_of(*paths):
    """Each name's addresses and sizes, without versions."""
    symbols = {}
    for line in output_of("nm", "--defined-only", "--print-size", *paths).splitlines():
        if found := re.fullmatch(r"(\w+) (?:(\w{16}) )?\w ([^@]+).*", line):
            symbols.setdefault(found[3], []).append((int(found[1], 16), int(found[2] or "0", 16)))
    return symbols


def section_of(path, name):
    pattern = rf" {re.escape(name)} +\w+ +(\w+) \w+ (\w+)"
    found = re.search(pattern, output_of("readelf", "-SW", path))
    return range(int(found[1], 16), int(found[1], 16) + int(found[2], 16))


def build_id_path(path):
    digits = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", path))[1]
    return Path(".build-id", digits[:2], f"{digits[2:]}.debug")


def name_addresses(machine, path, addresses, *options):
    """For each address, its frames as (function, file, line), the innermost first."""
    machine.write("addresses", "".join(f"{address:#x}\n" for address in addresses))
    lines = machine.run(NAME_ADDRESSES, *options, path, stdin="addresses").stdout.splitlines()
    fields = [iter(line.split("\t")) for line in lines]
    return [[(f, os.path.basename(s), int(n)) for f, s, n in zip(i, i, i)] for i in fields]


LAYOUTS = {
    "pie": ("-pie",),
    "fixed": ("-no-pie",),
    "static": ("-static",),
    "two segments": (
        "-no-pie",
        '-DPLACEMENT=__attribute__((section(".far")))',
        "-Wl,--section-start=.far=0x2000000",
        "-Wl,--no-eh-frame-hdr",  # lld 14 would write it unsorted
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_every_linker_gives_the_same_names(machine, linker, layout):
    need(f"ld.{linker}")
    shutil.copy(build(machine, f"-fuse-ld={linker}", *LAYOUTS[layout]), machine.directory)
    chain = ("_start", "__libc_start_main", "__libc_start_call_main", "main", "hot")
    stacks = user_stacks(machine)
    assert stacks.get(chain, 0) > 0.7 * stacks.total, stacks


@pytest.mark.parametrize(
    "flags", ["bfd", "gold", "lld", "mold", "bfd -fcf-protection -Wl,-z,ibtplt", "bfd -static"]
)
def test_a_plt_entry_is_named_for_what_the_call_reaches(machine, flags):
    program = build(machine, *f"-fuse-ld={flags}".split())
    code = output_of("objdump", "--disassemble", "--no-show-raw-insn", program)
    calls = re.findall(r"call +([0-9a-f]+) <", code)
    if "-static" in flags:
        expected = {"strlen@plt", "memcpy@plt"}
    else:
        expected = {"puts@plt", "fflush@plt", "clock@plt", "strtol@plt"}
    frames = name_addresses(machine, program, {int(call, 16) + 1 for call in calls})
    assert expected <= {chain[0][0] for chain in frames}


@pytest.mark.machines(*EVERYWHERE)
@pytest.mark.slow
def test_programs_and_the_kernel_are_named(machine):
    stacks = machine.record("--", build(machine, "-g"), 200).stacks
    # Under emulation, the loader can take as long as the 200 ms of work.
    assert stacks.having("main").share("main", "hot") > 0.5, stacks
    copy = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", f"count={3000 // machine.slowness}")
    stacks = machine.record("--", *copy).stacks
    assert stacks.having("ksys_read_[k]", "vfs_read_[k]").total > 0, stacks


def test_an_alias_is_the_name_that_programs_use(machine):
    copy = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=200000")
    frames = machine.record("--no-inline", "--", *copy).stacks.frames()
    assert {"read", "write"} <= frames
    assert not [frame for frame in frames if re.match("__(GI|libc)_+(read|write)", frame)]


def test_the_dynamic_linker_s_entry_is_named_from_its_compressed_debug_file(machine):
    stacks = machine.record("-e", "faults", "--", "true").stacks.in_user_space().having("dl_main")
    assert {stack[0] for stack in stacks} == {"_start"}


def test_the_vdso_is_named(machine):
    address = "import time\nfor _ in range(1500000): time.time()"
    frames = machine.record("--", "/usr/bin/python3", "-Sc", address).stacks.frames()
    assert "clock_gettime" in frames
    assert not [frame for frame in frames if frame == "[unknown]"]


STRIP = "objcopy --only-keep-debug $1 program.debug; strip -o program $1"
LINK = "objcopy --add-gnu-debuglink=program.debug program"
PLACES = {
    "debuglink": LINK,
    "hidden debuglink": f"{LINK}; mkdir .debug; mv program.debug .debug",
    "debuglink in a debug directory": f"{LINK}; mv program.debug symbols",
    "build ID": "install -D program.debug symbols/$2",
    "unstripped copy": "cp $1 symbols/program",
    "MiniDebugInfo": """
        strip -g program.debug; xz program.debug
        objcopy --add-section .gnu_debugdata=program.debug.xz program
    """,
}


@pytest.mark.parametrize("place", PLACES)
def test_a_stripped_program_is_named_from_its_debug_file(machine, place):
    program = build(machine, "-g")
    machine.shell(f"mkdir symbols; {STRIP}; {PLACES[place]}", program, build_id_path(program))
    assert user_stacks(machine, "--debug-dir", "symbols").share("main", "hot") > 0.7


@pytest.mark.parametrize(
    "flags, script",
    [
        ("--build-id", f"{LINK}; cp $3 program.debug"),
        ("--build-id=none", f"{LINK}; cp $3 program.debug"),
        ("--build-id", "install -D $3 symbols/$2"),
        ("--build-id=0x1234567890abcdef", "install -D $3 symbols/$2"),
    ],
)
def test_a_debug_file_of_another_build_is_refused(machine, flags, script):
    program = build(machine, "-g", f"-Wl,{flags}")
    other = build(machine, "-g", f"-Wl,{flags}", "-DHOT=impostor", "-O1")
    place = "" if "none" in flags else build_id_path(program)
    machine.shell(f"mkdir symbols; {STRIP}; {script}", program, place, other)
    profile = machine.record("--debug-dir", "symbols", "--", "./program", 120)
    assert profile.stacks.share("program+0x*") > 0.7
    assert not {"impostor", "hot", "main"} & profile.stacks.frames()
    assert re.search(r"/program: its debug file is from another build", profile.stderr)


@pytest.mark.parametrize("trap", ["mkfifo program.debug", "ln -s /dev/zero program.debug"])
def test_a_debug_file_that_is_no_plain_file_is_passed_over(machine, trap):
    machine.shell(f"{STRIP}; {LINK}; rm program.debug; {trap}", build(machine, "-g"))
    assert user_stacks(machine).share("program+0x*") > 0.7


@pytest.mark.slow
def test_a_debug_file_inside_a_container_is_found(machine):
    program = build(machine, "-g")
    script = f"""
        mount -t tmpfs none /usr/lib/debug
        {STRIP}; install -D program.debug /usr/lib/debug/$2; ./program 900
    """
    command = ("unshare", "-m", "sh", "-ec", script, "sh", program, build_id_path(program))
    assert machine.record("--", *command).stacks.having("program").share("main", "hot") > 0.7


@pytest.mark.parametrize("strip", ["--strip-all", "--discard-all", "--strip-symbol=hot"])
@pytest.mark.parametrize(
    "neighbour", ["", "-DUNSIZED", "-DUNSIZED -fno-asynchronous-unwind-tables"]
)
def test_a_stripped_function_does_not_take_its_neighbour_s_name(machine, neighbour, strip):
    program = build(machine, "-rdynamic", "-fno-toplevel-reorder", *neighbour.split())
    symbols = symbols_of(program)
    [(start, size)] = symbols["hot"]
    assert 0 < start - symbols["unsized_neighbour" if neighbour else "sized_neighbour"][0][0] < 64
    machine.run("strip", strip, "-o", "program", program)
    names = {
        chain[0][0] for chain in name_addresses(machine, "program", range(start, start + size))
    }
    offsets = range(start, start + size) if "-fno" in neighbour else [start]
    assert names == {f"program+{offset:#x}" for offset in offsets}


def test_the_summary_says_what_would_give_names(machine):
    machine.run("strip", "-o", "program", build(machine))
    stderr = machine.record("--", "./program", 120).stderr
    assert re.search(r"% .*/program: stripped; install .*--debug-dir", stderr)
    assert "no name" not in machine.record("--", build(machine), 120).stderr


@pytest.fixture
def debuginfod(machine):
    """A server on loopback that has the debug file of ./program, and lists what it is asked."""
    program = build(machine, "-g")
    machine.shell(STRIP, program)
    wanted = "/buildid/{}{}/debuginfo".format(*build_id_path(program).with_suffix("").parts[1:])
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = machine.read_bytes("program.debug") if self.path == wanted else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(machine.directory / "cache"),
            "no_proxy": "127.0.0.1",
        }
        yield env, asked
        server.shutdown()


@pytest.mark.slow
def test_debuginfod_is_asked_only_on_request(machine, debuginfod):
    env, asked = debuginfod
    assert "hot" not in user_stacks(machine, env=env).frames()
    assert not asked
    assert user_stacks(machine, "--debuginfod", env=env).share("main", "hot") > 0.7


@pytest.mark.parametrize(
    "option, message",
    [("--debuginfod", "set DEBUGINFOD_URLS"), ("--debug-dir=missing", "is not a directory")],
)
def test_a_source_of_names_that_cannot_work_is_an_error(machine, option, message):
    machine.need_root()
    assert message in machine.hybtrace(option, "--", "true", status=2).stderr


def compare_with_llvm(machine, path, symbols):
    """Counts the kinds of difference on 10,000 addresses, and fails on any other kind."""
    addresses = random.Random(1).choices(section_of(path, ".text"), k=10000)
    ours = name_addresses(machine, path, addresses, "--no-demangle")
    command = (need("llvm-symbolizer-22"), "--output-style=JSON", "--no-demangle", "-e", path)
    answers = machine.run(*command, stdin="addresses").stdout.splitlines()
    functions = {place for places in symbols.values() for place in places}
    kinds = Counter()
    assert len(ours) == len(answers) == len(addresses)

    def places_of(chain):
        return [(file, line) if line else None for _, file, line in chain]

    def covers(name, address):
        return any(0 <= address - start < (size or 256) for start, size in symbols.get(name, ()))

    for address, chain, answer in zip(addresses, ours, answers):
        theirs = [
            (frame["FunctionName"], os.path.basename(frame["FileName"]), frame["Line"])
            for frame in json.loads(answer)["Symbol"]
        ]
        if chain == theirs:
            kinds["same"] += 1
        elif "+0x" in chain[-1][0]:
            assert not any(0 <= address - start < size for start, size in functions), hex(address)
            kinds["padding"] += 1
        else:
            assert places_of(chain) == places_of(theirs), hex(address)
            assert covers(chain[-1][0], address), (hex(address), chain)
            for (name, *_), (their_name, *_) in zip(chain[:-1], theirs):
                assert name.lstrip("_") in their_name, (hex(address), chain, theirs)
            kinds["alias"] += 1
    return kinds


@pytest.mark.slow
def test_libc_agrees_with_llvm_symbolizer(machine):
    libc = Path(output_of("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    symbols = symbols_of("/usr/lib/debug" / build_id_path(libc))
    assert compare_with_llvm(machine, libc, symbols)["same"] > 8000


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
@pytest.mark.slow
def test_cxx_agrees_with_llvm_symbolizer(machine, compiler):
    program = machine.build("languages/hot.cc", "-g", "-DWITH_REGEX", compiler=compiler)
    assert compare_with_llvm(machine, program, symbols_of(program))["same"] > 8000


@pytest.mark.slow
def test_damaged_files_neither_crash_nor_hang(machine):
    program = build(machine, "-g")
    whole, chance = program.read_bytes(), random.Random(2)
    addresses = [*section_of(program, ".plt"), *section_of(program, ".text")]
    for _ in range(150):
        damaged = bytearray(whole)
        for _ in range(chance.randrange(1, 200)):
            damaged[chance.randrange(64, len(damaged))] = chance.choice((0, 255, 127, 1))
        machine.write("damaged", bytes(damaged[: chance.choice((None, None, len(whole) // 2))]))
        assert len(name_addresses(machine, "damaged", addresses)) == len(addresses)


def test_memory_follows_the_addresses_and_not_the_symbols(machine):
    peaks = []
    for count in (2000, 200000):
        program = machine.build("many_functions.c", f"-DCOUNT={count}")
        command = (need("time"), "-f", "%M", NAME_ADDRESSES, program)
        machine.write("addresses", "".join(f"{a:x}\n" for a in spread(program, 2000)))
        result = machine.run(*command, stdin="addresses")
        assert len(set(re.findall(r"one_of_a_great_many_\w+", result.stdout))) > 1000
        peaks.append(int(result.stderr))
    assert program.stat().st_size > 30e6
    assert peaks[1] - peaks[0] < 10_000  # kilobytes


def spread(program, count):
    text = section_of(program, ".text")
    return text[:: len(text) // count]


@pytest.mark.machines("host", "6.1")
def test_a_bpf_program_that_came_and_went_is_named(machine):
    stacks = machine.record("--", machine.build("busy_program.c"), "latecomer").stacks
    assert stacks.having("bpf_prog_*_latecomer_[k]").total > 10, stacks
    assert not stacks.having("bpf_test_run_[k]", "[kernel]_[k]"), stacks


@pytest.mark.machines("host", "6.1")
@pytest.mark.slow
def test_a_bpf_program_does_not_take_the_samples_of_one_that_had_its_addresses(machine):
    names = [f"turn{number}" for number in range(6)]
    stacks = machine.record("--", machine.build("busy_program.c"), *names).stacks
    for name in names:
        assert stacks.having(f"bpf_prog_*_{name}_[k]").keys_first() <= {name}, stacks
    assert stacks.having(f"bpf_prog_*_{names[-1]}_[k]"), stacks


def record_ram_disk(machine, afterwards):
    """The stacks of a writer to a RAM disk, whose driver is loaded and unloaded during the run."""
    for module in ("brd", "nbd"):
        machine.write(f"{module}.ko", machine.module(module))
    script = f"""
        insmod brd.ko rd_nr=1 rd_size=65536
        dd if=/dev/zero of=/dev/ram0 bs=1M count=64 conv=fsync
        {afterwards}
    """
    return machine.record("--", "sh", "-ec", script).stacks.having("dd", "__submit_bio_[k]")


@pytest.mark.machines("6.1", "6.12")
def test_a_module_that_came_and_went_is_named(machine):
    stacks = record_ram_disk(machine, "sleep 1.5; rmmod brd")
    assert stacks.having("brd_submit_bio_[k]").total > 10, stacks
    assert not stacks.having("[kernel]_[k]"), stacks


@pytest.mark.machines("6.1", "6.12")
def test_a_module_does_not_take_the_samples_of_one_that_had_its_addresses(machine):
    try:
        stacks = record_ram_disk(machine, "rmmod brd; insmod nbd.ko nbds_max=0")
    finally:
        machine.run("rmmod", "nbd")
    assert stacks.total > 0 and not stacks.having("*nbd*"), stacks


@pytest.mark.machines("6.1")
def test_kernel_names_do_not_need_its_addresses_to_be_shown(machine):
    setting = "/proc/sys/kernel/kptr_restrict"
    before = machine.read(setting)
    machine.shell(f"echo 2 >{setting}")
    try:
        copy = ("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=100")
        assert machine.record("--", *copy).stacks.having("vfs_read_[k]").total > 0
    finally:
        machine.shell(f"echo {before.strip()} >{setting}")
