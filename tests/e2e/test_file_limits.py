"""A target may have more files than hybtrace has descriptors."""

import re
import signal

import pytest

from harness import need

# Above the size up to which hybtrace keeps a copy of a file.
LARGE_PADDING = 140000
SYSCALL = ("-e", "syscalls:sys_enter_getppid")


def limit_descriptors(count):
    return ("sh", "-c", f'ulimit -n {count}; exec "$@"', "sh")


def write_libraries(machine, count, padding, has_debug_files=False):
    """Writes 0.so, 1.so..., each with a function name and a build ID of its own."""
    build_id = b"library_XXXX_id_"
    flags = ("-DLIBRARY", f"-DPADDING={padding}", "-shared", "-fPIC")
    library = machine.build(
        "many_libraries.c", *flags, f"-Wl,--build-id=0x{build_id.hex()}", name="library.so"
    )
    machine.shell("strip -o stripped $1", library)
    full, stripped = library.read_bytes(), machine.read_bytes("stripped")
    for index in range(count):
        digits = b"%04d" % index
        template = stripped if has_debug_files else full
        machine.write(f"{index}.so", template.replace(b"XXXX", digits))
        if has_debug_files:
            machine.write(f"debug/{index}.so.debug", full.replace(b"XXXX", digits))


def record_calls(machine, count, *options, under, change="", container=(), event=SYSCALL):
    """The shell command `change` runs after the calls. The target exits before symbolization."""
    target = machine.start(*container, machine.build("many_libraries.c"), count)
    target.wait_for("ready")
    recording = machine.start_record(*event, "-p", target.pid, *options, under=under)
    # hybtrace opened the libraries when it attached, and must not read them again until they go.
    recording.process.signal(signal.SIGSTOP)
    machine.write("go", "")
    target.wait_for("done")
    machine.shell(change)
    machine.write("exit", "")
    target.wait()
    recording.process.signal(signal.SIGCONT)
    return recording.wait()


def get_named_indexes(profile):
    names = "\n".join(profile.stacks.having("_start", "main").frames())
    return sorted(int(digits) for digits in re.findall(r"^function_(\d+)$", names, re.MULTILINE))


def assert_all_named(profile, count):
    assert get_named_indexes(profile) == list(range(count))
    assert profile.counts["recorded"] == count
    assert "no name" not in profile.stderr


CHANGES = {
    "kept": "",
    "deleted": "rm *.so",
    "replaced": "mkdir old; mv *.so old; cp old/7.so 0.so; cp old/7.so 1.so; rm -r old",
}


@pytest.mark.parametrize("change, padding", [("kept", 1), ("deleted", LARGE_PADDING)])
@pytest.mark.slow
def test_1500_libraries_are_named_with_1024_descriptors(machine, change, padding):
    write_libraries(machine, 1500, padding)
    profile = record_calls(machine, 1500, under=limit_descriptors(1024), change=CHANGES[change])
    assert_all_named(profile, 1500)


@pytest.mark.parametrize("change", CHANGES)
def test_a_container_s_libraries_and_debug_files_outnumber_the_descriptors(machine, change):
    write_libraries(machine, 200, LARGE_PADDING, has_debug_files=True)
    profile = record_calls(
        machine,
        200,
        "--debug-dir=debug",
        under=limit_descriptors(128),
        change=CHANGES[change],
        container=("unshare", "-m"),
    )
    assert_all_named(profile, 200)


def test_a_closed_library_that_is_overwritten_gives_no_wrong_name(machine):
    write_libraries(machine, 200, LARGE_PADDING)
    profile = record_calls(machine, 200, under=limit_descriptors(128), change="cp 7.so 0.so")
    assert get_named_indexes(profile) == list(range(1, 200))
    assert profile.stacks.having("function_0007").total == 1


@pytest.mark.parametrize("change", ["kept", "deleted"])
def test_without_map_files_a_closed_library_is_reopened_by_its_path(machine, change):
    write_libraries(machine, 200, LARGE_PADDING)
    without_map_files = (need("setpriv"), "--bounding-set=-checkpoint_restore,-sys_admin")
    profile = record_calls(
        machine,
        200,
        under=(*limit_descriptors(128), *without_map_files),
        change=CHANGES[change],
        event=("-e", "page-faults", "-c", 1),
    )
    if change == "kept":
        assert get_named_indexes(profile) == list(range(200))
        assert "ulimit" not in profile.stderr
    else:
        assert 0 < len(get_named_indexes(profile)) < 200
        assert "raise 'ulimit -n'" in profile.stderr and "overwritten" not in profile.stderr
