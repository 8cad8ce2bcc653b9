"""The `machine` fixture, and what a skip means. docs/testing.md shows how to write a test."""

import argparse
import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import EVERYWHERE, GUESTS, Host, Unavailable  # noqa: E402
from harness.guest import Guest  # noqa: E402


def parse_machine_names(text):
    names = text.replace("guests", ",".join(GUESTS)).split(",")
    if unknown_names := set(names) - set(EVERYWHERE):
        raise argparse.ArgumentTypeError(
            f"unknown machine {min(unknown_names)!r}; use guests, {', '.join(EVERYWHERE)}"
        )
    return names


def pytest_addoption(parser):
    parser.addoption(
        "--machines",
        type=parse_machine_names,
        default=list(EVERYWHERE),
        help="run only on these machines, separated by commas; `guests` is all but the host",
    )


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("machines"):
        assert set(marker.args) <= set(EVERYWHERE)
        metafunc.parametrize("machine_name", marker.args)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return parameters.get("machine_name", "host") in config.option.machines

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], f"Skipped: {call.excinfo.value}")
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI every test must run. {report.longrepr[2]}"


@pytest.fixture
def tmp_path():
    """As pytest's, but one that other users may enter, and whose parent is the test's too."""
    parent = Path(tempfile.mkdtemp(prefix="hybtrace-test-"))
    parent.chmod(0o755)
    (parent / "work").mkdir()
    yield parent / "work"
    shutil.rmtree(parent, ignore_errors=True)


@pytest.fixture(scope="session")
def guest_named():
    """Boots a guest when it is first wanted, and again if a test has brought it down."""
    booted, failures = {}, set()

    def get(name):
        if name in failures:
            pytest.fail(f"the {name} guest did not start; see its first test", pytrace=False)
        if name not in booted or not booted[name].is_up:
            try:
                booted[name] = Guest(name)
            except AssertionError:
                failures.add(name)
                raise
        return booted[name]

    yield get
    for guest in booted.values():
        guest.close()


@pytest.fixture
def machine_name():
    return "host"


@pytest.fixture
def machine(machine_name, guest_named, tmp_path):
    chosen = Host() if machine_name == "host" else guest_named(machine_name)
    chosen.begin(tmp_path)
    yield chosen
    chosen.end()


@pytest.fixture
def boot_guest(machine_name, tmp_path):
    """
    Returns a function that boots a guest for this test alone, on the kernel that the `machines`
    marker selects. It takes Guest's `cpu_count` and `memory_mb`. The guest closes with the test.
    """
    with contextlib.ExitStack() as guests:

        def boot_private_guest(**options):
            guest = guests.enter_context(contextlib.closing(Guest(machine_name, **options)))
            guest.begin(tmp_path)
            return guest

        yield boot_private_guest
