/*
 * The fast path: unwinding with the rules that the kernel side has learned. Calls are what costs,
 * so the stack is read in windows, and the common step runs in a loop that calls nothing.
 */
#pragma once

#include "count.h"
#include "leaf.h"
#include "unwind_step.h"
#include "uprobes.h"
#include "write_sections.h"

#define FIRST_WINDOW_SIZE 3072
/* A step reads saved registers from just below the return address. */
#define WINDOW_MARGIN 128
#define STEPS_A_ROUND 48
/* The kernel leaves at least 128 MiB for it, arguments included. */
#define MAX_FIRST_STACK_SIZE (120 << 20)
#define MAX_THREAD_STACK_SIZE (16 << 20)

struct stack_memory {
	struct window window;
};

SHARED_INLINE bool stack_read(const struct stack_memory *memory, __u64 address, __u64 *word)
{
	__u64 offset = address - memory->window.start;

	if (offset >= memory->window.readable)
		return false;
	*word = *words_at(memory->window.bytes + bounded(offset, WINDOW_SIZE));
	return true;
}

SHARED_INLINE bool window_fill(struct window *window, __u64 start, __u64 size)
{
	OPAQUE(size);
	if (size < 8 || size > WINDOW_SIZE ||
	    bpf_probe_read_user(window->bytes, size, (void *)start))
		return false;
	window->start = start;
	window->readable = size - 7;
	return true;
}

/* One read where the stack's end is known, or else as much as is sure to be mapped. */
SHARED_INLINE bool window_move(struct lane *lane, __u64 address, __u64 margin, __u64 most)
{
	__u64 start = address - margin, page = address & -(__u64)PAGE_SIZE;
	__u64 left = lane->stack.walk.stack_top + 8 - start;

	lane->window.readable = 0;
	if (left < MAX_FIRST_STACK_SIZE && left >= margin + 8 &&
	    window_fill(&lane->window, start, left < most ? left : most))
		return true;
	if (start < page && window_fill(&lane->window, start, PAGE_SIZE))
		return true;
	if (start < page)
		start = page;
	return window_fill(&lane->window, start, page + PAGE_SIZE - start);
}

SHARED_INLINE __u64 task_thread_pointer(const struct task_struct *task)
{
#ifdef ARCH_X86_64
	return task->thread.fsbase;
#else
	return task->thread.uw.tp_value;
#endif
}

/* C libraries keep a thread's control block at the top of its stack. */
SHARED_INLINE void walk_find_stack(struct walk *walk, const struct task_struct *task, __u64 first)
{
	__u64 sp = walk->registers[REGISTER_SP], thread = task_thread_pointer(task);

	/* The dynamic linker may pop an argument or two. */
	walk->on_first_stack = first + 256 - sp < MAX_FIRST_STACK_SIZE;
	if (walk->on_first_stack)
		walk->stack_top = first;
	else
		walk->stack_top = thread - sp < MAX_THREAD_STACK_SIZE ? thread : 0;
}

SHARED_INLINE void walk_load_registers(struct walk *walk, const __u64 *regs, __u32 wanted)
{
	const __u8 positions[] = PT_REGS_BY_NUMBER;

#pragma unroll
	for (int number = 0; number < REGISTER_COUNT; number++) {
		if (wanted >> number & 1)
			walk->registers[number] = regs[positions[number]];
	}
	walk->known = wanted;
}

SHARED_INLINE void walk_start(struct lane *lane, const struct task_struct *task, const __u64 *regs)
{
	struct walk *walk = &lane->stack.walk;

	/* A system call may be the last instruction that its function's CFI covers. */
	walk->address = regs[PT_REGS_IP] - arch_is_after_syscall(regs);
	walk->previous = RULE_ROOT;
	walk->leaf_shape = LEAF_FRAMED;
	walk->trampoline = 0;
	walk->hidden_count = walk->hidden_next = 0;
	walk_load_registers(walk, regs, TRACKED_REGISTERS);
	walk_find_stack(walk, task, lane->stack.space.first_stack);
	/* No ranges are loaded for a 32-bit process; see walk_current(). */
	if (arch_is_32_bit(regs))
		lane->stack.space.generation += lane->stack.space.data_writes;
	walk_skip_returning_frame(lane, regs);
	if (task->utask) {
		walk->trampoline = task->mm->uprobes_state.xol_area->vaddr;
		see_through_uprobes(walk, (__u64)BPF_CORE_READ(task, utask));
	}
}

/* The hash starts with the leaf's address, which the first step then cancels. */
SHARED_INLINE void progress_start(struct lane *lane)
{
	lane->stack.user_leaf = lane->stack.walk.address;
	lane->progress =
		(struct progress){ .hash = lane->stack.walk.address ^ lane->stack.space.generation ^
		                           lane_salt(lane) };
}

SHARED_INLINE void progress_add(struct lane *lane, __u64 address, const struct rule *rule)
{
	struct progress *progress = &lane->progress;

	lane->user.frames[progress->depth % MAX_STACK_DEPTH] = address;
	progress->depth++;
	progress->hash = hash_mix(progress->hash, address);
	progress->rule_flags |= rule->flags;
}

SHARED_INLINE struct cached_rule *cached_rule_for(struct lane *lane, __u64 tag)
{
	return &lane->rules[bounded(tag, LANE_CACHED_RULES)];
}

/* Brings the rule for the walk's address into the lane's cache. Returns a walk_status. */
VERIFIED_ONCE long fetch_rule(struct lane *lane)
{
	const struct lessons *lessons = taught_at(0);
	struct rule rule = FRAME_POINTER_RULE;
	struct range range;

	if (!lane || !lessons)
		return WALK_NEEDS_RULE;

	__u64 address = lane->stack.walk.address, generation = lane->stack.space.generation;
	struct cached_rule *cached = cached_rule_for(lane, address + generation);
	enum walk_status status = lessons_range_at(lessons, generation, address, &range);

	/*
	 * Without section numbers, this may be code that only user space knows of. The slow path
	 * finds out, once for each address: the inverted tag records that.
	 */
	if (status == WALK_UNMAPPED && !has_section_numbers() &&
	    cached->tag != ~(address + generation)) {
		cached->tag = ~(address + generation);
		return WALK_NEEDS_RULE;
	}
	if (status == WALK_ON && !(range.flags & RANGE_WITHOUT_RULES))
		status = lessons_rule_at(lessons, address + range.bias, &rule);
	if (status != WALK_ON)
		return status;
	rule.flags |= range.flags;
	cached->tag = address + generation;
	cached->rule = rule;
	return WALK_ON;
}

/* Gets what only unusual rules and the slow path need to know of the innermost frame. */
VERIFIED_ONCE long walk_inspect_leaf(struct lane *lane, bool without_cfi)
{
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());

	if (!lane || !walk_is_at_leaf(&lane->stack.walk))
		return 0;
	walk_load_registers(&lane->stack.walk, regs, ALL_REGISTERS);
	if (without_cfi)
		lane->stack.walk.leaf_shape = leaf_shape_at(lane, regs[PT_REGS_IP]);
	return 0;
}

VERIFIED_ONCE long walk_move_window(struct lane *lane)
{
	return lane && window_move(lane, lane->stack.walk.wanted, WINDOW_MARGIN, WINDOW_SIZE);
}

/* Steps by lane->rule. Returns a walk_status. */
VERIFIED_ONCE long walk_step_in_window(struct lane *lane)
{
	if (!lane)
		return WALK_UNREADABLE;
	return walk_step(&lane->stack.walk, &lane->rule, (const void *)&lane->window);
}

/* One step of any kind, with whatever it takes. Returns a walk_status. */
VERIFIED_ONCE long walk_any_step(struct lane *lane)
{
	if (!lane)
		return WALK_UNREADABLE;

	struct walk *walk = &lane->stack.walk;

	walk_reveal_return(walk);

	__u64 address, tag = walk->address + lane->stack.space.generation;
	struct cached_rule *cached = cached_rule_for(lane, tag);
	long status = cached->tag == tag ? WALK_ON : fetch_rule(lane);

	if (status == WALK_NEEDS_RULE && walk_is_at_leaf(walk))
		walk_inspect_leaf(lane, true);
	if (status != WALK_ON)
		return status;
	if (lane->progress.depth >= settings.max_depth)
		return WALK_TOO_DEEP;
	lane->rule = cached->rule;
	if (walk_is_at_leaf(walk) && lane->rule.kind != RULE_PLAIN)
		walk_inspect_leaf(lane, lane->rule.kind == RULE_FRAME_POINTER);
	address = walk_frame_address(walk, &lane->rule);
	status = walk_step_in_window(lane);
	/* Twice, as the address of a frame's words may itself have to be read. */
	for (int move = 0; move < 2 && status == WALK_NEEDS_MEMORY && walk_move_window(lane);
	     move++)
		status = walk_step_in_window(lane);
	progress_add(lane, address, &lane->rule);
	return status == WALK_NEEDS_MEMORY ? WALK_UNREADABLE : status;
}

/* Plain steps for as long as they last, then one of any kind. Returns a walk_status. */
VERIFIED_ONCE long walk_round(struct lane *lane)
{
	if (!lane)
		return WALK_UNREADABLE;

	struct walk *walk = &lane->stack.walk;
	const struct stack_memory *memory = (const void *)&lane->window;

	for (int step = 0; step < STEPS_A_ROUND; step++) {
		__u64 address = walk->address, tag = address + lane->stack.space.generation;
		const struct cached_rule *cached = cached_rule_for(lane, tag);
		const struct rule *rule = &cached->rule;

		if (cached->tag != tag || lane->progress.depth >= settings.max_depth)
			break;
		if (rule->kind != RULE_PLAIN) {
			if (rule->kind == RULE_ROOT) {
				progress_add(lane, address, rule);
				return WALK_ROOT;
			}
			if (rule->kind != RULE_FRAME_POINTER || walk_is_at_leaf(walk))
				break;
		}
		if (walk_step_plain(walk, rule, memory) != WALK_ON)
			break;
		progress_add(lane, address, rule);
	}
	return walk_any_step(lane);
}

struct rounds {
	struct lane *lane;
	long status;
};

static long next_round(__u32 index, struct rounds *rounds)
{
	rounds->status = walk_round(rounds->lane);
	return rounds->status == WALK_ON ? 0 : 1;
}

/* Unwinds the current thread from walk_start() on. */
SHARED_INLINE enum walk_status walk_current(struct lane *lane)
{
	struct walk *walk = &lane->stack.walk;
	struct rounds rounds = { lane, WALK_NEEDS_RULE };

	if (settings.always_copy) {
		walk_inspect_leaf(lane, true);
	} else {
		window_move(lane, walk->registers[REGISTER_SP], RED_ZONE / 2, FIRST_WINDOW_SIZE);
		rounds.status = walk_round(lane);
		if (rounds.status == WALK_ON)
			bpf_loop(MAX_STACK_DEPTH + 1, next_round, &rounds, 0);
	}
	/* Outside the loaded ranges, any write of a data VMA may give an address a new file. */
	if (rounds.status == WALK_NEEDS_RULE || rounds.status == WALK_UNMAPPED)
		lane->progress.hash = hash_mix(lane->progress.hash, lane->stack.space.data_writes);
	return rounds.status;
}
