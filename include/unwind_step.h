/* The unwind step. BPF and user space both compile it, so the two paths cannot disagree. */
#pragma once

#include "unwind.h"

/* The includer supplies the stack's bytes. */
struct stack_memory;
SHARED_INLINE bool stack_read(const struct stack_memory *memory, __u64 address, __u64 *word);

SHARED_INLINE bool walk_is_at_leaf(const struct walk *walk)
{
	return walk->previous == RULE_ROOT;
}

/*
 * The kernel's list may still hold a function that has just returned, or that a longjmp has left.
 */
#define MAX_STALE_RETURNS 3

/* Puts back a return address that a uretprobe has replaced. Call it before looking up a rule. */
SHARED_INLINE void walk_reveal_return(struct walk *walk)
{
	__u64 sp = walk->registers[REGISTER_SP];

	if (!walk->trampoline || walk->address + 1 != walk->trampoline)
		return;
	for (int i = 0; i <= MAX_STALE_RETURNS && walk->hidden_next < walk->hidden_count; i++) {
		const struct hidden_return *hidden =
			&walk->hidden[bounded(walk->hidden_next++, MAX_HIDDEN_RETURNS)];

		if (hidden->sp < sp)
			continue;
		/*
		 * An address is replaced just before it is listed. A guessed sp is a lower bound.
		 */
		if (hidden->sp == sp || !(walk->known >> REGISTER_SP & 1))
			walk->address = arch_plain_address(hidden->address) - 1;
		return;
	}
}

/* The address that names the frame. A signal handler returns to the start of its trampoline. */
SHARED_INLINE __u64 walk_frame_address(const struct walk *walk, const struct rule *rule)
{
	return walk->address + (rule->kind == RULE_SIGNAL && !walk_is_at_leaf(walk));
}

SHARED_INLINE bool walk_read(struct walk *walk, const struct stack_memory *memory, __u64 address,
                             __u64 *word)
{
	if (stack_read(memory, address, word))
		return true;
	walk->wanted = address;
	return false;
}

/*
 * arm64 keeps a frame record at the bottom of its frame, so code without CFI gives only a lower
 * bound for the caller's sp. The caller's own record, where it has one, then locates its frame.
 */
SHARED_INLINE __u64 walk_cfa(const struct walk *walk, const struct rule *rule)
{
#ifdef ARCH_ARM64
	if (rule->base == REGISTER_SP && !(walk->known >> REGISTER_SP & 1))
		return rule->fp_at == -8 ? walk->registers[REGISTER_FP] + 8 - rule->return_at : 0;
#endif
	return walk->registers[rule->base % REGISTER_SLOTS] + rule->offset;
}

/* Enters the caller's frame. The saved registers count from `saves`. */
SHARED_INLINE enum walk_status walk_leave_frame(struct walk *walk, const struct rule *rule,
                                                const struct stack_memory *memory, __u64 cfa,
                                                __u64 saves, __u64 return_address)
{
	__u64 fp = walk->registers[REGISTER_FP], extra = walk->registers[REGISTER_EXTRA];

	if (rule->fp_at != NOT_SAVED && !walk_read(walk, memory, saves + rule->fp_at, &fp))
		return WALK_NEEDS_MEMORY;
	if (rule->extra_at != NOT_SAVED && !walk_read(walk, memory, saves + rule->extra_at, &extra))
		return WALK_NEEDS_MEMORY;
	walk->registers[REGISTER_SP] = cfa;
	walk->registers[REGISTER_FP] = fp;
	walk->registers[REGISTER_EXTRA] = extra;
	walk->address = arch_plain_address(return_address) - 1;
	walk->known = TRACKED_REGISTERS;
#ifdef ARCH_ARM64
	if (rule->kind == RULE_FRAME_POINTER)
		walk->known &= ~(1U << REGISTER_SP);
#endif
	walk->previous = rule->kind;
	return WALK_ON;
}

/* The step for the first two kinds of rule, which are nearly all that a stack meets. */
SHARED_INLINE enum walk_status walk_step_plain(struct walk *walk, const struct rule *rule,
                                               const struct stack_memory *memory)
{
	__u64 cfa = walk_cfa(walk, rule);
	__u64 slot = cfa + rule->return_at, return_address;

	if (cfa <= walk->registers[REGISTER_SP])
		return WALK_BAD_FRAME;
	if (!walk_read(walk, memory, slot, &return_address))
		return WALK_NEEDS_MEMORY;
	return walk_leave_frame(walk, rule, memory, cfa, slot, return_address);
}

SHARED_INLINE enum walk_status walk_step_general(struct walk *walk, const struct rule *rule,
                                                 const struct stack_memory *memory)
{
	__u64 sp = walk->registers[REGISTER_SP];
	__u64 cfa = walk_cfa(walk, rule);
	__u64 saves, return_address;

	if (rule->kind != RULE_PLAIN && !(walk->known >> (rule->base % REGISTER_SLOTS) & 1))
		return WALK_LOST_REGISTER;
	if (rule->kind == RULE_PLT && walk->address % 16 >= rule->addend)
		cfa += 8;
	if (rule->flags & RULE_INDIRECT) {
		if (!walk_read(walk, memory, cfa, &cfa))
			return WALK_NEEDS_MEMORY;
		cfa += rule->addend;
	}
	if (rule->flags & RULE_RETURN_IN_REGISTER) {
		__u32 number = (__u32)rule->return_at % REGISTER_SLOTS;

		/* Only an interrupted function can still hold it there. */
		if (!walk_is_at_leaf(walk) && walk->previous != RULE_SIGNAL)
			return WALK_LOST_REGISTER;
		if (!(walk->known >> number & 1))
			return WALK_LOST_REGISTER;
		return_address = walk->registers[number];
		saves = cfa;
	} else {
		if (cfa <= sp && rule->kind != RULE_SIGNAL && !(rule->flags & RULE_SWITCHES_STACK))
			return WALK_BAD_FRAME;
		saves = (rule->kind == RULE_SIGNAL ? sp : cfa) + rule->return_at;
		if (!walk_read(walk, memory, saves, &return_address))
			return WALK_NEEDS_MEMORY;
	}
	if (rule->flags & RULE_SWITCHES_STACK)
		walk->stack_top = walk->on_first_stack = 0;
#ifdef ARCH_X86_64
	/* A handler does not leave it alone. No frame can be built on 0. */
	if (rule->kind == RULE_SIGNAL)
		walk->registers[REGISTER_UNSAVED] = 0;
#endif
	if (rule->flags & RULE_SAVES_FROM_FP)
		saves = walk->registers[REGISTER_FP];
	/* A signal frame holds the interrupted instruction itself, not the one after a call. */
	return walk_leave_frame(walk, rule, memory, cfa, saves,
	                        return_address + (rule->kind == RULE_SIGNAL));
}

/* Entry points and thread starters often have no CFI, so nothing says that they are roots. */
SHARED_INLINE bool walk_is_at_unmarked_root(const struct walk *walk)
{
	__u64 below_top = walk->stack_top - walk->registers[REGISTER_SP];

	if (walk_is_at_leaf(walk) && walk->leaf_shape == LEAF_NEW_THREAD)
		return true;
	if (walk->on_first_stack && (__s64)below_top <= 64)
		return true;
	if (walk->registers[REGISTER_FP])
		return false;
	/* A null frame pointer ends a chain of them; elsewhere it may be any old zero. */
	return walk->previous == RULE_FRAME_POINTER || (!walk->on_first_stack && below_top < 4096);
}

/* Moves to the caller of the frame at walk->address, whose rule is given and may be changed. */
SHARED_INLINE enum walk_status walk_step(struct walk *walk, struct rule *rule,
                                         const struct stack_memory *memory)
{
	if (rule->kind == RULE_ROOT)
		return WALK_ROOT;
	if (rule->kind == RULE_UNSUPPORTED)
		return WALK_UNSUPPORTED;
	if (rule->kind == RULE_FRAME_POINTER) {
		if (walk_is_at_leaf(walk) &&
		    (walk->leaf_shape == LEAF_FRAMELESS || walk->leaf_shape == LEAF_PUSHED_FP))
			rule_for_bare_leaf(rule, walk->leaf_shape);
		else if (walk_is_at_unmarked_root(walk))
			return WALK_ROOT;
	}
	return walk_step_general(walk, rule, memory);
}
