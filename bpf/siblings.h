/* Reading the counters that each CPU keeps beside the events that fire. */
#pragma once

#include "count.h"
#include "task.h"
#include "thread_table.h"

#define MAX_SIBLING_SLOTS (MAX_VALUES - 1)

/* What a thread ran up, by slot, before it last left a CPU and since its last sample. */
struct carry {
	__u64 advances[MAX_SIBLING_SLOTS];
};

THREAD_TABLE(carries, struct carry)

/* How far this CPU's counter has gone since any program last asked. */
VERIFIED_ONCE long counter_advance(__u32 slot)
{
	__u32 index = slot * settings.cpu_count + bpf_get_smp_processor_id();
	__u64 *last = sibling_counts_at(index), before;
	__s64 now;

	if (!last)
		return 0;
	before = READ_ONCE(*last);
	/* Some 6.12 kernels deny these programs the newer bpf_perf_event_read_value(). */
	now = (__s64)bpf_perf_event_read(&sibling_events, index);
	/* A program that interrupts this one takes the advance for itself. */
	if (now < 0 || __sync_val_compare_and_swap(last, before, now) != before)
		return 0;
	/* A CPU that has come online again counts from 0. */
	return (long)(now - ((__u64)now < before ? 0 : before));
}

/* Group members advance whoever runs, so they are read for filtered samples too. */
VERIFIED_ONCE long read_siblings(struct lane *lane, __u32 first, __u32 count)
{
	struct carry *carry = nullptr;

	if (settings.carried_siblings)
		carry = carries_find(bpf_get_current_task_btf());
	for (__u32 i = 0; lane && i < MAX_SIBLING_SLOTS; i++) {
		__u64 slot = bounded(first + i, 8);

		lane->amount.values[i + 1] = i < count ? counter_advance(slot) : 0;
		if (carry && i < count && slot < MAX_SIBLING_SLOTS)
			lane->amount.values[i + 1] +=
				__sync_lock_test_and_set(&carry->advances[slot], 0);
	}
	return 0;
}

/*
 * A clock or a hardware leader samples every thread in proportion, so what crosses from one to the
 * next evens out. Any other leader would be charged all that ran on its CPU between its hits.
 */
SEC("raw_tp/sched_switch")
int carry_siblings(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = task_pid(task);
	struct carry *carry = nullptr;

	if (pid && (!settings.follow_command || task_is_of_command(task, pid)))
		carry = carries_claim(task);
	for (__u32 slot = 0; slot < MAX_SIBLING_SLOTS; slot++) {
		__u64 advance = settings.carried_siblings >> slot & 1 ? counter_advance(slot) : 0;

		if (carry)
			carry->advances[slot] += advance;
	}
	return 0;
}
