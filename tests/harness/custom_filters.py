"""Ahead-of-time compilation of the filters that --bpf loads."""

import platform
from pathlib import Path

from .machine import Machine
from .paths import BUILD, ROOT
from .tools import lock_file, need, output_of


def compile_filter(machine: Machine, source: Path, *flags: object) -> Path:
    """Compiles `source` as a user would: on the host, against the host kernel's vmlinux.h."""
    kernel_header = BUILD / "workloads/kernel/vmlinux.h"
    with lock_file(kernel_header.with_suffix(".lock")):
        if not kernel_header.exists():
            dump = ("btf", "dump", "file", "/sys/kernel/btf/vmlinux", "format", "c")
            kernel_header.write_text(output_of(need("bpftool"), *dump))
    architecture = {"x86_64": "x86", "aarch64": "arm64"}[platform.machine()]
    system_headers = f"/usr/include/{platform.machine()}-linux-gnu"
    flags = (
        *("-target", "bpf", "-c", "-g", "-w", f"-D__TARGET_ARCH_{architecture}", *flags),
        *(f"-I{path}" for path in (ROOT / "include", kernel_header.parent, system_headers)),
    )
    return machine.build(source, *flags, compiler="clang", name=source.stem + ".o")
