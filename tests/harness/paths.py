"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
BUILD = Path(os.environ.get("HYBTRACE_BUILD", ROOT / "build"))
# Kernels and the arm64 sysroot. Several checkouts may share them.
CACHE = Path(os.environ.get("HYBTRACE_CACHE", Path.home() / ".cache/hybtrace"))
