/*
 * The calls in progress of probed functions: a set-associative table without locks. Nothing reports
 * a frame that an exception, a longjmp or an exit has abandoned, so a full set evicts its oldest.
 */
#pragma once

#include "maps.h"

#define CALL_SET_WAYS 16
#define CALL_TAG_FREE 0
#define CALL_TAG_LOCKED 1
#define NO_WAY CALL_SET_WAYS

struct call_frame {
	__u64 position; /* stack_get_position() of the stack pointer at the entry */
	__u64 return_address;
	__u64 entry_time;
	__u32 frame_pointer; /* the low half of the caller's */
	__u32 call_count;    /* above 1 after tail calls back to the entry */
	__u32 event;
	bool is_reentering; /* the next entry continues this frame */
	bool has_escaped;   /* a gate's: it has made a tail call into code without probes */
	bool is_ambiguous;  /* a gate's: it may have returned, and another callee replaced it */
};

struct call_set {
	__u64 tags[CALL_SET_WAYS];
	struct call_frame frames[CALL_SET_WAYS];
};

ARRAY(call_sets, struct call_set, 1)

/* The result is neither CALL_TAG_FREE nor CALL_TAG_LOCKED. */
SHARED_INLINE __u64 call_tag_finish(__u64 hash, __u64 value)
{
	return hash_mix(hash, value) | 2;
}

/* Differs between tasks that have had one ID, and changes at an exec. */
SHARED_INLINE __u64 task_hash_identity(const struct task_struct *task)
{
	return hash_mix(hash_mix(task->pid, task->start_time), task->self_exec_id);
}

SHARED_INLINE struct call_set *call_set_get(__u64 tag)
{
	return call_sets_at((tag >> 32) % CALL_SET_COUNT);
}

SHARED_INLINE struct call_frame *call_set_get_frame(struct call_set *set, __u64 way)
{
	return &set->frames[bounded(way, CALL_SET_WAYS)];
}

SHARED_INLINE bool call_set_swap_tag(struct call_set *set, __u64 way, __u64 expected, __u64 tag)
{
	return __sync_val_compare_and_swap(&set->tags[bounded(way, CALL_SET_WAYS)], expected,
	                                   tag) == expected;
}

/* Returns the way that holds the frame, or NO_WAY. */
VERIFIED_ONCE long call_frame_find(__u64 tag, __u64 position)
{
	const struct call_set *set = call_set_get(tag);

	for (int way = 0; set && way < CALL_SET_WAYS; way++) {
		if (READ_ONCE(set->tags[way]) == tag && set->frames[way].position == position)
			return way;
	}
	return NO_WAY;
}

/* Locks a free way of the set of `tag` and returns it, or NO_WAY. */
VERIFIED_ONCE long call_set_lock_free_way(__u64 tag)
{
	struct call_set *set = call_set_get(tag);

	for (int way = 0; set && way < CALL_SET_WAYS; way++) {
		if (READ_ONCE(set->tags[way]) == CALL_TAG_FREE &&
		    call_set_swap_tag(set, way, CALL_TAG_FREE, CALL_TAG_LOCKED))
			return way;
	}
	return NO_WAY;
}

struct oldest_search {
	struct call_set *set;
	__u64 entry_time, way;
};

static long compare_entry_time(__u32 way, struct oldest_search *search)
{
	__u64 entry_time = call_set_get_frame(search->set, way)->entry_time;

	if (entry_time < search->entry_time) {
		search->entry_time = entry_time;
		search->way = way;
	}
	return 0;
}

/* Locks the way of the oldest frame in the set of `tag` and returns it, or NO_WAY. */
VERIFIED_ONCE long call_set_lock_oldest_way(__u64 tag)
{
	struct oldest_search search = { call_set_get(tag), ~0ULL };

	if (!search.set)
		return NO_WAY;
	bpf_loop(CALL_SET_WAYS, compare_entry_time, &search, 0);

	__u64 way = bounded(READ_ONCE(search.way), CALL_SET_WAYS);
	__u64 owner = READ_ONCE(search.set->tags[way]);

	return owner != CALL_TAG_LOCKED &&
	                       call_set_swap_tag(search.set, way, owner, CALL_TAG_LOCKED)
	               ? (long)way
	               : NO_WAY;
}

/*
 * Stores `frame` under `tag`. Returns the event of the frame that was dropped for lack of space,
 * which may be this one, or NO_EVENT.
 */
VERIFIED_ONCE long call_frame_insert(__u64 tag, const struct call_frame *frame)
{
	struct call_set *set = call_set_get(tag);
	__u32 dropped_event = NO_EVENT;
	long way;

	if (!set || !frame)
		return NO_EVENT;
	way = call_set_lock_free_way(tag);
	if (way == NO_WAY) {
		way = call_set_lock_oldest_way(tag);
		if (way == NO_WAY)
			return frame->event;
		dropped_event = call_set_get_frame(set, way)->event;
	}
	*call_set_get_frame(set, way) = *frame;
	call_set_swap_tag(set, way, CALL_TAG_LOCKED, tag);
	return dropped_event;
}

/* A goroutine's stack, or none. The bounds are the first two words of Go's runtime.g. */
struct goroutine {
	__u64 stack_start, stack_end;
	__u64 address;
};

#ifdef ARCH_X86_64
#define REGISTER_GOROUTINE 14
#else
#define REGISTER_GOROUTINE 28
#endif

/* `number` is a constant DWARF register number. */
#define USER_REGISTER(regs, number) ((regs)[((const __u8[])PT_REGS_BY_NUMBER)[number]])

/* Zeroes *goroutine unless the current thread, whose registers are `regs`, is running one. */
SHARED_INLINE void goroutine_read(struct goroutine *goroutine, const __u64 *regs)
{
	__u64 sp = regs[PT_REGS_SP];

	goroutine->address = USER_REGISTER(regs, REGISTER_GOROUTINE);
	bpf_probe_read_user(goroutine, offsetof(struct goroutine, address),
	                    (void *)goroutine->address);
	if (sp < goroutine->stack_start || sp >= goroutine->stack_end)
		*goroutine = (struct goroutine){};
}

/* Go moves a stack but keeps each frame's distance from its end. stack_end is 0 elsewhere. */
SHARED_INLINE __u64 stack_get_position(const struct goroutine *goroutine, __u64 sp)
{
	return sp - goroutine->stack_end;
}

/* Another tracer's uretprobe may have replaced either address with its trampoline. */
SHARED_INLINE bool return_addresses_match(__u64 left, __u64 right)
{
	const struct task_struct *task = bpf_get_current_task_btf();

	if (left == right)
		return true;

	__u64 trampoline = task->mm->uprobes_state.xol_area->vaddr;

	return trampoline && (left == trampoline || right == trampoline);
}
