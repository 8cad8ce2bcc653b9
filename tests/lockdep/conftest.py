"""The guest of the lock-checking run, and the detection of its kernel's reports."""

import contextlib
import re
import threading

import pytest

from harness.guest import Guest

# Slow emulation causes these. Any other console output after the boot is a report.
HARMLESS_MESSAGE = re.compile(
    r"hrtimer: interrupt took|sched: RT throttling activated|perf: interrupt took too long"
)
# How long a report may take to reach the console, from its first line to its last.
REPORT_SECONDS = 5


class LockdepGuest(Guest):
    slowness = 20

    def __init__(self, cpu_count):
        super().__init__("lockdep", cpu_count=cpu_count, memory_mb=384)
        self._boot_output_length = len(self.read_console())

    def read_kernel_report(self):
        """Returns the console's complete lines since the boot, without the harmless ones."""
        *lines, _ = self.read_console()[self._boot_output_length :].split("\n")
        return "\n".join(line for line in lines if not HARMLESS_MESSAGE.search(line)).strip()

    def assert_lockdep_enabled(self):
        """Lockdep turns itself off at its first report, and when one of its tables is full."""
        assert re.search(r"debug_locks:\s+1", self.read("/proc/lockdep_stats"))
        assert self.read("/proc/sys/kernel/tainted") == "0\n"

    @contextlib.contextmanager
    def fail_on_kernel_report(self):
        """A report ends the guest, since a deadlocked one would only time out."""
        finished = threading.Event()

        def kill_guest_on_report():
            while not finished.wait(0.5):
                if self.read_kernel_report():
                    finished.wait(REPORT_SECONDS)
                    self.kill()
                    return

        self.assert_lockdep_enabled()
        watcher = threading.Thread(target=kill_guest_on_report)
        watcher.start()
        try:
            yield
            # The kernel frees maps, programs and probes after RCU grace periods.
            self.run("sleep", 1)
            self.assert_lockdep_enabled()
        finally:
            finished.set()
            watcher.join()
            if report := self.read_kernel_report():
                raise AssertionError(f"the kernel reported:\n{report}") from None


@pytest.fixture(params=[1, 2], ids=["one_cpu", "two_cpus"])
def cpu_count(request):
    """With one CPU the order of allocations is fixed. With two, readers and writers overlap."""
    return request.param


@pytest.fixture
def guest(cpu_count, tmp_path):
    """A new guest whose memory is full of reclaimable pages."""
    with contextlib.closing(LockdepGuest(cpu_count)) as guest:
        guest.begin(tmp_path)
        guest.start(guest.build("reclaim.c"), "fill").wait_for("^ready")
        yield guest
