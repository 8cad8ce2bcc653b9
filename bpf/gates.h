/* Gates: the regions of a thread in which its samples count. */
#pragma once

#include "gate_frames.h"
#include "probe_stats.h"
#include "thread_table.h"

struct gate {
	__u32 depth;
};

THREAD_TABLE(gates, struct gate)

SHARED_INLINE bool gate_is_open(struct candidate *candidate, struct task_struct *task)
{
	const struct gate *gate = gates_find(task);

	candidate->gate_caller = 0;
	if (gate && gate->depth)
		return true;
	return (settings.probes.has_native_call_gate || settings.probes.has_go_call_gate) &&
	       call_gate_is_open(candidate, task);
}

SHARED_INLINE void gate_move(struct task_struct *task, bool open)
{
	struct gate *gate = open ? gates_claim(task) : gates_find(task);

	if (gate && (open || gate->depth))
		gate->depth += open ? 1 : -1;
	else if (open)
		count_untracked_hit();
}

SHARED_INLINE void gate_handle_hit(struct task_struct *task, const struct event_state *event,
                                   const struct hybtrace_sample *sample)
{
	__u32 option = sample->args[0];

	if (event->duty != DUTY_GATE_PRCTL)
		gate_move(task, event->duty == DUTY_GATE_ON);
	else if (option == PR_TASK_PERF_EVENTS_ENABLE || option == PR_TASK_PERF_EVENTS_DISABLE)
		gate_move(task, option == PR_TASK_PERF_EVENTS_ENABLE);
}
