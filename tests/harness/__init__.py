"""What the end-to-end tests and the benchmarks share: machines, workloads and folded stacks."""

from .folded import Stacks
from .machine import Host, Machine, Process, Profile, Recording, Result
from .paths import BUILD, ROOT, WORKLOADS
from .tools import Unavailable, need

EVERYWHERE = ("host", "6.1", "6.12", "7.x", "arm64")
GUESTS = EVERYWHERE[1:]

__all__ = [
    "BUILD",
    "EVERYWHERE",
    "GUESTS",
    "Host",
    "Machine",
    "Process",
    "Profile",
    "ROOT",
    "Recording",
    "Result",
    "Stacks",
    "Unavailable",
    "WORKLOADS",
    "need",
]
