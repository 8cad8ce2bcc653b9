/*
 * The kernel's frames. Its ORC unwinder takes 100 ns a frame, yet a tracepoint is reached by the
 * same few paths again and again. So a lane remembers where on the stack a path's return addresses
 * lay. If the stack is as deep as then, and those words are as they were, it is the same path: each
 * return address fixes the size of its frame, and so the place of the next.
 */
#pragma once

#include "count.h"

#define KERNEL_STACK_WORDS (WINDOW_SIZE / 8)

/* `size` is what a stack helper returned. */
VERIFIED_ONCE long kernel_stack_take(struct lane *lane, long size)
{
	if (!lane)
		return 0;

	__u64 hash = hash_mix(lane_salt(lane), 1), depth = size > 0 ? (__u64)size / 8 : 0;

	lane->kernel.header.detail = depth;
	for (__u32 i = 1; i < MAX_KERNEL_DEPTH && i < depth; i++)
		hash = hash_mix(hash, lane->kernel.frames[i]);
	lane->stack.kernel_chain = depth ? hash | 1 : 0;
	lane->stack.kernel_leaf = depth ? lane->kernel.frames[0] : 0;
	return 0;
}

SHARED_INLINE void kernel_stack_none(struct lane *lane)
{
	lane->stack.kernel_chain = lane->stack.kernel_leaf = 0;
}

/*
 * The stack helpers release their per-CPU buffer before they copy from it. If this count changes
 * across one, the frames may be those of a task that ran in between.
 */
SHARED_INLINE __u64 get_preemption_count(void)
{
	return READ_ONCE(bpf_get_current_task_btf()->nivcsw);
}

SHARED_INLINE void kernel_stack_unwind(void *context, struct lane *lane)
{
	__u64 preemption_count = get_preemption_count();
	long size = bpf_get_stack(context, lane->kernel.frames, sizeof(lane->kernel.frames), 0);

	kernel_stack_take(lane, preemption_count == get_preemption_count() ? size : 0);
}

/*
 * bpf_get_task_stack() needs an RCU read lock, which a sleepable program does not hold, and which
 * only newer kernels take for it. The iteration of a hash map takes one around its callback, so
 * user space gives this map one element.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} rcu_section SEC(".maps");

#define TASK_STACK_MAX_ATTEMPTS 4

struct task_stack_request {
	struct task_struct *task;
	struct kernel_chain_record *chain;
	long size;
};

SHARED_INLINE void read_task_stack(struct task_stack_request *request)
{
	for (int attempt = 0; attempt < TASK_STACK_MAX_ATTEMPTS; attempt++) {
		__u64 preemption_count = get_preemption_count();
		long size = bpf_get_task_stack(request->task, request->chain->frames,
		                               sizeof(request->chain->frames), 0);

		if (preemption_count == get_preemption_count()) {
			request->size = size;
			break;
		}
	}
}

static long read_task_stack_under_rcu(void *map, void *key, void *value,
                                      struct task_stack_request *request)
{
	read_task_stack(request);
	return 0;
}

/* As kernel_stack_unwind(), for a task that is off the CPU, from a sleepable program. */
SHARED_INLINE void kernel_stack_unwind_task(struct task_struct *task, struct lane *lane)
{
	struct task_stack_request request = { task, &lane->kernel };

	if (bpf_core_type_exists(btf_bpf_get_task_stack_sleepable))
		read_task_stack(&request);
	else
		bpf_for_each_map_elem(&rcu_section, read_task_stack_under_rcu, &request, 0);
	kernel_stack_take(lane, READ_ONCE(request.size));
}

/* To the verifier, a pointer that has been through a map is a plain number. */
SHARED_INLINE __u64 address_of(struct lane *lane, const void *pointer)
{
	WRITE_ONCE(lane->window.start, (__u64)pointer);
	return READ_ONCE(lane->window.start);
}

SHARED_INLINE struct kernel_path *kernel_path_at(struct lane *lane, __u64 index)
{
	return &lane->kernel_paths[bounded(index, LANE_KERNEL_PATHS)];
}

/* A tag has two homes, as the kernel's random stack offset makes 64 depths of each path. */
SHARED_INLINE __u64 kernel_path_find(struct lane *lane, __u64 tag)
{
	__u64 first = tag, second = tag >> 32;

	if (kernel_path_at(lane, first)->tag == tag)
		return first;
	return kernel_path_at(lane, second)->tag == tag || bpf_get_prandom_u32() % 2 ? second
	                                                                             : first;
}

SHARED_INLINE __u64 kernel_stack_word(const struct lane *lane, __u64 place)
{
	return words_at(lane->window.bytes)[bounded(place, KERNEL_STACK_WORDS)];
}

/* Hashes the words at a path's places, in the copy of the stack. */
VERIFIED_ONCE long kernel_path_hash(struct lane *lane, __u64 index)
{
	if (!lane)
		return 0;

	const struct kernel_path *path = kernel_path_at(lane, index);
	__u64 hash = path->tag;

	for (__u32 i = 0; i < KERNEL_PATH_PLACES && i < path->count; i++)
		hash = hash_mix(hash, kernel_stack_word(lane, path->places[i]));
	return (long)hash;
}

SHARED_INLINE void bit_set_add(__u64 *set, __u64 bit)
{
	set[bounded(bit / 64, BIT_SET_WORDS)] |= 1ULL << bit % 64;
}

SHARED_INLINE bool bit_set_has(const __u64 *set, __u64 bit)
{
	return set[bounded(bit / 64, BIT_SET_WORDS)] >> bit % 64 & 1;
}

struct path_search {
	struct lane *lane;
	struct kernel_path *path;
	__u64 words;
};

static long mark_frame(__u32 index, struct path_search *search)
{
	struct lane *lane = search->lane;

	bit_set_add(lane->frame_bits, hash_mix(0, lane->kernel.frames[index % MAX_KERNEL_DEPTH]));
	return 0;
}

static long mark_place(__u32 index, struct path_search *search)
{
	bit_set_add(search->lane->place_bits, search->path->places[index % KERNEL_PATH_PLACES]);
	return 0;
}

/* From the top down. A stale copy cannot be told from the true word, so every copy is noted. */
static long note_place(__u32 index, struct path_search *search)
{
	struct lane *lane = search->lane;
	struct kernel_path *path = search->path;
	__u64 place = search->words - 1 - index, word = kernel_stack_word(lane, place);

	if (!is_kernel_address(word) || !bit_set_has(lane->place_bits, place) ||
	    !bit_set_has(lane->frame_bits, hash_mix(0, word)))
		return 0;
	path->places[bounded(path->count++, KERNEL_PATH_PLACES)] = place;
	if (path->unfound &&
	    word == lane->kernel.frames[bounded(path->unfound - 1, MAX_KERNEL_DEPTH)])
		path->unfound--;
	return 0;
}

/* The innermost `below` frames are the tracer's, and are not in the copy. */
VERIFIED_ONCE long kernel_path_learn(struct lane *lane, __u64 index, __u64 tag, __u64 words,
                                     __u64 below)
{
	if (!lane)
		return 0;

	struct kernel_path *path = kernel_path_at(lane, index);
	struct path_search search = { lane, path, words };
	__u32 depth = lane->kernel.header.detail;
	bool is_again = path->hash && path->tag == tag && path->chain == lane->stack.kernel_chain;

	/* The true places are those that the path has every time, so stale ones drop out. */
	for (int i = 0; i < BIT_SET_WORDS; i++) {
		lane->frame_bits[i] = 0;
		lane->place_bits[i] = is_again ? 0 : ~0ULL;
	}
	bpf_loop(is_again ? path->count : 0, mark_place, &search, 0);
	path->tag = tag;
	path->count = 0;
	path->unfound = depth;
	bpf_loop(depth, mark_frame, &search, 0);
	bpf_loop(words, note_place, &search, 0);
	path->chain = lane->stack.kernel_chain;
	path->leaf = lane->stack.kernel_leaf;
	/* A function tracer replaces return addresses, which then cannot be checked. */
	path->hash = path->count <= KERNEL_PATH_PLACES && path->unfound <= below
	                     ? kernel_path_hash(lane, index)
	                     : 0;
	return 0;
}

/*
 * As kernel_stack_unwind(), for a place in the code whose own `below` frames lie under `sp`. The
 * unwinder of arm64 follows frame pointers, and is as fast as remembering.
 */
SHARED_INLINE void kernel_stack_recall(void *context, struct lane *lane, __u64 sp, __u64 below)
{
#ifdef ARCH_X86_64
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
	/* Huge on an interrupt's stack. */
	__u64 size = address_of(lane, regs) - sp;
	/* The system call's place tells most paths of one depth apart. */
	__u64 tag = hash_mix(hash_mix(lane_salt(lane) << 32 | lane->candidate.sample.event, size),
	                     regs[PT_REGS_IP]);
	__u64 index = kernel_path_find(lane, tag);
	const struct kernel_path *path = kernel_path_at(lane, index);

	if (size <= WINDOW_SIZE &&
	    !bpf_probe_read_kernel(lane->window.bytes, at_most(size, WINDOW_SIZE), (void *)sp)) {
		/* A chain that has to be defined again needs its frames. */
		if (path->tag == tag && path->hash == (__u64)kernel_path_hash(lane, index) &&
		    id_is_known(path->chain)) {
			lane->stack.kernel_chain = path->chain;
			lane->stack.kernel_leaf = path->leaf;
			lane->kernel.header.detail = 0;
			return;
		}
		kernel_stack_unwind(context, lane);
		kernel_path_learn(lane, index, tag, size / 8, below);
		return;
	}
#endif
	kernel_stack_unwind(context, lane);
}
