"""A machine that tests run programs on: the host here, a QEMU guest in guest.py."""

import contextlib
import itertools
import json
import os
import platform
import re
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Mapping, Optional, Sequence, Union

from .folded import Stacks
from .paths import BUILD, WORKLOADS
from .tools import Unavailable, compile_cached

AnyPath = Union[str, Path]


@dataclass
class Result:
    status: int  # negative if a signal ended the process
    stdout: str
    stderr: str


@dataclass
class Profile(Result):
    stacks: Stacks
    stats: dict[str, Any]

    @property
    def counts(self) -> dict[str, int]:
        """Seen, filtered, recorded and lost, summed over the events."""
        keys = ("seen", "filtered", "recorded", "lost")
        return {key: sum(event[key] for event in self.stats["events"]) for key in keys}


class Process:
    """A program that was started. Whatever is left of it is killed when the test ends."""

    def __init__(self, machine: "Machine", argv: list[str], pid: int, files: Path) -> None:
        self.machine, self.argv, self.pid, self._files = machine, argv, pid, files
        self._status: Optional[int] = None

    @property
    def stdout(self) -> str:
        return self.machine.read(f"{self._files}.stdout")

    @property
    def stderr(self) -> str:
        return self.machine.read(f"{self._files}.stderr")

    def ends_within(self, seconds: float) -> bool:
        if self._status is None:
            self._status = self.machine.reap(self.pid, seconds)
        return self._status is not None

    def signal(self, number: int) -> None:
        if self._status is None:
            self.machine.signal(self.pid, number)

    def wait_for(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        """Waits until its stdout or stderr holds a regular expression."""
        deadline = time.monotonic() + timeout * self.machine.slowness
        pause = 0.005
        while True:
            ended = self.ends_within(0)
            output = self.stdout + "\n" + self.stderr
            if found := re.search(pattern, output, re.MULTILINE):
                return found
            assert not ended, f"{self.argv} ended without saying {pattern!r}:\n{output}"
            assert time.monotonic() < deadline, f"{self.argv} never said {pattern!r}:\n{output}"
            time.sleep(pause)
            pause = min(pause * 1.5, 0.03 * self.machine.slowness)

    def wait(self, status: Optional[int] = 0, timeout: float = 60) -> Result:
        """Waits for its end, and asserts its status unless that is given as None."""
        ended = self.ends_within(timeout * self.machine.slowness)
        assert ended, f"{self.argv} is still running:\n{self.stderr}"
        assert self._status is not None
        result = Result(self._status, self.stdout, self.stderr)
        assert status in (None, result.status), (
            f"{' '.join(self.argv)} ended with {result.status}, not {status}:\n"
            + result.stderr[-6000:]
        )
        return result

    def kill(self) -> None:
        """Kills it and its process group."""
        with contextlib.suppress(ProcessLookupError):
            self.machine.signal(-self.pid, signal.SIGKILL)
        self.ends_within(30)


class Recording:
    """A run of `hybtrace record` that also writes folded stacks and --stats for the test."""

    def __init__(self, process: Process, files: Path) -> None:
        self.process, self._files = process, files

    def wait(self, status: Optional[int] = 0, timeout: float = 60) -> Profile:
        """Waits until it ends by itself, and asserts that every sample is accounted for."""
        result = self.process.wait(status, timeout)
        stats = json.loads(self.process.machine.read(f"{self._files}.json"))
        assert stats["events"]
        for event in stats["events"]:
            assert event["seen"] == event["filtered"] + event["recorded"] + event["lost"], event
        stacks = Stacks.parse(self.process.machine.read(f"{self._files}.folded"))
        return Profile(result.status, result.stdout, result.stderr, stacks, stats)

    def stop(self, number: int = signal.SIGINT, status: Optional[int] = 0) -> Profile:
        self.process.signal(number)
        return self.wait(status)


class Machine(ABC):
    """
    An argument of a command may be any object. One that is a Path of the host is first copied to
    the same place in a guest, with its libraries. Commands run in `directory`, the test's own.
    """

    name: str
    architecture: str  # as uname -m gives it
    slowness = 1  # time-outs are multiplied by this
    compiler_prefix = ""
    binary: Path
    environment: dict[str, str]

    def __init__(self) -> None:
        self.directory = Path("/")
        self._processes: list[Process] = []
        self._numbers = itertools.count()

    @abstractmethod
    def launch(self, argv: list[str], env: Mapping[str, str], streams: Sequence[str]) -> int:
        """Starts a program in a session of its own, with three files as its standard streams."""

    @abstractmethod
    def reap(self, pid: int, seconds: float) -> Optional[int]:
        """The status of a launched program, if it ends in time."""

    @abstractmethod
    def signal(self, pid: int, number: int) -> None:
        """As kill(2)."""

    @abstractmethod
    def read_bytes(self, path: AnyPath) -> bytes:
        """Reads a file of the machine. A relative path starts at `directory`."""

    @abstractmethod
    def write(self, path: AnyPath, contents: Union[str, bytes], mode: int = 0o644) -> None:
        """Writes a file of the machine, making its directories."""

    def put(self, path: Path) -> Path:
        """Makes a file of the host, such as a library to be opened, exist on the machine too."""
        return path

    def read(self, path: AnyPath) -> str:
        return self.read_bytes(path).decode(errors="backslashreplace")

    def begin(self, directory: Path) -> None:
        """Starts a test. The output of its commands is kept beside its directory."""
        self.directory = directory

    def end(self) -> None:
        while self._processes:
            self._processes.pop().kill()

    def _new_files(self) -> Path:
        return self.directory.parent / f"{self.name}-{next(self._numbers)}"

    def build(self, source: AnyPath, *flags: object, name: str = "", compiler: str = "") -> Path:
        """Compiles a file of tests/workloads (or any other) for this machine: -O2, then flags."""
        path = WORKLOADS / source
        compiler = compiler or self.compiler_prefix + ("g++" if path.suffix == ".cc" else "gcc")
        standard = ["-std=gnu++23"] if path.suffix == ".cc" else []
        options = ("-O2", "-D_GNU_SOURCE", "-pthread", "-Wl,--build-id", *standard, *flags)
        return self.put(compile_cached(compiler, path, options, name or path.stem))

    def start(
        self, *argv: object, env: Mapping[str, str] = {}, stdin: AnyPath = "/dev/null"
    ) -> Process:
        """Starts a program. `env` adds to the environment, and `stdin` names a file."""
        source, *words = (str(self.put(w) if isinstance(w, Path) else w) for w in (stdin, *argv))
        files = self._new_files()
        streams = [source, f"{files}.stdout", f"{files}.stderr"]
        for stream in streams[1:]:
            self.write(stream, "")
        pid = self.launch(words, {**self.environment, **env}, streams)
        self._processes.append(Process(self, words, pid, files))
        return self._processes[-1]

    def run(
        self, *argv: object, status: Optional[int] = 0, timeout: float = 60, **how: Any
    ) -> Result:
        """Runs a program to its end, and asserts its status unless that is given as None."""
        return self.start(*argv, **how).wait(status, timeout)

    def shell(self, script: str, *arguments: object, **how: Any) -> Result:
        """Runs a script, in which "$0" is hybtrace and "$1" the first argument."""
        return self.run("sh", "-ec", script, self.binary, *arguments, **how)

    def hybtrace(self, *arguments: object, **how: Any) -> Result:
        return self.run(self.binary, *arguments, **how)

    def _start_record(
        self, arguments: Sequence[object], under: Sequence[object] = (), **how: Any
    ) -> Recording:
        self.need_root()
        files = self._new_files()
        outputs = ("-o", f"{files}.folded", "--stats", f"{files}.json")
        argv = (*under, self.binary, "record", *outputs, *arguments)
        return Recording(self.start(*argv, **how), files)

    def start_record(self, *arguments: object, **how: Any) -> Recording:
        """Starts `hybtrace record` and waits until it records. `under` is a command to run it."""
        recording = self._start_record(arguments, **how)
        recording.process.wait_for("^Recording")
        return recording

    def record(
        self, *arguments: object, status: Optional[int] = 0, timeout: float = 60, **how: Any
    ) -> Profile:
        """Runs `hybtrace record` to its end."""
        return self._start_record(arguments, **how).wait(status, timeout)

    def need_root(self) -> None:
        """Skips the test unless commands run as root."""

    def wait_until(self, holds: Callable[[], object], what: str, timeout: float = 30) -> None:
        deadline = time.monotonic() + timeout * self.slowness
        while not holds():
            assert time.monotonic() < deadline, f"gave up waiting until {what}"
            time.sleep(0.02 * self.slowness)


class Host(Machine):
    name = "host"
    architecture = platform.machine()
    binary = BUILD / "hybtrace"
    # Tests say for themselves when there is a sudo caller or a debuginfod server.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SUDO_", "DEBUGINFOD_", "MAKE", "MFLAGS"))
    }

    def __init__(self) -> None:
        super().__init__()
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        # Under nohup or `&` these are ignored, which children would inherit. A handler they do not.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, lambda *_: None)

    def launch(self, argv: list[str], env: Mapping[str, str], streams: Sequence[str]) -> int:
        with contextlib.ExitStack() as opened:
            stdin, stdout, stderr = (
                opened.enter_context(open(self.directory / path, mode))
                for path, mode in zip(streams, ("rb", "ab", "ab"))
            )
            child = subprocess.Popen(
                argv,
                cwd=self.directory,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self._children[child.pid] = child
        return child.pid

    def reap(self, pid: int, seconds: float) -> Optional[int]:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._children[pid].wait(seconds)
        return None

    def signal(self, pid: int, number: int) -> None:
        # Once a group is empty its number may go to a stranger, whose leader we would see.
        if pid < 0 and self._children[-pid].returncode is not None:
            if os.path.exists(f"/proc/{-pid}"):
                return
        os.kill(pid, number)

    def read_bytes(self, path: AnyPath) -> bytes:
        return (self.directory / path).read_bytes()

    def write(self, path: AnyPath, contents: Union[str, bytes], mode: int = 0o644) -> None:
        target = self.directory / path
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(contents.encode() if isinstance(contents, str) else contents)

    def need_root(self) -> None:
        if os.geteuid() != 0:
            raise Unavailable("tracing needs root; run `sudo make test`")
