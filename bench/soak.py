"""A long run among processes that come and go. SOAK_SECONDS shortens it."""

import os
import re
import signal
import time
from pathlib import Path
from typing import Iterator

from harness import Host

from .lib import Figures, Row
from .lib.measure import map_megabytes

SECONDS = float(os.environ.get("SOAK_SECONDS", 600))
# Each turn runs a file that did not exist before, as a build machine does. The turns are paced, or
# the levels would follow the machine's speed.
CHURN = """while :; do
    sleep 0.04 & cp "$0" new; ./new 3 $((RANDOM % 40 + 1)); rm new; "$0" 2; ls /; wait
done"""


def levels(pid: int, seconds: float) -> Figures:
    """The highest over a stretch of time, as memory rises and falls with each retirement."""
    highest = {"resident memory": 0.0, "descriptors": 0.0, "map memory": 0.0}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        resident = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        descriptors = os.listdir(f"/proc/{pid}/fdinfo")
        now = (int(resident[0]) / 1e3, len(descriptors), map_megabytes(pid))
        highest = {key: max(old, new) for (key, old), new in zip(highest.items(), now)}
        time.sleep(0.37)
    return highest


def rows(host: Host) -> Iterator[Row]:
    host.shell("mkdir parts")
    command = ("bash", "-c", f"exec >/dev/null; {CHURN}", host.build("split.c"))
    tracer = host.start(host.binary, "--interval", "10s", "-o", "parts/%n.pb.gz", "--", *command)
    tracer.wait_for("^Recording")
    first = levels(tracer.pid, SECONDS / 10)
    time.sleep(SECONDS * 0.8)
    last = levels(tracer.pid, SECONDS / 10)
    tracer.signal(signal.SIGTERM)
    tracer.wait(None)
    for key in first:
        unit = "" if key == "descriptors" else "MB"
        name = f"Soak of {SECONDS:.0f} s: {key} in the last tenth"
        yield Row(name, unit, last[key], "first tenth", first[key], at_most=1.1)
