"""QEMU guests: one of Debian's kernels, busybox, and the agent of tests/vm/agent.c."""

import contextlib
import enum
import errno
import lzma
import os
import platform
import re
import shutil
import socket
import stat
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Optional, Sequence, Union

from .machine import AnyPath, Machine
from .paths import BUILD, CACHE, ROOT
from .tools import Unavailable, compile_cached, lock_file, need, output_of


@dataclass(frozen=True)
class Platform:
    architecture: str
    debian_architecture: str
    qemu_options: str
    kernel_options: str
    default_cpu_count: int


# With a thread for each CPU, QEMU can keep a stale int3 of code that the kernel has patched, and
# the guest then panics.
X86_64 = Platform(
    "x86_64", "amd64", "-M q35 -cpu max,la57=off -accel tcg,thread=single", "console=ttyS0", 2
)
# Counting instructions gives the PMU its inst_retired, but in one count for all CPUs, so there is
# only one. Implementation-defined signing of pointers is fast to emulate.
ARM64 = Platform(
    "aarch64",
    "arm64",
    "-M virt -cpu max,pmu=on,pauth-impdef=on,sve=off -accel tcg -icount shift=0",
    # Emulated interrupts are slow, so the kernel would keep lowering its limit on the rate.
    "console=ttyAMA0 sysctl.kernel.perf_cpu_time_max_percent=0",
    1,
)


@dataclass(frozen=True)
class DebianKernel:
    platform: Platform
    package: str
    suite: str = ""  # empty for the host's
    boot_options: str = ""

    def get_directory(self) -> Path:
        """Returns the directory that holds vmlinuz and the modules."""
        return fetch(self.platform, self.package, self.suite)


class LockdepKernel:
    """Linux 6.1 with lock checking. The first use builds it."""

    platform = X86_64
    # loglevel=5 prints warnings, which is the level of lockdep's reports.
    boot_options = "loglevel=5"

    def get_directory(self) -> Path:
        return Path(output_of(ROOT / "tests/lockdep/build-kernel", CACHE).strip())


KERNELS: dict[str, Union[DebianKernel, LockdepKernel]] = {
    "6.1": DebianKernel(X86_64, "linux-image-cloud-amd64"),
    "6.12": DebianKernel(X86_64, "linux-image-6.12-cloud-amd64"),
    "7.x": DebianKernel(X86_64, "linux-image-cloud-amd64", "sid", "preempt=full"),
    "arm64": DebianKernel(ARM64, "linux-image-cloud-arm64"),
    "lockdep": LockdepKernel(),
}
# What the agent's port needs, in the order of loading. A kernel may have any of them built in.
PORT_MODULES = (
    "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_console"
).split()
HEADER = struct.Struct("<iiiI")
Operation = enum.IntEnum("Operation", "START WAIT SIGNAL WRITE READ", start=0)


def fetch(on: Platform, package: str, suite: str = "") -> Path:
    """The directory that holds a package's files."""
    directory = CACHE / "_".join(filter(None, (package, on.debian_architecture, suite)))
    options = ["--suite", suite] if suite else []
    argv = [
        str(ROOT / "tools/fetch-debs"),
        *options,
        on.debian_architecture,
        str(directory),
        package,
    ]
    result = subprocess.run(argv, capture_output=True, text=True)
    if result.returncode != 0:
        raise Unavailable(f"cannot fetch Debian's {package}: {result.stderr.strip()}")
    return directory


class Guest(Machine):
    """Boots when it is made. A test leaves it as it found it, or boots one of its own."""

    slowness = 5
    environment = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C"}

    def __init__(self, name: str, cpu_count: Optional[int] = None, memory_mb: int = 1536) -> None:
        super().__init__()
        self.name = name
        kernel = KERNELS[name]
        self._platform = kernel.platform
        self.cpu_count = cpu_count or self._platform.default_cpu_count
        self.architecture = self._platform.architecture
        self.binary, self._sysroot = BUILD / "hybtrace", Path("/")
        if self.architecture != platform.machine():
            self._cross_build()
        qemu = need(f"qemu-system-{self.architecture}")
        self._kernel = kernel.get_directory()
        self._console_output = ""
        self._copied: dict[str, int] = {}
        self._work = Path(tempfile.mkdtemp(prefix="hybtrace-guest-"))
        self._boot(qemu, memory_mb, kernel.boot_options)
        # These are loaded with dlopen(): by glibc to end a thread, by hybtrace for return probes.
        self._put_library("libgcc_s.so.1")
        self._put_library("libcapstone.so.4")

    def _cross_build(self) -> None:
        if self._platform != ARM64:
            raise Unavailable(f"the {self.name} guest needs an x86-64 host")
        self.compiler_prefix = "aarch64-linux-gnu-"
        need(f"{self.compiler_prefix}gcc")
        with lock_file(BUILD / "arm64.lock"):
            output_of("make", "-C", ROOT, "-j2", "arm64", f"BUILD={os.path.relpath(BUILD, ROOT)}")
        self.binary, self._sysroot = BUILD / "arm64/hybtrace", CACHE / "sysroot_arm64"

    def module(self, name: str) -> Optional[bytes]:
        """One of the kernel's modules, ready for insmod; None if it is built in or left out."""
        for path in self._kernel.glob(f"**/kernel/**/{name}.ko*"):
            return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        return None

    def _pack_initramfs(self) -> Path:
        tree = self._work / "tree"
        for directory in ("bin", "etc", "mnt", "modules"):
            (tree / directory).mkdir(parents=True)
        flags = ("-O2", "-D_GNU_SOURCE", "-static", "-s")
        compiler = f"{self.compiler_prefix}gcc"
        shutil.copy(compile_cached(compiler, ROOT / "tests/vm/agent.c", flags, "agent"), tree)
        shutil.copy(fetch(self._platform, "busybox-static") / "bin/busybox", tree / "bin")
        shutil.copy(ROOT / "tests/vm/init", tree)
        (tree / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
        for number, name in enumerate(PORT_MODULES):
            if contents := self.module(name):
                (tree / f"modules/{number}.ko").write_bytes(contents)
        script = 'cd "$1" && find . | "$0" --quiet -o -H newc -R 0:0 >../initramfs'
        output_of("sh", "-c", script, need("cpio"), tree)
        return self._work / "initramfs"

    def _boot(self, qemu: Path, memory_mb: int, boot_options: str) -> None:
        self._port, theirs = socket.socketpair()
        options = f"{self._platform.kernel_options} quiet panic=-1 oops=panic mitigations=off"
        argv = [
            *(need("setpriv"), "--pdeathsig", "KILL", qemu, *self._platform.qemu_options.split()),
            *(
                "-nodefaults",
                "-no-reboot",
                "-display",
                "none",
                "-smp",
                self.cpu_count,
                "-m",
                memory_mb,
            ),
            *("-kernel", next(self._kernel.glob("**/vmlinuz*"))),
            *("-initrd", self._pack_initramfs()),
            *("-append", f"{options} cryptomgr.notests {boot_options}"),
            *("-serial", f"file:{self._work}/console"),
            *("-chardev", f"socket,id=agent,fd={theirs.fileno()}"),
            *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"),
        ]
        with theirs:
            self._qemu = subprocess.Popen(
                list(map(str, argv)), pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL
            )
        self._port.settimeout(180)
        self._receive(HEADER.size)

    @property
    def is_up(self) -> bool:
        return self._qemu.poll() is None

    def read_console(self) -> str:
        """Returns all that the kernel has printed on the console, also after close()."""
        with contextlib.suppress(FileNotFoundError):
            self._console_output = (self._work / "console").read_text(errors="replace")
        return self._console_output

    def kill(self) -> None:
        """Ends QEMU. A request that another thread is waiting on then fails."""
        self._qemu.kill()
        self._qemu.wait()

    def close(self) -> None:
        self.kill()
        self._port.close()
        self.read_console()
        shutil.rmtree(self._work, ignore_errors=True)

    def _receive(self, size: int) -> bytes:
        data = bytearray()
        try:
            while len(data) < size:
                if not (piece := self._port.recv(min(size - len(data), 1 << 20))):
                    raise EOFError
                data += piece
        except (OSError, EOFError) as error:
            self.close()
            console = self.read_console()
            raise AssertionError(f"the {self.name} guest died:\n{console[-6000:]}") from error
        return bytes(data)

    def _ask(
        self, operation: Operation, number: int = 0, extra: int = 0, data: bytes = b""
    ) -> tuple[int, bytes]:
        self._port.settimeout(120 + (extra / 1000 if operation == Operation.WAIT else 0))
        self._port.sendall(HEADER.pack(operation, number, extra, len(data)) + data)
        _, result, _, size = HEADER.unpack(self._receive(HEADER.size))
        contents = self._receive(size)
        if result < 0:
            raise OSError(-result, os.strerror(-result), data[:200].replace(b"\0", b" "))
        return result, contents

    def launch(self, argv: list[str], env: Mapping[str, str], streams: Sequence[str]) -> int:
        words = [str(self.directory), *streams, *argv, *map("=".join, env.items()), ""]
        return self._ask(Operation.START, len(argv), len(env), os.fsencode("\0".join(words)))[0]

    def reap(self, pid: int, seconds: float) -> Optional[int]:
        try:
            return os.waitstatus_to_exitcode(self._ask(Operation.WAIT, pid, int(seconds * 1e3))[0])
        except OSError as error:
            if error.errno != errno.ETIMEDOUT:
                raise
            return None

    def signal(self, pid: int, number: int) -> None:
        self._ask(Operation.SIGNAL, pid, number)

    def read_bytes(self, path: AnyPath) -> bytes:
        return self._ask(Operation.READ, data=bytes(self.directory / path))[1]

    def write(self, path: AnyPath, contents: Union[str, bytes], mode: int = 0o644) -> None:
        data = contents.encode() if isinstance(contents, str) else contents
        self._ask(Operation.WRITE, mode, data=bytes(self.directory / path) + b"\0" + data)

    def begin(self, directory: Path) -> None:
        super().begin(Path("/"))
        self.write(directory / ".keep", "")
        self.run("rm", str(directory / ".keep"))
        super().begin(directory)

    def end(self) -> None:
        if self.is_up:
            super().end()

    def put(self, path: Path) -> Path:
        if path.is_file():
            self._copy(path, str(path))
        return path

    def _put_library(self, name: str) -> None:
        directory = f"lib/{self.architecture}-linux-gnu"
        for path in (self._sysroot / directory / name, self._sysroot / "usr" / directory / name):
            if path.exists():
                self._copy(path, f"/{directory}/{name}")

    def _copy(self, source: Path, target: str) -> None:
        status = source.stat()
        if self._copied.get(target) == status.st_mtime_ns:
            return
        self._copied[target] = status.st_mtime_ns
        contents = source.read_bytes()
        self.write(target, contents, stat.S_IMODE(status.st_mode))
        if contents.startswith(b"\x7fELF"):
            headers = output_of("readelf", "--dynamic", "--program-headers", source)
            for name in re.findall(r"\(NEEDED\).*\[(.*)\]", headers):
                self._put_library(name)
            for loader in re.findall(r"program interpreter: (.*)\]", headers):
                self._copy(self._sysroot / loader.lstrip("/"), loader)
