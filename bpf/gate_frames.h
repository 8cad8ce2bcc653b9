/*
 * A gate whose region is a call: it is open while one of the frames that a thread or a goroutine
 * has entered is still on its stack. The frames of one owner share a tag.
 */
#pragma once

#include "call_frames.h"
#include "walk.h"

/* Half of a set, which other owners share. */
#define MAX_GATE_FRAMES (CALL_SET_WAYS / 2)

SHARED_INLINE __u64 gate_get_tag(const struct task_struct *task, const struct goroutine *goroutine)
{
	return call_tag_finish(task_hash_identity(goroutine->address ? task->group_leader : task),
	                       goroutine->address);
}

#ifdef ARCH_X86_64

/* A sibling call has the same stack pointer, but stores another return address there. */
SHARED_INLINE bool stack_holds_return_address(const struct call_frame *frame, __u64 entry_sp)
{
	__u64 stored;

	return bpf_probe_read_user(&stored, sizeof(stored), (void *)entry_sp) ||
	       return_addresses_match(stored, frame->return_address);
}

#else

#define MAX_FRAME_RECORDS 1024
#define MAX_SAVE_AREA_WORDS 2048

struct frame_record {
	__u64 frame_pointer, return_address;
};

struct frame_search {
	const struct call_frame *frame;
	__u64 address, limit;
	bool is_found, chain_is_whole;
};

/* Follows one link of the frame pointer chain, up to the entry's stack pointer in `limit`. */
static long search_frame_record(__u32 index, struct frame_search *search)
{
	struct frame_record record;

	if (search->address + sizeof(record) > search->limit || !search->address) {
		search->chain_is_whole = true;
		return 1;
	}
	if (bpf_probe_read_user(&record, sizeof(record), (void *)search->address))
		return 1;
	search->is_found = return_addresses_match(arch_plain_address(record.return_address),
	                                          search->frame->return_address);
	if (search->is_found || (record.frame_pointer && record.frame_pointer <= search->address))
		return 1;
	search->address = record.frame_pointer;
	return 0;
}

/* Examines one word below the entry's stack pointer, down to the stack pointer in `limit`. */
static long search_saved_register(__u32 index, struct frame_search *search)
{
	struct frame_record record;

	search->address -= sizeof(__u64);
	if (search->address < search->limit ||
	    bpf_probe_read_user(&record, sizeof(record), (void *)search->address - sizeof(__u64)))
		return 1;
	if (arch_plain_address(record.return_address) != search->frame->return_address)
		return 0;
	/* A frame record that is not on an intact chain is stale. */
	search->is_found = !search->chain_is_whole ||
	                   (__u32)record.frame_pointer != search->frame->frame_pointer;
	return 1;
}

/* The address is in the link register, in a frame record, or saved without a frame pointer. */
SHARED_INLINE bool stack_holds_return_address(const struct call_frame *frame, __u64 entry_sp)
{
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
	struct frame_search search = { frame, regs[REGISTER_FP], entry_sp };

	if (arch_plain_address(regs[REGISTER_RETURN]) == frame->return_address)
		return true;
	/*
	 * Only a goroutine's position differs from its address. Go before 1.21 leaves the chain
	 * stale when it moves a stack.
	 */
	if (entry_sp == frame->position)
		bpf_loop(MAX_FRAME_RECORDS, search_frame_record, &search, 0);
	if (READ_ONCE(search.is_found))
		return true;
	search.address = entry_sp;
	search.limit = regs[PT_REGS_SP];
	bpf_loop(MAX_SAVE_AREA_WORDS, search_saved_register, &search, 0);
	return READ_ONCE(search.is_found);
}

#endif

/* Returns whether `sp` is on a stack that the kernel or the thread library gave to `task`. */
SHARED_INLINE bool is_on_thread_stack(const struct task_struct *task, __u64 sp)
{
	return task->mm->start_stack - sp < MAX_FIRST_STACK_SIZE ||
	       (task->pid != task->tgid && task_thread_pointer(task) - sp < MAX_THREAD_STACK_SIZE);
}

/* The state of a thread against which its frames are checked, and the live ones found so far. */
struct gate_owner {
	__u64 tag;
	__u64 sp;
	__u64 stack_end;  /* of its goroutine, or 0 */
	bool is_current;  /* otherwise its memory cannot be read */
	bool has_escaped; /* the innermost live frame */
	__u32 live_count, ambiguous_count;
	__u64 outermost_position, innermost_position;
	__u64 return_address; /* of the innermost */
};

/* Returns whether way `way` holds a frame of `owner` that is still on the stack, and records it. */
VERIFIED_ONCE long gate_check_frame(struct gate_owner *owner, __u32 way)
{
	struct call_set *set = owner ? call_set_get(owner->tag) : nullptr;

	if (!set)
		return false;

	const struct call_frame *frame = call_set_get_frame(set, way);
	__u64 entry_sp = frame->position + owner->stack_end;

	if (owner->sp > entry_sp ||
	    (owner->is_current && !stack_holds_return_address(frame, entry_sp)))
		return false;
	owner->ambiguous_count += frame->is_ambiguous;
	if (frame->position > owner->outermost_position)
		owner->outermost_position = frame->position;
	if (!owner->live_count++ || frame->position < owner->innermost_position) {
		owner->innermost_position = frame->position;
		owner->return_address = frame->return_address;
		owner->has_escaped = frame->has_escaped;
	}
	return true;
}

/*
 * A frame that seems live may belong to a suspended coroutine, or be abandoned and not yet
 * overwritten. Returns candidate.gate_caller, which is 0 where the unwound stack cannot decide.
 */
VERIFIED_ONCE long gate_choose_caller(const struct gate_owner *owner)
{
	const struct task_struct *task = bpf_get_current_task_btf();

	if (!owner || !owner->is_current ||
	    owner->return_address == task->mm->uprobes_state.xol_area->vaddr)
		return 0;

	__u64 caller = owner->return_address | (owner->has_escaped ? GATE_CALLER_ANY_CALLEE : 0);

	if (!owner->stack_end && !is_on_thread_stack(task, owner->outermost_position))
		return (long)(caller | GATE_CALLER_IN_COROUTINE);
	/* A coroutine is inside a call on the thread's own stack that has resumed it. */
	return owner->live_count == 1 && (owner->stack_end || is_on_thread_stack(task, owner->sp))
	               ? (long)caller
	               : 0;
}

/* Returns the number of live frames. */
VERIFIED_ONCE long gate_check_frames(struct gate_owner *owner)
{
	const struct call_set *set = owner ? call_set_get(owner->tag) : nullptr;

	if (!set)
		return 0;
	for (int way = 0; way < CALL_SET_WAYS; way++) {
		if (READ_ONCE(set->tags[way]) == owner->tag)
			gate_check_frame(owner, way);
	}
	return owner->live_count;
}

/* Sets candidate->gate_caller if it returns true. */
SHARED_INLINE bool call_gate_is_open(struct candidate *candidate, struct task_struct *task)
{
	/* Not on the BPF stack, which the scheduler's programs nearly fill. */
	struct {
		struct gate_owner owner;
		struct goroutine goroutine;
	} *scratch = (void *)candidate->scratch;
	struct gate_owner *owner = &scratch->owner;
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(task);

	*scratch = (typeof(*scratch)){};
	owner->sp = regs[PT_REGS_SP];
	owner->is_current = task->pid == bpf_get_current_task_btf()->pid;
	owner->tag = gate_get_tag(task, &scratch->goroutine);
	if (!settings.probes.has_native_call_gate || !gate_check_frames(owner)) {
		if (!settings.probes.has_go_call_gate || !owner->is_current)
			return false;
		goroutine_read(&scratch->goroutine, regs);
		owner->tag = gate_get_tag(task, &scratch->goroutine);
		owner->stack_end = scratch->goroutine.stack_end;
		if (!scratch->goroutine.address || !gate_check_frames(owner))
			return false;
	}
	candidate->gate_caller = gate_choose_caller(owner);
	if (owner->ambiguous_count == owner->live_count)
		candidate->gate_caller |= GATE_CALLER_AMBIGUOUS;
	return true;
}

VERIFIED_ONCE long gate_count_frames(__u64 tag)
{
	const struct call_set *set = call_set_get(tag);
	long frame_count = 0;

	/* Without a branch, which would double the verifier's paths for each way. */
	for (int way = 0; set && way < CALL_SET_WAYS; way++) {
		__u64 difference = READ_ONCE(set->tags[way]) ^ tag;

		OPAQUE(difference);
		frame_count += 1 - (long)((difference | -difference) >> 63);
		OPAQUE(frame_count);
	}
	return frame_count;
}

/* Frees one frame of `owner` that is no longer on the stack. Returns false if all are live. */
VERIFIED_ONCE long gate_evict_frame(struct gate_owner *owner)
{
	struct call_set *set = owner ? call_set_get(owner->tag) : nullptr;

	for (int way = 0; set && way < CALL_SET_WAYS; way++) {
		if (READ_ONCE(set->tags[way]) == owner->tag && !gate_check_frame(owner, way) &&
		    call_set_swap_tag(set, way, owner->tag, CALL_TAG_FREE))
			return true;
	}
	return false;
}
