/*
 * The slow path: sending what is left of a stack. User space keeps a copy for each lane, and only
 * the blocks that differ from it travel, so a flood of misses does not fill the ring.
 */
#pragma once

#include "walk.h"

/* How much to send of a stack whose end is not known, such as a coroutine's. */
#define UNKNOWN_STACK_SIZE (64 << 10)
#define UNDER_SIGNAL_STACK_SIZE (128 << 10)

/* Sends lane->block unless the copy has it. Returns false if the ring is full. */
VERIFIED_ONCE long send_block(struct lane *lane, __u32 place)
{
	__u64 even = 0, odd = 1;

	if (!lane)
		return false;

	const __u64 *words = words_at(lane->block.bytes);
	__u64 *sent = &lane->block_hashes[place % STACK_BLOCKS];

	for (int i = 0; i < STACK_BLOCK_SIZE / 8; i += 2) {
		even = hash_mix(even + 1, words[i]);
		odd = hash_mix(odd + 1, words[i + 1]);
	}
	even = hash_mix(hash_mix(even, 1), odd);
	lane->progress.copy_hash = hash_mix(lane->progress.copy_hash, even);
	if (*sent == even)
		return true;
	lane->block.header = lane_header(lane, RECORD_BLOCK, 0, place % STACK_BLOCKS);
	if (!ring_send(&lane->block, sizeof(lane->block), false))
		return false;
	*sent = even;
	return true;
}

/* A failed read leaves zeros, which then stand for the rest of an untouched page. */
SHARED_INLINE long copy_block(struct lane *lane, struct task_struct *sleeper)
{
	struct copying *copying = &lane->copying;
	__u64 address = copying->span.start + (__u64)copying->span.blocks * STACK_BLOCK_SIZE;
	void *bytes = lane->block.bytes;

	if (address / PAGE_SIZE != copying->hole &&
	    (sleeper ? bpf_copy_from_user_task(bytes, STACK_BLOCK_SIZE, (void *)address, sleeper, 0)
	             : bpf_probe_read_user(bytes, STACK_BLOCK_SIZE, (void *)address))) {
		copying->hole = address / PAGE_SIZE;
		/* The first block may be only the red zone. */
		if (!copying->past_holes && copying->span.blocks)
			return 1;
	}
	if (!send_block(lane, copying->span.first + copying->span.blocks)) {
		copying->failed = true;
		return 1;
	}
	copying->span.blocks++;
	return 0;
}

struct copy_source {
	struct lane *lane;
	struct task_struct *task;
};

static long copy_current_block(__u32 index, struct copy_source *source)
{
	return copy_block(source->lane, nullptr);
}

static long copy_sleeper_block(__u32 index, struct copy_source *source)
{
	struct task_struct *task = source->task;

	__builtin_assume(task);
	return copy_block(source->lane, task);
}

/* An `end` of 0 means up to the first page that cannot be read. */
SHARED_INLINE bool copy_span(struct copy_source *source, bool is_current, struct span *span,
                             __u64 start, __u64 end, __u64 most_blocks)
{
	struct copying *copying = &source->lane->copying;
	__u64 blocks;

	start &= -(__u64)STACK_BLOCK_SIZE;
	*copying = (struct copying){ .span = { start, span->first }, .past_holes = end };
	blocks = (end ? end - start : UNKNOWN_STACK_SIZE) / STACK_BLOCK_SIZE + 1;
	bpf_loop(blocks < most_blocks ? blocks : most_blocks,
	         is_current ? copy_current_block : copy_sleeper_block, source, 0);
	*span = copying->span;
	return !copying->failed;
}

/* Hashes what decides the rest of a walk besides the stack's bytes. */
VERIFIED_ONCE long hash_walk_state(const struct walk *walk)
{
	if (!walk)
		return 0;

	__u64 hash = hash_mix(hash_mix(hash_mix(0, walk->registers[REGISTER_SP]), walk->address),
	                      walk->registers[REGISTER_FP]);

#ifdef ARCH_ARM64
	/* A leaf function's return address is in no stack slot. */
	hash = hash_mix(hash, walk->registers[REGISTER_RETURN]);
#endif
	/* Nor is one that a uretprobe has replaced. */
	for (__u32 i = 0; i < MAX_HIDDEN_RETURNS && i < walk->hidden_count; i++)
		hash = hash_mix(hash, walk->hidden[i].address);
	return (long)hash;
}

/* Sends the stack from where the walk stopped. Only a program that may sleep can read another's. */
SHARED_INLINE bool copy_stack_of(struct lane *lane, struct task_struct *task, bool is_current)
{
	struct copy_source source = { lane, task };
	struct walk *walk = &lane->stack.walk;
	struct span *spans = lane->stack.spans;
	__u64 sp = walk->registers[REGISTER_SP], end = walk->stack_top;
	bool on_signal_stack = sp - task->sas_ss_sp < task->sas_ss_size;

	if (on_signal_stack)
		end = task->sas_ss_sp + task->sas_ss_size;
	else if (end && end < sp)
		end = sp;
	/* Blocks are placed by address, so that the outer ones stay put as the depth varies. */
	spans[0].first = (sp - RED_ZONE) / STACK_BLOCK_SIZE % STACK_BLOCKS;
	spans[1].blocks = 0;
	lane->progress.copy_hash = hash_walk_state(walk);
	if (!copy_span(&source, is_current, &spans[0], sp - RED_ZONE, end, STACK_BLOCKS))
		return false;
	if (!on_signal_stack)
		return true;
	end = task_thread_pointer(task);
	/* The verifier refuses one load that serves both kinds of memory. */
	OPAQUE(end);
	if (task->pid == task->tgid)
		end = lane->stack.space.first_stack;
	spans[1].first = spans[0].first + spans[0].blocks;
	return copy_span(&source, is_current, &spans[1], end - UNDER_SIGNAL_STACK_SIZE, end,
	                 STACK_BLOCKS - spans[0].blocks);
}

VERIFIED_ONCE long copy_current_stack(struct lane *lane)
{
	return lane && copy_stack_of(lane, bpf_get_current_task_btf(), true);
}
