/* The programs that are attached to overflowing perf events and to tracepoints. */
#pragma once

#include "hit.h"
#include "wait_state.h"

/* Returning 0 keeps the kernel from writing a sample of its own. */
SEC("perf_event")
int on_overflow(struct bpf_perf_event_data *context)
{
	__u64 ip = context->regs.words[PT_REGS_IP], address = context->addr;
	__u64 period = context->sample_period;
	struct hit hit;

	if (!hit_begin(&hit, context, PROGRAM_PERF_EVENT))
		return 0;

	struct hybtrace_sample *sample = &hit.lane->candidate.sample;

	sample->addr = hit.event->traits & TRAIT_HAS_ADDRESS ? address : 0;
	sample->record = 0;
	gather_ip(sample, ip);
	if (settings.wall && sample->event == settings.wait_event)
		period = take_running_time(hit.task, period);
	hit_end(&hit, context, period, frames_at(ip));
	return 0;
}

#define SYSCALL_RECORD_VALUES 16

/* The verifier allows no load through a moved context pointer, which clang likes to share. */
#define LOAD_CONTEXT(type, context, offset)                                                        \
	({                                                                                         \
		__u64 loaded;                                                                      \
		__asm__ volatile("%0 = *(" #type " *)(%1 + %2)"                                    \
		                 : "=r"(loaded)                                                    \
		                 : "r"(context), "i"(offset));                                     \
		loaded;                                                                            \
	})

/*
 * These loads cost far less than a helper. The kernel refuses to attach a program that could load
 * past the record's end, but does not count the loads that the settings rule out.
 */
SHARED_INLINE void copy_record(struct candidate *candidate, const void *context)
{
	__u32 size = settings.record_copy_size;

#pragma unroll
	for (__u32 i = 1; i < RECORD_COPY_WORDS; i++) {
		if (size >= 8 * i + 8)
			candidate->record_copy[i] = LOAD_CONTEXT(u64, context, 8 * i);
		else if (size > 8 * i)
			candidate->record_copy[i] = LOAD_CONTEXT(u32, context, 8 * i);
	}
}

/* Returning 0 would hide the hit from every other tool on this tracepoint. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
	struct hit hit;

	if (!hit_begin(&hit, context, PROGRAM_TRACEPOINT))
		return 1;

	struct hybtrace_sample *sample = &hit.lane->candidate.sample;
	const void *values = context + SYSCALL_RECORD_VALUES;

	sample->addr = 0;
	sample->record = (__u64)context;
	copy_record(&hit.lane->candidate, context);
	if (settings.gather & GATHER_IP) {
		/* For a system call, older kernels give the user's registers. */
		sample->ip = tracepoint_register(context, PT_REGS_IP);
		sample->mode = HYBTRACE_MODE_KERNEL;
	}
	if (settings.gather & GATHER_ARGS) {
		__u64 size = bounded(hit.event->syscall_arguments, 8) * 8;

		if (size <= sizeof(sample->args))
			bpf_probe_read_kernel(sample->args, size, values);
		if (hit.event->traits & TRAIT_SYSCALL_EXIT)
			bpf_probe_read_kernel(&sample->retval, sizeof(sample->retval), values);
	}
	hit_end(&hit, context, 1, FRAMES_OF_TRACEPOINT);
	return 1;
}
