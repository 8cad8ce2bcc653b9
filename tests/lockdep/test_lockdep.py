"""Every kind of event under memory pressure, on a kernel that checks its locking."""

import json
import re
import shlex
import signal

import pytest

from harness import ROOT
from harness.custom_filters import compile_filter

ROUND_COUNT = 3
REQUEST = "{program}:handle_request"
GETPPID = "-e syscalls:sys_enter_getppid"
# The options of `record`. Each event must get samples.
RECORD_OPTIONS = {
    "clocks": "-e cpu-clock -e task-clock -F 199 --by tid,cpu,cgroup --interval 200ms",
    "whole_machine": "-a --idle -F 199",
    "user_unwinding": f"-e cpu-clock:freq=199 {GETPPID} --unwind user",
    "software": "-e page-faults -e context-switches --by region",
    "breakpoint": "-e mem:0x70000000/8:w",
    "syscalls": f"{GETPPID} -e syscalls:sys_enter_openat -e raw_syscalls:sys_exit"
    " --by args.filename",
    "scheduler": "-a -e sched:sched_switch -e sched:sched_waking -e sched:sched_wakeup_new"
    " -e sched:sched_stat_runtime -e sched:sched_process_exec -e sched:sched_process_exit",
    "allocator": "-a -e kmem:kmalloc -e kmem:kmem_cache_alloc -e kmem:mm_page_alloc"
    " -e kmem:mm_page_alloc_zone_locked -c 7 -e vmscan:mm_vmscan_wakeup_kswapd:period=1",
    "locks": "-e lock:lock_acquire:period=499 -e lock:lock_release:period=499",
    "interrupts": "-a -e irq:softirq_entry -e timer:hrtimer_start -e timer:hrtimer_expire_entry"
    " -e irq_vectors:local_timer_entry -e workqueue:workqueue_queue_work",
    "mappings": "-e maple_tree:ma_write -e mmap_lock:mmap_lock_acquire_returned:period=7"
    " -e mmap:vm_unmapped_area -e module:module_load -e module:module_free",
    "kprobes": "-a -e kprobe:try_to_wake_up -e kprobe:wakeup_kswapd -e kprobe:enqueue_task_fair"
    " -e kprobe:__alloc_pages:period=31 -e kretprobe:handle_mm_fault:period=31",
    "spinlock_kprobes": "-e kprobe:_raw_spin_lock_irqsave -e kprobe:_raw_spin_unlock -c 199",
    "uprobes": f"-e uprobe:{REQUEST} -e uretprobe:{REQUEST} --by arg0",
    "usdt": "-e usdt:{program}:reclaim:request",
    "off_cpu": "-e off-cpu",
    "off_cpu_whole_machine": "-a -e off-cpu --by state,waker --filter duration>1ms",
    "wall": "-e wall -F 199 --by state --interval 200ms",
    "clock_group": "-e {{cpu-clock,page-faults}}:S -F 199",
    "tracepoint_group": "-e {{syscalls:sys_enter_getppid,page-faults,task-clock}}:S",
    "prctl_gate": "-e cpu-clock -e off-cpu --gate prctl",
    "probe_gate": f"{GETPPID} --gate-on uprobe:{REQUEST} --gate-off uretprobe:{REQUEST}",
    "flight_recorder": "-e wall -F 199 --flight 5m --hold-off 500ms"
    " --trigger 'off-cpu if duration>1ms'",
}
STAT_OPTIONS = {
    "counters": "-e task-clock,page-faults",
    "by_thread": "-e task-clock,context-switches,page-faults --by tid --interval 500ms",
    "probes": f"-a -e sched:sched_switch -e uprobe:{REQUEST} -e kprobe:try_to_wake_up --by comm",
}


def expand_options(guest, options):
    return shlex.split(options.format(program=guest.build("reclaim.c")))


def prepare_command(guest):
    """Returns the command that loads a module, runs reclaim.c, and unloads the module."""
    guest.write("crc7.ko", guest.module("crc7"))
    script = 'insmod crc7.ko; "$0" "$1"; rmmod crc7'
    return ("sh", "-ec", script, guest.build("reclaim.c"), ROUND_COUNT)


def count_kswapd_runs(guest):
    return int(re.search(r"^pageoutrun (\d+)", guest.read("/proc/vmstat"), re.MULTILINE)[1])


def record_under_pressure(guest, *options):
    kswapd_run_count = count_kswapd_runs(guest)
    with guest.fail_on_kernel_report():
        profile = guest.record(*options, "--", *prepare_command(guest))
    assert count_kswapd_runs(guest) >= kswapd_run_count + ROUND_COUNT
    for event in profile.stats["events"]:
        assert event["recorded"] > 0, event


@pytest.mark.parametrize("cpu_count", [1])
def test_an_allocation_under_the_run_queue_lock_is_reported(guest):
    faulty_filter = compile_filter(guest, ROOT / "tests/lockdep/allocating_filter.c")
    with pytest.raises(AssertionError, match=r"(?s)the kernel reported.*bpf_task_storage_get"):
        record_under_pressure(guest, "--bpf", faulty_filter)


@pytest.mark.parametrize("case", RECORD_OPTIONS)
def test_record(guest, case):
    record_under_pressure(guest, *expand_options(guest, RECORD_OPTIONS[case]))


@pytest.mark.parametrize("case", STAT_OPTIONS)
def test_stat(guest, case):
    options = ("--json", "-o", "counts.json", *expand_options(guest, STAT_OPTIONS[case]))
    with guest.fail_on_kernel_report():
        guest.hybtrace("stat", *options, "--", *prepare_command(guest))
    rows = [json.loads(line) for line in guest.read("counts.json").splitlines()]
    counted_events = {row["event"] for row in rows if float(row["counter-value"]) > 0}
    assert counted_events and counted_events == {row["event"] for row in rows}


@pytest.mark.parametrize("example", ["in_request.c", "tenant.c"])
def test_custom_filter(guest, example):
    """The examples probe handle_request() in the file `server`."""
    guest.run("ln", "-s", guest.build("reclaim.c"), "server")
    options = ("--bpf", compile_filter(guest, ROOT / "examples/filters" / example))
    record_under_pressure(guest, *GETPPID.split(), "-e", "uprobe:libc:getppid", *options)


@pytest.mark.parametrize("cpu_count", [2])
def test_two_tracers_with_cpu_hotplug_and_sigkill(guest):
    """Each tracer's hooks also fire inside the other's system calls, and during its teardown."""
    events = "-a -e wall -F 199 -e lock:contention_begin -e kmem:kmalloc:period=31".split()
    with guest.fail_on_kernel_report():
        killed, stopped = (guest.start_record(*events) for _ in range(2))
        workload = guest.start(*prepare_command(guest))
        for state in "01":
            guest.write("/sys/devices/system/cpu/cpu1/online", state)
        killed.process.signal(signal.SIGKILL)
        workload.wait()
        assert stopped.stop().stacks.having("run_thread")
