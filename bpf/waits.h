/*
 * Time off the CPU. A wait's stack is captured as its thread leaves the CPU, and counted when the
 * thread returns or when a sweep cuts the wait at the edge of a snapshot.
 */
#pragma once

#include "capture.h"
#include "select.h"
#include "wait_state.h"

/* The program, which may be listed twice, and the function that runs it. */
#define FRAMES_OF_TRACER 3

SHARED_INLINE enum hybtrace_state wait_state(__u32 task_state)
{
	if (!task_state)
		return HYBTRACE_STATE_RUNNABLE;
	/* /proc reports these as D, too. */
	if (task_state & (TASK_FROZEN | TASK_RTLOCK_WAIT))
		return HYBTRACE_STATE_UNINTERRUPTIBLE;
	/* An idle kernel thread is uninterruptible only in name. */
	return (task_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE
	               ? HYBTRACE_STATE_UNINTERRUPTIBLE
	               : HYBTRACE_STATE_SLEEPING;
}

SHARED_INLINE void count_filtered_wait(const struct lane *lane)
{
	struct tally *tally = lane_tally(lane, settings.wait_event);

	if (tally)
		count_filtered(tally);
}

SHARED_INLINE void count_unheld_wait(void)
{
	struct event_state *event = event_states_at(settings.wait_event);

	if (event)
		__sync_fetch_and_add(&event->laneless, 1);
}

/*
 * Returns the task's wait, yet to be started, if it is one to record or to trigger on. `wait` is
 * that one if the caller has it already, or else null.
 */
SHARED_INLINE struct wait *wait_select(struct lane *lane, struct task_struct *task,
                                       struct wait *wait, enum hybtrace_state state)
{
	struct candidate *candidate = &lane->candidate;
	struct hybtrace_sample *sample = &candidate->sample;
	bool is_recorded = false, may_trigger = false;

	if (task->pid && gather_task(candidate, task)) {
		sample->addr = sample->record = sample->ip = 0;
		sample->period = sample->weight = 1;
		sample->mode = HYBTRACE_MODE_KERNEL;
		sample->state = state;
		candidate->unfinished = true;
		sample->event = settings.wait_trigger;
		may_trigger = settings.wait_trigger != NO_EVENT && expression_holds(candidate);
		sample->event = settings.wait_event;
		is_recorded = settings.wait_event != NO_EVENT && passes_filters(candidate, task);
	}
	if (!is_recorded && settings.wait_event != NO_EVENT)
		count_filtered_wait(lane);
	if (!is_recorded && !may_trigger)
		return nullptr;
	if (!wait)
		wait = waits_claim(task);
	if (!wait || (settings.waits_are_filtered && !wait_filter_contexts_claim(task))) {
		if (is_recorded)
			count_unheld_wait();
		return nullptr;
	}
	lane->is_recorded = is_recorded;
	lane->may_trigger = may_trigger;
	return wait;
}

SHARED_INLINE void wait_start(struct wait *wait, const struct lane *lane,
                              const struct task_struct *task, __u64 stack, __u64 now)
{
	struct wait_filter_context *saved =
		settings.waits_are_filtered ? wait_filter_contexts_find(task) : nullptr;

	if (saved) {
		saved->sample = lane->candidate.sample;
		saved->in_cgroups = lane->candidate.in_cgroups;
	}
	wait->state = lane->candidate.sample.state;
	wait->is_recorded = lane->is_recorded;
	wait->may_trigger = lane->may_trigger;
	wait->stack = stack;
	wait->woken = 0;
	words_at(wait->waker)[0] = words_at(wait->waker)[1] = 0;
	wait->began = now;
	wait->cpu_time = task->se.sum_exec_runtime;
	if (settings.wall && wait->running_since && wait->running_since < now)
		wait->ran += now - wait->running_since;
	wait->running_since = 0;
	barrier();
	WRITE_ONCE(wait->uncharged, now);
}

/* Runs the expression again, now that the duration and the state are known. */
SHARED_INLINE bool wait_matches(struct lane *lane, const struct wait *wait,
                                const struct task_struct *task, __u32 event, __u32 state, __u64 now)
{
	struct candidate *candidate = &lane->candidate;

	if (!settings.waits_are_filtered)
		return true;

	const struct wait_filter_context *saved = wait_filter_contexts_find(task);

	if (!saved)
		return false;
	candidate->sample = saved->sample;
	candidate->in_cgroups = saved->in_cgroups;
	candidate->unfinished = false;
	candidate->sample.event = event;
	candidate->sample.state = state;
	candidate->sample.duration = now - wait->began;
	return expression_holds(candidate);
}

/* The id of one part of a wait, or 0 if it could not be defined. */
VERIFIED_ONCE long define_wait(struct lane *lane, const struct wait *wait, __u32 state)
{
	struct wait_record record;
	__u64 id;

	if (!lane || !wait || !wait->stack)
		return 0;
	record.stack = wait->stack;
	words_at(record.waker)[0] = words_at(wait->waker)[0];
	words_at(record.waker)[1] = words_at(wait->waker)[1];
	id = hash_mix(hash_mix(wait->stack, lane_salt(lane) << 32 | state),
	              words_at(record.waker)[0]);
	id = hash_mix(id, words_at(record.waker)[1]);
	if (lane_slot(lane, id)->id == id || id_is_known(id))
		return (long)id;
	record.header = lane_header(lane, RECORD_WAIT, id, state);
	return send_definition(&record.header, sizeof(record), false) ? (long)id : 0;
}

/*
 * A wait is one sample, of up to two parts: blocked until it is woken, and then runnable. Returns
 * false if the filter rejects both.
 */
SHARED_INLINE bool wait_charge(void *context, struct lane *lane, const struct wait *wait,
                               const struct task_struct *task, __u64 from, __u64 to)
{
	struct tally *tally = lane_tally(lane, settings.wait_event);
	__u64 woken = wait->woken;

	if (!tally || !wait->is_recorded)
		return true;
	if (!settings.wakes_are_watched || !woken || woken > to)
		woken = to;
	if (woken < from)
		woken = from;
	lane->candidate.sample.event = settings.wait_event;
	lane->amount = (struct amount){ .samples = 1 };
	lane->amount.values[0] = woken - from;
	if (woken > from && wait_matches(lane, wait, task, settings.wait_event, wait->state, to)) {
		count(context, lane, tally, define_wait(lane, wait, wait->state));
		lane->amount.samples = 0;
	}
	lane->amount.values[0] = to - woken;
	if (settings.wakes_are_watched && to > woken &&
	    wait_matches(lane, wait, task, settings.wait_event, HYBTRACE_STATE_RUNNABLE, to)) {
		count(context, lane, tally, define_wait(lane, wait, HYBTRACE_STATE_RUNNABLE));
		lane->amount.samples = 0;
	}
	return !lane->amount.samples;
}

/* Not 0 if the thread is back on a CPU. Some kernels do not report every switch. */
SHARED_INLINE __u64 run_time_since(const struct wait *wait, const struct task_struct *task)
{
	return task->se.sum_exec_runtime - wait->cpu_time;
}

/* For the one who has taken `from` out of the wait for good. */
SHARED_INLINE void wait_close(void *context, struct lane *lane, struct wait *wait,
                              const struct task_struct *task, __u64 from, __u64 end)
{
	if (from < end && !wait_charge(context, lane, wait, task, from, end))
		count_filtered_wait(lane);
	if (wait->may_trigger && wait->began < end &&
	    wait_matches(lane, wait, task, settings.wait_trigger, wait->state, end))
		pull_trigger();
}

/* Ends the task's wait, if it has one. `now` is 0 until the clock has been read. */
SHARED_INLINE void wait_end(void *context, struct lane *lane, struct wait *wait,
                            const struct task_struct *task, __u64 *now)
{
	__u32 cpu = lane->candidate.sample.cpu;
	__u64 from = wait && wait->uncharged ? __sync_lock_test_and_set(&wait->uncharged, 0) : 0;

	if (!from)
		return;
	if (!*now)
		*now = bpf_ktime_get_ns();

	__u64 end = *now - run_time_since(wait, task);

	wait_close(context, lane, wait, task, from, end);
	if (!wait->running_since)
		wait->running_since = end;
	lane->candidate.sample.cpu = cpu;
}

/* The arguments are on the stack, just above our own frames. */
SHARED_INLINE __u64 capture_switch(void *context, struct lane *lane)
{
	if (settings.kernel_stacks)
		kernel_stack_recall(context, lane, address_of(lane, context), FRAMES_OF_TRACER);
	return capture_current(lane);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context)
{
	struct task_struct *previous = (void *)context[1], *next = (void *)context[2];
	__u32 state = (__u8)context[0] ? 0 : context[3];
	struct lane *lane = lane_claim();
	__u64 now = 0;

	if (!lane) {
		if (READ_ONCE(control.epoch) & EPOCH_ENABLED)
			count_unheld_wait();
		return 0;
	}
	if (lane->epoch & EPOCH_ENABLED) {
		struct wait *wait = waits_find(previous);

		wait_end(context, lane, waits_find(next), next, &now);
		wait_end(context, lane, wait, previous, &now);
		wait = state & TASK_DEAD ? nullptr
		                         : wait_select(lane, previous, wait, wait_state(state));
		if (wait)
			wait_start(wait, lane, previous,
			           lane->is_recorded ? capture_switch(context, lane) : 0,
			           now ?: bpf_ktime_get_ns());
	}
	lane_release(lane);
	return 0;
}

/* sched_waking runs in the waker's context, which sched_wakeup may not. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *context)
{
	struct wait *wait = waits_find((void *)context[0]);

	if (wait && wait->uncharged && !wait->woken) {
		if (settings.key_parts & KEY_WAKER)
			task_copy_comm(wait->waker, bpf_get_current_task_btf());
		wait->woken = bpf_ktime_get_ns();
	}
	return 0;
}

/* Charges every wait up to the edge. If the run has been paused, that is where they end. */
SEC("iter/task")
int sweep_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct wait *wait = task ? waits_find(task) : nullptr;
	__u64 edge = control.edge_time, from = wait ? READ_ONCE(wait->uncharged) : 0;
	bool goes_on = (READ_ONCE(control.epoch) & EPOCH_ENABLED) && !control.is_ending_waits;
	struct lane *lane;
	__u64 ran;

	if (wait && !goes_on)
		wait->running_since = wait->ran = 0;
	lane = from ? lane_claim() : nullptr;
	if (!lane)
		return 0;
	/* User space retires the stacks that it has not heard of under the current salt. */
	define_wait(lane, wait, wait->state);
	ran = run_time_since(wait, task);
	if (ran && edge) {
		if (__sync_val_compare_and_swap(&wait->uncharged, from, 0) == from)
			wait_close(context, lane, wait, task, from, edge - ran);
	} else if (!goes_on) {
		if (__sync_val_compare_and_swap(&wait->uncharged, from, 0) == from && from < edge)
			wait_charge(context, lane, wait, task, from, edge);
	} else if (from < edge &&
	           __sync_val_compare_and_swap(&wait->uncharged, from, edge) == from &&
	           !wait_charge(context, lane, wait, task, from, edge)) {
		/* It may yet last long enough for the filter, and then all of it counts. */
		__sync_val_compare_and_swap(&wait->uncharged, edge, from);
	}
	lane_release(lane);
	return 0;
}

SHARED_INLINE __u64 capture_sleeper(struct lane *lane, struct task_struct *task)
{
	const __u64 *regs = capture_start(lane, task);

	if (regs) {
		walk_load_registers(&lane->stack.walk, regs, ALL_REGISTERS);
		lane->stack.header.detail = WALK_NEEDS_RULE;
		if (!copy_stack_of(lane, task, false))
			return 0;
		if (interpreters_are_present() && !python_capture_of(lane, task, false))
			return 0;
	}
	if (settings.kernel_stacks)
		kernel_stack_unwind_task(task, lane);
	return capture_finish(lane, task);
}

SHARED_INLINE bool task_is_off_cpu(const struct task_struct *task, __u64 switches)
{
	return !BPF_CORE_READ_BITFIELD(task, on_cpu) && task->nvcsw + task->nivcsw == switches;
}

/* Starts a wait at the edge for each thread that is already off the CPU, without stopping it. */
SEC("iter.s/task")
int adopt_sleepers(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->exit_state)
		return 0;

	__u64 switches = READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw), edge = control.edge_time;
	struct lane *lane = task_is_off_cpu(task, switches) ? lane_claim() : nullptr;

	if (!lane)
		return 0;

	struct wait *wait = wait_select(lane, task, nullptr, wait_state(task->__state));

	if (wait && !wait->uncharged) {
		__u64 stack = lane->is_recorded ? capture_sleeper(lane, task) : 0;

		/* If it has run meanwhile, the copy is torn and the switch has the newer word. */
		if (task_is_off_cpu(task, switches)) {
			wait_start(wait, lane, task, stack, edge);
			if (!task_is_off_cpu(task, switches))
				__sync_val_compare_and_swap(&wait->uncharged, edge, 0);
		}
	}
	lane_release(lane);
	return 0;
}
