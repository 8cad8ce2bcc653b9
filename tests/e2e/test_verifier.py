"""Every BPF program loads on every kernel. The verifier sees only the code that the options use."""

import pytest
from harness import EVERYWHERE

TASK_TERMS = 'comm~"s*" && ppid>0 && uid=0 && cgroup=/'
RUNS = {
    "events": (
        *("-e", "{cpu-clock,page-faults}:S", "-e", "page-faults:period=3"),
        *("-e", "syscalls:sys_enter_getppid:period=2", "-e", "syscalls:sys_exit_getppid:freq=99"),
        *("-e", "syscalls:sys_enter_openat", "-e", "uprobe:STORM:caller_a"),
        *("-e", "uretprobe:STORM:caller_b", "--filter", f"{TASK_TERMS} && ip!=1 && arg0!=1"),
        *("--by", "tid,cpu,cgroup,region,args.filename,args.flags"),
    ),
    "steering": (
        *("-e", "cpu-clock", "-e", "syscalls:sys_enter_prctl", "--gate", "prctl"),
        *("--gate-on", "uprobe:STORM:main", "--gate-off", "uretprobe:STORM:main"),
        *("--flight", "1m", "--trigger", "off-cpu if duration>1m", "--unwind", "user"),
    ),
    "waits": (
        *("-e", "wall", "--by", "state,waker,cgroup", "--flight", "1m"),
        *("--filter", f"{TASK_TERMS} && duration<1m"),
    ),
}


@pytest.mark.machines(*EVERYWHERE)
@pytest.mark.parametrize("run", RUNS)
def test_programs_load_with_every_feature(machine, run):
    """The PID namespace is a feature too."""
    storm = machine.build("storm.c")
    options = [option.replace("STORM", str(storm)) for option in RUNS[run]]
    namespace = ("unshare", "--pid", "--fork", "--mount-proc")
    count = 200_000 if machine.name == "host" else 20_000
    profile = machine.record("-v", *options, "--", storm, count, under=namespace)
    assert profile.stacks.having("main", "caller_a")
    assert profile.counts["lost"] == 0
