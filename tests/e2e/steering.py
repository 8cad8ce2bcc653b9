"""Running a workload and a recording step by step, so that a test knows what happened when."""

import itertools

from harness import Stacks

GETPPID = ("-e", "syscalls:sys_enter_getppid", "--stacks", "user")
CONTROL = ("--control", "fifo:control,answers")


class Obedient:
    """tests/workloads/obey.c"""

    def __init__(self, machine):
        self._machine, self._turns = machine, itertools.count()
        machine.run("mkfifo", "orders")
        self.process = machine.start(machine.build("obey.c"), "orders")
        self.do("a 0")

    def do(self, *orders):
        last = f"mark {next(self._turns)}"
        self._machine.shell('printf "%s\\n" "$@" >orders', *orders, last)
        self.process.wait_for(f"^done {last}$")


def make_control_fifos(machine):
    machine.run("mkfifo", "control", "answers")


def tell(machine, command):
    """Sends a control command as a script written for perf would, and awaits the answer."""
    script = 'exec 3<answers; echo "$1" >control; read -r answer <&3; echo "$answer"'
    assert machine.shell(script, command).stdout == "ack\n"


def wait_for_drain(machine):
    """Returns once hybtrace has read all earlier samples."""
    # The rings are drained between any two commands.
    for _ in range(2):
        tell(machine, "enable")


def snapshots(machine, directory="parts"):
    """The files 0.folded, 1.folded and so on, which must have no gap."""
    names = machine.run("ls", directory).stdout.split()
    assert sorted(names) == sorted(f"{number}.folded" for number in range(len(names)))
    return [Stacks.parse(machine.read(f"{directory}/{n}.folded")) for n in range(len(names))]


def numbered_output(machine):
    machine.run("mkdir", "parts")
    return ("-o", "parts/%n.folded")


def by_caller(stacks):
    """How many getppid calls each function made."""
    return {s[0]: n for s, n in stacks.in_user_space().grouped(lambda s: s[-2:-1]).items()}
