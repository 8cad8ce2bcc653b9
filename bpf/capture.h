/* Turning the candidate that passed the filters into the id of a defined stack. */
#pragma once

#include "copy.h"
#include "kernel_stack.h"
#include "python.h"
#include "space.h"
#include "task.h"

/* Code that a JIT reports with times is told apart about once a millisecond. */
#define TIMED_CODE_SHIFT 20

/* In an exec, the registers are of the old program and the memory may be of the new. */
SHARED_INLINE bool task_has_user_stack(const struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)) &&
	       !BPF_CORE_READ_BITFIELD(task, in_execve);
}

/* Returns the registers, or null if there is nothing more to unwind. */
SHARED_INLINE const __u64 *capture_start(struct lane *lane, struct task_struct *task)
{
	const __u64 *regs;

	lane->stack.script = 0;
	if (!settings.user_stacks || !task_has_user_stack(task)) {
		lane->stack.header.detail = WALK_ROOT;
		lane->stack.user_leaf = 0;
		lane->progress = (struct progress){};
		return nullptr;
	}
	regs = (const __u64 *)bpf_task_pt_regs(task);
	space_stamp(task, task->mm, &lane->stack.space);
	walk_start(lane, task, regs);
	progress_start(lane);
	if (!arch_is_32_bit(regs))
		return regs;
	lane->stack.header.detail = WALK_UNSUPPORTED;
	return nullptr;
}

VERIFIED_ONCE long hash_key_text(struct lane *lane)
{
	__u64 hash = 0;

	for (int i = 0; lane && i < KEY_TEXT_SIZE && lane->candidate.key_text[i]; i++)
		hash = hash_mix(hash, (__u8)lane->candidate.key_text[i]);
	return (long)hash;
}

SHARED_INLINE __u64 place_data_address(const struct mm_struct *mm, __u64 address)
{
	if (address <= DATA_IN_STACK || !mm)
		return 0;
	if (address >= mm->start_brk && address < mm->brk)
		return DATA_IN_HEAP;
	return mm->start_stack - address < MAX_FIRST_STACK_SIZE ? DATA_IN_STACK : address;
}

/* Fills in the key and returns its hash. */
SHARED_INLINE __u64 capture_key(struct lane *lane, const struct task_struct *task)
{
	const struct candidate *candidate = &lane->candidate;
	struct key *key = &lane->stack.key;
	__u64 hash;

	key->pid = candidate->sample.pid;
	key->tid = settings.key_parts & KEY_TID ? candidate->sample.tid : 0;
	key->event = candidate->sample.event;
	key->cpu = settings.key_parts & KEY_CPU ? candidate->sample.cpu : 0;
	key->label = candidate->sample.label;
	task_copy_comm(key->comm, task);
	hash = hash_mix(lane_salt(lane) << 32 | key->event << 16 | key->cpu, 0);
	hash = hash_mix(hash, (__u64)key->pid << 32 | key->tid);
	hash = hash_mix(hash, words_at(key->comm)[0]);
	hash = hash_mix(hash, words_at(key->comm)[1]);
	if (settings.has_custom_filter)
		hash = hash_mix(hash, key->label);
	if (settings.gated) {
		key->gate_caller = candidate->gate_caller;
		hash = hash_mix(hash, key->gate_caller);
	}
	if (settings.key_parts & KEY_CGROUP) {
		key->cgroup = task_cgroup(task);
		hash = hash_mix(hash, key->cgroup);
	}
	for (int i = 0; (settings.key_parts & KEY_NUMBERS) && i < MAX_KEY_NUMBERS; i++) {
		key->numbers[i] = candidate->key_numbers[i];
		hash = hash_mix(hash, key->numbers[i]);
	}
	if (settings.key_parts & KEY_TEXT)
		hash = hash_mix(hash, hash_key_text(lane));
	if (settings.key_parts & KEY_DATA_ADDRESS) {
		key->data_address = place_data_address(task->mm, candidate->sample.addr);
		hash = hash_mix(hash, key->data_address);
		/* Data mappings have no generations, so each sample goes out with its own time. */
		if (key->data_address > DATA_IN_STACK)
			hash = hash_mix(hash, bpf_ktime_get_ns());
	}
	return hash;
}

SHARED_INLINE bool define_chain(struct lane *lane, struct record_header *chain, __u64 id,
                                __u64 depth, __u64 most)
{
	/* A kernel chain that was recalled has no frames, but was known a moment ago. */
	if (!id || !depth || id_is_known(id))
		return true;
	*chain = lane_header(lane, RECORD_CHAIN, id, depth);
	OPAQUE(depth);
	return depth <= most && send_definition(chain, sizeof(*chain) + depth * 8, false);
}

VERIFIED_ONCE long define_chains(struct lane *lane)
{
	return lane &&
	       define_chain(lane, &lane->user.header, lane->stack.user_chain, lane->progress.depth,
	                    MAX_STACK_DEPTH) &&
	       define_chain(lane, &lane->kernel.header, lane->stack.kernel_chain,
	                    lane->kernel.header.detail, MAX_KERNEL_DEPTH);
}

VERIFIED_ONCE long define_stack(struct lane *lane, __u64 id)
{
	if (id_is_known(id))
		return true;
	if (!lane || !define_chains(lane))
		return false;

	struct stack_record *stack = &lane->stack;
	bool unfinished = stack->header.detail == WALK_NEEDS_RULE;
	__u64 size = offsetof(struct stack_record, text);

	if (settings.key_parts & KEY_TEXT) {
		for (int i = 0; i < KEY_TEXT_SIZE / 8; i++)
			words_at(stack->text)[i] = words_at(lane->candidate.key_text)[i];
		size += KEY_TEXT_SIZE;
	}
	if (unfinished)
		size = stack->walk.hidden_count ? sizeof(*stack)
		                                : offsetof(struct stack_record, walk.hidden);
	stack->header = lane_header(lane, RECORD_STACK, id, stack->header.detail);
	stack->time = bpf_ktime_get_ns();
	return send_definition(&stack->header, size, unfinished);
}

/* Returns the id of all that has been captured, or 0 if it could not be defined. */
SHARED_INLINE __u64 capture_finish(struct lane *lane, const struct task_struct *task)
{
	struct stack_record *stack = &lane->stack;
	__u64 id = capture_key(lane, task);

	if (settings.kernel_stacks)
		id = hash_mix(hash_mix(id, stack->kernel_chain), stack->kernel_leaf);
	stack->user_chain = lane->progress.depth ? lane->progress.hash | 1 : 0;
	id = hash_mix(hash_mix(id, lane->progress.hash), stack->header.detail);
	id = hash_mix(id, stack->user_leaf + stack->script);
	if (lane->progress.rule_flags & RULE_TIMED)
		id = hash_mix(id, bpf_ktime_get_ns() >> TIMED_CODE_SHIFT);
	/* The same bytes unwind the same way. A new epoch may need to be taught again. */
	if (stack->header.detail == WALK_NEEDS_RULE)
		id = hash_mix(hash_mix(id, lane->progress.copy_hash), lane->epoch);
	return lane_slot(lane, id)->id == id || define_stack(lane, id) ? id : 0;
}

/* For the current thread, once its kernel frames are in the lane. */
VERIFIED_ONCE long capture_current(struct lane *lane)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!lane)
		return 0;
	if (capture_start(lane, task)) {
		lane->stack.header.detail = walk_current(lane);
		if (lane->stack.header.detail == WALK_NEEDS_RULE && !copy_current_stack(lane))
			return 0;
		if (interpreters_are_present() && !python_capture(lane))
			return 0;
	}
	return (long)capture_finish(lane, task);
}
