/* Deciding whether a sample counts, before any work on its stack. */
#pragma once

#include "count.h"
#include "gates.h"
#include "task.h"

/* User space copies the code of the --filter expressions over these instructions. */
VERIFIED_ONCE long filter_expression(struct candidate *candidate)
{
	register struct candidate *argument __asm__("r1") = candidate;
	register long keep __asm__("r0");

	__asm__ volatile(".rept %[count]\n r0 = %[mark]\n .endr"
	                 : "=r"(keep), "+r"(argument)
	                 : [count] "i"(EXPRESSION_ROOM), [mark] "i"(EXPRESSION_MARK)
	                 : "r2", "r3", "r4", "r5", "memory");
	return keep;
}

/* Custom filters are linked over this one. */
__weak VERIFIED_ONCE int hybtrace_filter(struct hybtrace_sample *sample)
{
	return sample != nullptr;
}

/* As gather_task(), for a task whose PID is `pid`. */
SHARED_INLINE bool gather_task_with_pid(struct candidate *candidate, const struct task_struct *task,
                                        __u32 pid)
{
	struct hybtrace_sample *sample = &candidate->sample;

	sample->pid = pid;
	/* Any other task without a PID is outside our namespace. */
	if (!sample->pid && (settings.skip_idle || task->pid))
		return false;
	if (settings.follow_command && !task_is_of_command(task, sample->pid))
		return false;
	sample->tid = task_tid(task);
	sample->label = 0;
	sample->duration = 0;
	sample->state = HYBTRACE_STATE_RUNNING;
	candidate->unfinished = false;
	if (settings.gather & GATHER_PPID)
		sample->ppid = task_pid(task->real_parent);
	if (settings.gather & GATHER_IDS) {
		sample->uid = task->cred->uid.val;
		sample->gid = task->cred->gid.val;
	}
	if (settings.gather & GATHER_COMM)
		task_copy_comm(sample->comm, task);
	if (settings.gather & GATHER_TIME)
		sample->time = bpf_ktime_get_ns();
	if (settings.gather & GATHER_CGROUP)
		sample->cgroup = task_cgroup(task);
	if (settings.cgroups[0])
		candidate->in_cgroups = task_in_cgroups(task);
	if (settings.gather & GATHER_ARGS) {
		__builtin_memset(sample->args, 0, sizeof(sample->args));
		sample->retval = 0;
	}
	return true;
}

/* Fills in what depends on the task alone. Returns false if it is no target. */
SHARED_INLINE bool gather_task(struct candidate *candidate, const struct task_struct *task)
{
	return gather_task_with_pid(candidate, task, task_pid(task));
}

SHARED_INLINE void gather_ip(struct hybtrace_sample *sample, __u64 ip)
{
	sample->ip = ip;
	sample->mode = is_kernel_address(ip) ? HYBTRACE_MODE_KERNEL : HYBTRACE_MODE_USER;
}

SHARED_INLINE bool expression_holds(struct candidate *candidate)
{
	return !settings.has_expression || filter_expression(candidate);
}

SHARED_INLINE bool event_is_disabled(__u32 index)
{
	const struct event_state *event =
		settings.can_disable_events ? event_states_at(index) : nullptr;

	return event && READ_ONCE(event->is_disabled);
}

SHARED_INLINE bool passes_filters(struct candidate *candidate, struct task_struct *task)
{
	return !event_is_disabled(candidate->sample.event) &&
	       (!settings.gated || gate_is_open(candidate, task)) && expression_holds(candidate) &&
	       (!settings.has_custom_filter || hybtrace_filter(&candidate->sample));
}

/* Tells user space of a trigger, unless one has just fired. */
VERIFIED_ONCE long pull_trigger(void)
{
	__u64 now = bpf_ktime_get_ns(), next = READ_ONCE(control.next_trigger);
	struct record_header record = { .type = RECORD_TRIGGER, .id = now };

	if (now >= next &&
	    __sync_val_compare_and_swap(&control.next_trigger, next, now + settings.hold_off) ==
	            next &&
	    !ring_send(&record, sizeof(record), true))
		WRITE_ONCE(control.next_trigger, next);
	return 0;
}
