/* The steps that every program on a perf event takes: select, filter, unwind and count. */
#pragma once

#include "capture.h"
#include "select.h"
#include "siblings.h"

#define PROGRAM_ARRAY(name)                                                                        \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);                                             \
		__uint(max_entries, 1);                                                            \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(__u32));                                                 \
	} name SEC(".maps")

/* Each holds the shared program of its type, for the dispatchers of user/kernel/misses.h. */
PROGRAM_ARRAY(tracepoint_program);
PROGRAM_ARRAY(probe_program);

/*
 * From Linux 6.13 the JIT gives a program one stack for each CPU, although a uprobe's program can
 * be preempted and entered again, which then overwrites its saved pointers. A program that contains
 * a tail call, even a dead one, keeps the task's stack.
 */
SHARED_INLINE void disable_private_stack(void *context, enum program_type type)
{
	if (type == PROGRAM_PROBE && settings.always_false)
		bpf_tail_call(context, &probe_program, 0);
	if (type == PROGRAM_TRACEPOINT && settings.always_false)
		bpf_tail_call(context, &tracepoint_program, 0);
}

/* One run of a program. */
struct hit {
	struct lane *lane;
	const struct site *site;
	struct event_state *event;
	struct tally *tally;
	struct task_struct *task;
};

/* Returns true, owning a lane, if the current task is a target. */
SHARED_INLINE bool hit_begin(struct hit *hit, void *context, enum program_type type)
{
	__u32 cookie = settings.many_sites ? bpf_get_attach_cookie(context) : 0;

	disable_private_stack(context, type);
	hit->site = sites_at(settings.first_site[type] + cookie);
	hit->event = hit->site ? event_states_at(hit->site->event) : nullptr;
	if (!hit->event)
		return false;
	hit->lane = lane_claim();
	if (!hit->lane) {
		__sync_fetch_and_add(&hit->event->laneless, 1);
		return false;
	}
	hit->task = bpf_get_current_task_btf();
	hit->tally = lane_tally(hit->lane, hit->site->event);
	if (settings.has_siblings)
		read_siblings(hit->lane, hit->event->first_sibling, hit->event->sibling_count);
	/* Gates keep track while a run is paused. */
	if (hit->tally && ((hit->lane->epoch & EPOCH_ENABLED) ||
	                   (settings.gated && hit->event->duty >= DUTY_GATE_ON))) {
		hit->lane->candidate.sample.event = hit->site->event;
		if (gather_task(&hit->lane->candidate, hit->task))
			return true;
		count_filtered(hit->tally);
	}
	lane_release(hit->lane);
	return false;
}

SHARED_INLINE void hit_control(const struct hit *hit)
{
	struct candidate *candidate = &hit->lane->candidate;

	if (hit->event->duty != DUTY_TRIGGER)
		gate_handle_hit(hit->task, hit->event, &candidate->sample);
	else if (expression_holds(candidate))
		pull_trigger();
}

/* How many hits this one stands for; 0 if it is not yet time for a sample. */
SHARED_INLINE __u64 hits_due(struct event_state *event)
{
	__u64 hits, now;

	if (!settings.has_own_rates || (event->period <= 1 && !event->interval))
		return 1;
	hits = __sync_add_and_fetch(&event->hits, 1);
	if (!event->interval)
		return hits % event->period ? 0 : event->period;
	now = bpf_ktime_get_ns();
	if (now < event->next_time)
		return 0;
	event->next_time = now + event->interval;
	return __sync_lock_test_and_set(&event->hits, 0);
}

/* A sample also stands for what its group's members counted at the hits since the last one. */
SHARED_INLINE void carry_values_to_next_sample(struct amount *values, struct event_state *event,
                                               bool is_sample)
{
	for (__u32 i = 0; i < MAX_SIBLING_SLOTS && i < event->sibling_count; i++) {
		if (is_sample)
			values->values[i + 1] +=
				__sync_lock_test_and_set(&event->pending_values[i], 0);
		else
			__sync_fetch_and_add(&event->pending_values[i], values->values[i + 1]);
	}
}

/* Where the hit's kernel frames come from. */
enum kernel_frames {
	FRAMES_NONE,
	FRAMES_UNWOUND,
	FRAMES_OF_TRACEPOINT,
};

/* The kernel puts a pointer to the registers over a tracepoint record's header. */
SHARED_INLINE __u64 tracepoint_register(void *context, int position)
{
	const __u64 *regs = nullptr;
	__u64 value = 0;

	bpf_probe_read_kernel(&regs, sizeof(regs), context);
	bpf_probe_read_kernel(&value, sizeof(value), regs + position);
	return value;
}

SHARED_INLINE __u64 capture_hit(void *context, struct lane *lane, enum kernel_frames frames)
{
	if (!settings.kernel_stacks || frames == FRAMES_NONE)
		kernel_stack_none(lane);
	else if (frames == FRAMES_OF_TRACEPOINT)
		kernel_stack_recall(context, lane, tracepoint_register(context, PT_REGS_SP), 1);
	else
		kernel_stack_unwind(context, lane);
	return capture_current(lane);
}

SHARED_INLINE enum kernel_frames frames_at(__u64 ip)
{
	return is_kernel_address(ip) ? FRAMES_UNWOUND : FRAMES_NONE;
}

/* Filters, unwinds and counts, then gives up the lane. */
SHARED_INLINE void hit_end(const struct hit *hit, void *context, __u64 period,
                           enum kernel_frames frames)
{
	struct lane *lane = hit->lane;
	struct hybtrace_sample *sample = &lane->candidate.sample;

	sample->period = sample->weight = period;
	if (settings.has_controls && hit->event->duty != DUTY_SAMPLE) {
		hit_control(hit);
	} else if (!passes_filters(&lane->candidate, hit->task)) {
		count_filtered(hit->tally);
	} else {
		__u64 hits = hits_due(hit->event);

		lane->amount.samples = 1;
		lane->amount.values[0] = sample->weight * hits;
		if (settings.has_siblings && settings.has_own_rates)
			carry_values_to_next_sample(&lane->amount, hit->event, hits != 0);
		if (hits)
			count(context, lane, hit->tally, capture_hit(context, lane, frames));
	}
	lane_release(lane);
}
