/* Pairs a function's exits with its entries, by stack pointer and return address. */
#pragma once

#include "call_frames.h"
#include "probe_args.h"

/* The call that the current thread is entering or leaving. */
struct call_observation {
	struct goroutine goroutine;
	struct call_frame frame;
	__u64 entry_sp;
};

/* What a hit of a site has ended. */
struct call_result {
	__u64 return_address, caller_sp;
	__u32 call_count;    /* 0 if the hit is no return */
	__u32 dropped_event; /* as call_frame_insert() returns it */
	bool has_escaped;    /* the function has only jumped away, so its result is unknown */
};

SHARED_INLINE const __u64 *get_user_registers(void)
{
	return (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* At each kind of site, the stack is as it was at the entry, or just after the return. */
SHARED_INLINE void call_observe(struct call_observation *call, const struct call_site *site)
{
	const __u64 *regs = get_user_registers();

	*call = (struct call_observation){
		.frame = { .entry_time = bpf_ktime_get_ns(),
		           .frame_pointer = USER_REGISTER(regs, REGISTER_FP),
		           .call_count = 1 },
		.entry_sp = regs[PT_REGS_SP],
	};
	if (site->is_go)
		goroutine_read(&call->goroutine, regs);
	if (site->kind == CALL_SITE_CONTINUATION) {
		call->entry_sp -= RETURN_ADDRESS_SIZE;
		call->frame.return_address = regs[PT_REGS_IP];
	} else {
#ifdef ARCH_X86_64
		bpf_probe_read_user(&call->frame.return_address, sizeof(__u64),
		                    (void *)call->entry_sp);
#else
		call->frame.return_address =
			arch_plain_address(user_register_at(site->link_register * sizeof(__u64)));
#endif
	}
	call->frame.position = stack_get_position(&call->goroutine, call->entry_sp);
}

/* Evaluates call_site.condition. */
VERIFIED_ONCE long jump_is_taken(__u32 condition)
{
#ifdef ARCH_X86_64
	const int flags_index = 18;
	__u64 flags = get_user_registers()[flags_index];
	__u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	__u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	/* Bit n: the outcome of the conditions 2n (o, b, e, be, s, p, l, le); 2n + 1 negates it. */
	__u64 outcomes = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
	                 parity << 5 | less << 6 | (less | zero) << 7;

	if (condition != JUMP_ALWAYS)
		return (long)((outcomes >> (condition / 2 % 8) ^ condition) & 1);
#endif
	return true;
}

struct continuation_search {
	__u64 address;
	__u32 first_index;
	bool is_found;
};

static long compare_continuation(__u32 index, struct continuation_search *search)
{
	const struct site *site = sites_at(search->first_index + index);

	search->is_found = site && site->call.address == search->address;
	return search->is_found ? 1 : 0;
}

/* Call only at a hit of `site`. */
SHARED_INLINE __u64 call_site_get_load_bias(const struct call_site *site)
{
	return get_user_registers()[PT_REGS_IP] - site->address;
}

/* Returns whether the jump at `site` leads to code that has probes. */
SHARED_INLINE bool jump_target_is_probed(const struct call_site *site)
{
	__u64 target = probe_arg_read(&site->target) - call_site_get_load_bias(site);

	return target >= site->probed_start && target < site->probed_end;
}

/* Returns whether `return_address` is a continuation of `site`, which has `index` in `sites`. */
VERIFIED_ONCE long continuation_is_probed(const struct call_site *site, __u32 index,
                                          __u64 return_address)
{
	if (!site)
		return false;

	struct continuation_search search = { return_address - call_site_get_load_bias(site),
		                              index + site->continuation_offset };

	bpf_loop(site->continuation_count, compare_continuation, &search, 0);
	return READ_ONCE(search.is_found);
}

/* Stores the frame of a new call under `tag`. Returns what call_frame_insert() does. */
SHARED_INLINE __u32 call_begin(__u64 tag, struct call_frame *frame)
{
	struct call_set *set = call_set_get(tag);
	long way = call_frame_find(tag, frame->position);

	if (!set || way == NO_WAY)
		return call_frame_insert(tag, frame);

	struct call_frame *previous = call_set_get_frame(set, way);

	/* Otherwise the previous call was abandoned, or Go restarts it on a larger stack. */
	if (previous->is_reentering)
		frame->call_count += previous->call_count;
	*previous = *frame;
	return NO_EVENT;
}

/* Handles a hit of `site`, whose index in `sites` is `index`, and fills in *result. */
VERIFIED_ONCE long call_track(const struct site *site, __u32 index, struct call_result *result)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct call_observation call;

	if (!site || !result)
		return 0;
	*result = (struct call_result){ .dropped_event = NO_EVENT };
	if (!jump_is_taken(site->call.condition))
		return 0;
	call_observe(&call, &site->call);

	/* Not by thread: a coroutine may return on another thread than it was called on. */
	__u64 tag = hash_mix(task_hash_identity(task->group_leader), site->event);

	tag = hash_mix(hash_mix(tag, site->call.function), call.goroutine.address);
	tag = call_tag_finish(tag, call.frame.position);
	call.frame.event = site->event;

	if (site->call.begins_call)
		result->dropped_event = call_begin(tag, &call.frame);
	if (site->call.kind == CALL_SITE_ENTRY)
		return 0;

	struct call_set *set = call_set_get(tag);
	long way = call_frame_find(tag, call.frame.position);

	if (!set || way == NO_WAY)
		return 0;

	struct call_frame *frame = call_set_get_frame(set, way);

	if (!return_addresses_match(frame->return_address, call.frame.return_address))
		return 0;
	if (site->call.kind == CALL_SITE_REENTRY) {
		frame->is_reentering = true;
		return 0;
	}
	result->has_escaped = site->call.kind == CALL_SITE_ESCAPE;
	if (result->has_escaped &&
	    (jump_target_is_probed(&site->call) ||
	     continuation_is_probed(&site->call, index, frame->return_address)))
		return 0;
	result->return_address = frame->return_address;
	result->caller_sp = call.entry_sp + RETURN_ADDRESS_SIZE;
	result->call_count = frame->call_count;
	/* A concurrent eviction has already counted the call as lost. */
	if (!call_set_swap_tag(set, way, tag, CALL_TAG_FREE))
		result->call_count = 0;
	return 0;
}
