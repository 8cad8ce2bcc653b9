"""Real programs as Debian builds them. Each gives work that returns its seconds."""

import secrets
import shutil
import socket
import time
from typing import Callable, Mapping

from harness import ROOT, Host, need
from harness.paths import CACHE
from harness.tools import output_of

Work = Callable[[], float]
NOBODY = 65534
SCRIPT = """
const words = Array.from({ length: 2000 }, (_, i) => ({ id: i, name: `n${i * 7919}`, tags: [i] }));
for (let round = 0; round < 1500; round++) {
  const copy = JSON.parse(JSON.stringify(words)).sort((a, b) => (a.name < b.name ? -1 : 1));
  require("zlib").gzipSync(copy.map((w) => w.name.replace(/\\d{2}/g, "#")).join());
}
"""


def timed(host: Host, *argv: object, env: Mapping[str, str] = {}) -> Work:
    def work() -> float:
        start = time.monotonic()
        host.run(*argv, timeout=600, env=env)
        return time.monotonic() - start

    return work


def pgbench(host: Host, transactions: int) -> Work:
    """The packages are unpacked, as installing them would start a server."""
    packages = CACHE / "postgresql"
    architecture = output_of("dpkg", "--print-architecture").strip()
    fetch = ROOT / "tools/fetch-debs"
    output_of(fetch, architecture, packages, "postgresql-15", "postgresql-client-15")
    shutil.copytree(packages / "usr", host.directory / "usr", symlinks=True)
    host.shell(f"chmod 755 . ..; mkdir data; chown {NOBODY} data")
    tools = host.directory / "usr/lib/postgresql/15/bin"
    as_nobody = ("setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups")
    password = {"PGPASSWORD": secrets.token_hex()}
    host.write("password", password["PGPASSWORD"], mode=0o600)
    shutil.chown(host.directory / "password", NOBODY)
    access = ("-U", "postgres", "--auth=scram-sha-256", "--pwfile=password")
    host.run(*as_nobody, tools / "initdb", "--no-sync", *access, "-D", "data")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = ("-h", "127.0.0.1", "-p", probe.getsockname()[1])
    server = host.start(*as_nobody, tools / "postgres", "-D", "data", "-F", "-k", "", *address)
    server.wait_for("ready to accept")
    client = ("env", "PGDATABASE=postgres", tools / "pgbench", "-U", "postgres", *address)
    host.run(*client, "-i", "-s", 4, env=password)
    return timed(host, *client, "-c", 4, "-j", 2, "-t", transactions // 4, env=password)


def parallel_build(host: Host) -> Work:
    return timed(host, "make", "-B", "-j4", "-C", ROOT, "CC=gcc", f"BUILD={host.directory}/build")


def node(host: Host) -> Work:
    host.write("work.js", SCRIPT)
    run = 'node --perf-basic-prof "$@" & wait $!; echo /tmp/perf-$!.map >>maps'
    need("node")
    return timed(host, "sh", "-ec", run, "sh", "work.js")


def remove_perf_maps(host: Host) -> None:
    host.shell("[ ! -e maps ] || xargs rm -f <maps")
