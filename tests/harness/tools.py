"""Programs of the host that tests rely on, and the building of workloads."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

from .paths import BUILD, WORKLOADS


class Unavailable(Exception):
    """This machine lacks something that a test needs. The test is skipped with this reason."""


def need(program: str) -> Path:
    """The path of an installed program."""
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    if not path:
        raise Unavailable(f"{program} is not installed; `sudo make test` installs it")
    return Path(path)


def output_of(*argv: object) -> str:
    """Runs a tool on the host. It must succeed."""
    words = [str(word) for word in argv]
    result = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


@contextlib.contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Excludes the other test processes that lock `path`, which is created if it is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def compile_cached(compiler: str, source: Path, flags: Sequence[object], name: str) -> Path:
    """Runs `compiler -o NAME source flags`, unless it has run on the same input before."""
    digest = hashlib.sha256(repr((compiler, source, flags, name)).encode())
    for word in (source, *flags, *sorted(WORKLOADS.glob("*.h"))):
        if isinstance(word, Path) and word.is_file():
            digest.update(word.read_bytes())
    target = BUILD / "workloads" / digest.hexdigest()[:16] / name
    with lock_file(target.parent.with_suffix(".lock")):
        if not target.exists():
            target.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as work:
                output_of(need(compiler), "-o", Path(work, name), source, *flags)
                Path(work, name).rename(target)
    return target
