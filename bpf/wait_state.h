/* What is kept for each thread whose waits are traced. */
#pragma once

#include "thread_table.h"

struct wait {
	__u64 uncharged; /* since when; 0 for no wait. Whoever exchanges it charges that time. */
	__u64 began, woken;
	__u64 cpu_time; /* the thread's, when it began */
	__u64 stack;    /* 0 if it could not be defined */
	/* For wall: when it last got a CPU or a sample, or 0; and what it ran before that. */
	__u64 running_since, ran;
	bool is_recorded, may_trigger;
	__u32 state; /* enum hybtrace_state, when it began */
	char waker[COMM_SIZE];
};

THREAD_TABLE(waits, struct wait)

/* The filter's input at the start of a wait. Kept only if the filter runs again at its end. */
struct wait_filter_context {
	struct hybtrace_sample sample;
	__u32 in_cgroups;
};

THREAD_TABLE(wait_filter_contexts, struct wait_filter_context)

/*
 * How long the thread has run since its last sample. Unlike the clock's period, that stays exact
 * for a thread that runs in short bursts, and when a busy hypervisor swallows ticks.
 */
SHARED_INLINE __u64 take_running_time(struct task_struct *task, __u64 period)
{
	struct wait *wait = waits_find(task);
	__u64 now = bpf_ktime_get_ns();

	if (!wait)
		return period;
	if (wait->running_since && wait->running_since < now)
		period = wait->ran + now - wait->running_since;
	wait->running_since = now;
	wait->ran = 0;
	return period;
}
