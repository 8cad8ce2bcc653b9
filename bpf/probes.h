/* The program that is attached to kprobes, uprobes and USDT probes. */
#pragma once

#include "call_target.h"
#include "call_tracking.h"
#include "hit.h"

SHARED_INLINE void gather_probe_arguments(const struct hit *hit, const struct pt_regs *context)
{
	const __u8 positions[] = PT_REGS_ARGUMENTS;
	struct hybtrace_sample *sample = &hit->lane->candidate.sample;

	if (hit->event->traits & TRAIT_RETURN_PROBE) {
		sample->retval = READ_ONCE(context->words[PT_REGS_RESULT]);
	} else if (settings.probes.has_usdt && (hit->site->flags & SITE_USDT)) {
		for (int i = 0; i < MAX_PROBE_ARGS; i++)
			sample->args[i] = probe_arg_read(&hit->site->args[i]);
	} else {
#pragma unroll
		for (int i = 0; i < MAX_PROBE_ARGS; i++)
			sample->args[i] = READ_ONCE(context->words[positions[i]]);
		/* Keeps clang from merging this load with the result's, through a moved pointer. */
		barrier();
	}
}

/* Reports a call for which the table of frames had no space. */
SHARED_INLINE void count_dropped_call(__u32 event_index)
{
	struct event_state *event = event_states_at(event_index);

	if (event && event->duty == DUTY_SAMPLE)
		__sync_fetch_and_add(&event->laneless, 1);
	else if (event)
		count_untracked_hit();
}

/* Updates a gate's `frame` at the CALL_SITE_ESCAPE `site`, which has `index` in `sites`. */
SHARED_INLINE void gate_track_escape(struct call_frame *frame, const struct call_site *site,
                                     __u32 index)
{
	if (!jump_is_taken(site->condition) || jump_target_is_probed(site))
		return;
	frame->has_escaped = true;
	frame->is_ambiguous =
		!continuation_is_probed(site, index, frame->return_address) &&
		!call_has_fixed_target(frame->return_address,
	                               site->function + call_site_get_load_bias(site));
}

/* Removes the frame of `owner` at `position`, of which there is at most one. */
SHARED_INLINE void gate_end_call(const struct gate_owner *owner, __u64 position)
{
	struct call_set *set = call_set_get(owner->tag);
	long way = call_frame_find(owner->tag, position);

	if (set && way != NO_WAY)
		call_set_swap_tag(set, way, owner->tag, CALL_TAG_FREE);
}

SHARED_INLINE void gate_begin_call(struct gate_owner *owner, const struct call_observation *call)
{
	gate_end_call(owner, call->frame.position);
	if (gate_count_frames(owner->tag) >= MAX_GATE_FRAMES) {
		/* Among coroutines, any of the frames may be a suspended call. */
		if (!call->goroutine.address &&
		    !is_on_thread_stack(bpf_get_current_task_btf(), call->entry_sp))
			count_untracked_hit();
		/* An enclosing frame keeps the gate open throughout this call. */
		if (!gate_evict_frame(owner))
			return;
	}
	count_dropped_call(call_frame_insert(owner->tag, &call->frame));
}

/* Opens or closes a gate whose region is a call. After an escape, the frame expires by itself. */
VERIFIED_ONCE long gate_track_call(const struct site *site, __u32 index)
{
	struct call_observation call;

	if (!site)
		return 0;
	call_observe(&call, &site->call);
	call.frame.event = site->event;

	struct gate_owner owner = { gate_get_tag(bpf_get_current_task_btf(), &call.goroutine),
		                    call.entry_sp, call.goroutine.stack_end, true };

	if (site->call.begins_call)
		gate_begin_call(&owner, &call);
	if (site->call.kind == CALL_SITE_ESCAPE) {
		struct call_set *set = call_set_get(owner.tag);
		long way = call_frame_find(owner.tag, call.frame.position);

		if (set && way != NO_WAY)
			gate_track_escape(call_set_get_frame(set, way), &site->call, index);
	} else if (site->call.kind == CALL_SITE_RETURN ||
	           site->call.kind == CALL_SITE_CONTINUATION) {
		gate_end_call(&owner, call.frame.position);
	}
	return 0;
}

/* Returns whether the hit of a return probe's site is a return, which *result then describes. */
SHARED_INLINE bool track_return_probe(void *context, struct call_result *result)
{
	__u32 index = settings.first_site[PROGRAM_PROBE] + bpf_get_attach_cookie(context);
	const struct site *site = sites_at(index);

	if (!site)
		return false;
	if (site->flags & SITE_CALL_GATE) {
		if (site->call.kind != CALL_SITE_NONE)
			gate_track_call(site, index);
		return false;
	}
	if (site->call.kind == CALL_SITE_NONE)
		return true;
	call_track(site, index, result);
	count_dropped_call(result->dropped_event);
	return result->call_count;
}

/* A return whose value is needed and unknown is lost; a gate does not need the value. */
SHARED_INLINE void hit_end_without_value(const struct hit *hit, void *context, __u32 call_count)
{
	if (hit->event->duty == DUTY_SAMPLE) {
		hit->lane->amount.samples = 1;
		hit->lane->amount.values[0] = call_count;
		count(context, hit->lane, hit->tally, 0);
		__sync_fetch_and_add(&probe_stats.unknown_results, 1);
	} else {
		count_untracked_hit();
	}
	lane_release(hit->lane);
}

/* The probe is ours alone, so returning 0 hides it from nobody. */
SEC("kprobe")
int on_probe(struct pt_regs *context)
{
	struct call_result call = { .return_address = context->words[PT_REGS_IP], .call_count = 1 };
	struct hit hit;

	/* Calls are tracked while a run is paused, too. */
	if (settings.probes.has_returns && !track_return_probe(context, &call))
		return 0;
	if (!hit_begin(&hit, context, PROGRAM_PROBE))
		return 0;

	struct hybtrace_sample *sample = &hit.lane->candidate.sample;

	if (settings.probes.has_returns && call.has_escaped && (settings.gather & GATHER_ARGS) &&
	    hit.event->duty <= DUTY_TRIGGER) {
		hit_end_without_value(&hit, context, call.call_count);
		return 0;
	}
	sample->addr = sample->record = 0;
	hit.lane->candidate.caller_sp = call.caller_sp;
	gather_ip(sample, call.return_address);
	if (settings.gather & GATHER_ARGS)
		gather_probe_arguments(&hit, context);
	hit_end(&hit, context, call.call_count, frames_at(call.return_address));
	return 0;
}
