/* Totals by task: how far each CPU's counters have advanced goes to the thread that ran there. */
#pragma once

#include "capture.h"
#include "select.h"
#include "siblings.h"

/* What a CPU's current thread was when it was switched in. */
struct time_slice {
	__u64 task;     /* its address: some kernels do not report every switch */
	__u32 pid, tid; /* only in a PID namespace, where an exiting thread loses them early */
	__u64 comm[COMM_SIZE / 8];
	__u32 remote_rename_count;
	bool is_comm_expected; /* no rename has been seen since, so the name must be the same */
};

ARRAY(time_slices, struct time_slice, 1) /* by CPU */

/* The kernel skips the program on task_rename while an instance of it is preempted on that CPU. */
SHARED_INLINE bool time_slice_missed_rename(const struct time_slice *slice,
                                            const struct task_struct *task)
{
	return slice->is_comm_expected && slice->task == bpf_get_current_task() &&
	       slice->remote_rename_count == READ_ONCE(control.remote_rename_count) &&
	       (slice->comm[0] != words_at(task->comm)[0] ||
	        slice->comm[1] != words_at(task->comm)[1]);
}

VERIFIED_ONCE long charge_counter(struct lane *lane, __u32 slot)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 event = settings.counter_events[bounded(slot, MAX_COUNTERS)];
	__u64 advance = counter_advance(slot);

	const struct time_slice *slice = time_slices_at(bpf_get_smp_processor_id());

	if (!lane || !slice || !advance)
		return 0;

	struct hybtrace_sample *sample = &lane->candidate.sample;
	struct tally *tally = lane_tally(lane, event);
	bool has_saved_ids = settings.pid_namespace && slice->task == bpf_get_current_task();

	if (!tally || !(lane->epoch & EPOCH_ENABLED) ||
	    !gather_task_with_pid(&lane->candidate, task,
	                          has_saved_ids ? slice->pid : task_pid(task)))
		return 0;
	if (has_saved_ids && !sample->tid)
		sample->tid = slice->tid;
	sample->event = event;
	sample->ip = sample->addr = sample->record = 0;
	sample->period = sample->weight = advance;
	if (!passes_filters(&lane->candidate, task))
		return 0;
	lane->amount.samples = 1;
	lane->amount.values[0] = sample->weight;
	kernel_stack_none(lane);
	/* Which part of the advance belongs to which name is then unknown. */
	count(nullptr, lane, tally,
	      time_slice_missed_rename(slice, task) ? 0 : capture_current(lane));
	return 0;
}

SHARED_INLINE int charge_counters(void)
{
	struct lane *lane = lane_claim();

	if (!lane)
		return 0;
	for (__u32 slot = 0; slot < settings.counter_count; slot++)
		charge_counter(lane, slot);
	lane_release(lane);
	return 0;
}

SEC("raw_tp/sched_switch")
int charge_at_switch(struct bpf_raw_tracepoint_args *context)
{
	const struct task_struct *next = (void *)context->args[2];
	struct time_slice *slice = time_slices_at(bpf_get_smp_processor_id());

	charge_counters();
	/* User space also runs this program on each CPU, with no `next`, at an interval's edges. */
	if (!slice || !next)
		return 0;
	if (settings.pid_namespace) {
		slice->pid = number_in_our_namespace(
			(__u64)BPF_CORE_READ(next, group_leader, thread_pid));
		slice->tid = task_tid(next);
	}
	slice->task = (__u64)next;
	slice->remote_rename_count = READ_ONCE(control.remote_rename_count);
	slice->is_comm_expected = !bpf_core_read(slice->comm, sizeof(slice->comm), &next->comm);
	return 0;
}

/* What ran before an exec, or under another name, is not the new program's. */
SEC("raw_tp/task_rename")
int charge_at_rename(struct bpf_raw_tracepoint_args *context)
{
	struct time_slice *slice = time_slices_at(bpf_get_smp_processor_id());

	charge_counters();
	if (context->args[0] != bpf_get_current_task())
		__sync_fetch_and_add(&control.remote_rename_count, 1);
	else if (slice)
		slice->is_comm_expected = false;
	return 0;
}
