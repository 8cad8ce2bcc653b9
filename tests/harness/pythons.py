"""The CPython versions that the README claims, installed from conda-forge into the cache."""

import re
import shutil
import subprocess
from pathlib import Path

from .paths import CACHE, ROOT
from .tools import Unavailable, lock_file


def read_supported_python_versions() -> list[str]:
    """Expands the README's "Python 3.A to 3.B" into ["3.A", ..., "3.B"]."""
    claim = re.search(r"Python\s+3\.(\d+)\s+to\s+3\.(\d+)", (ROOT / "README.md").read_text())
    assert claim, 'README.md has no version range of the form "Python 3.A to 3.B"'
    return [f"3.{minor}" for minor in range(int(claim[1]), int(claim[2]) + 1)]


def install_python(version: str) -> Path:
    """Returns the interpreter of `version`, such as "3.12", and installs it on first use."""
    prefix = CACHE / f"python-{version}"
    completion_marker = prefix / ".installed"
    with lock_file(CACHE / "micromamba.lock"):
        if not completion_marker.exists():
            if not (micromamba := shutil.which("micromamba")):
                raise Unavailable(f"micromamba is not on PATH, and Python {version} requires it")
            shutil.rmtree(prefix, ignore_errors=True)
            argv = [
                *(micromamba, "create", "--yes", "--quiet", f"--prefix={prefix}"),
                f"--root-prefix={CACHE / 'micromamba'}",
                *("--override-channels", "--channel=conda-forge", f"python={version}"),
            ]
            result = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            if result.returncode != 0:
                raise Unavailable(f"cannot install Python {version}: {result.stderr.strip()}")
            completion_marker.touch()
    return prefix / f"bin/python{version}"
