/* Undoing what uprobes, ours or another tool's, have done to a thread's stack and registers. */
#pragma once

#include "maps.h"
#include "unwind_step.h"

/* The trampoline may push this much before it enters the kernel. */
#define TRAMPOLINE_PUSHES 24

struct hidden_search {
	struct walk *walk;
	struct return_instance *next;
};

static long note_hidden_return(__u32 index, struct hidden_search *search)
{
	struct return_instance *instance = search->next;
	struct walk *walk = search->walk;

	if (!instance)
		return 1;
	search->next = BPF_CORE_READ(instance, next);
	/* A chained one shares its slot on the stack, and one below sp has already returned. */
	if (BPF_CORE_READ(instance, chained) ||
	    BPF_CORE_READ(instance, stack) < walk->registers[REGISTER_SP])
		return 0;
	walk->hidden[walk->hidden_count % MAX_HIDDEN_RETURNS] =
		(struct hidden_return){ BPF_CORE_READ(instance, orig_ret_vaddr),
		                        BPF_CORE_READ(instance, stack) + RETURN_ADDRESS_SIZE };
	walk->hidden_count++;
	return 0;
}

/* The function has returned to the trampoline, so the thread is as good as in its caller. */
SHARED_INLINE void leave_trampoline(struct walk *walk, struct return_instance *instance)
{
	__u64 sp = BPF_CORE_READ(instance, stack) + RETURN_ADDRESS_SIZE;

	if (!instance || sp - walk->registers[REGISTER_SP] > TRAMPOLINE_PUSHES)
		return;
	walk->registers[REGISTER_SP] = sp;
	walk->address = arch_plain_address(BPF_CORE_READ(instance, orig_ret_vaddr)) - 1;
}

/* walk->trampoline must be set. */
VERIFIED_ONCE long see_through_uprobes(struct walk *walk, __u64 uprobe_task)
{
	struct uprobe_task *probed = (struct uprobe_task *)uprobe_task;

	if (!walk || !walk->trampoline)
		return 0;

	struct hidden_search search = { walk, BPF_CORE_READ(probed, return_instances) };

	/* The same page holds the copies of probed instructions, which are stepped there. */
	if (walk->address - walk->trampoline < PAGE_SIZE) {
		if (BPF_CORE_READ(probed, active_uprobe))
			walk->address +=
				BPF_CORE_READ(probed, vaddr) - BPF_CORE_READ(probed, xol_vaddr);
		else
			leave_trampoline(walk, search.next);
	}
	if (search.next)
		bpf_loop(MAX_HIDDEN_RETURNS, note_hidden_return, &search, 0);
	/* walk_skip_returning_frame() may have started the walk at a replaced address. */
	walk_reveal_return(walk);
	return 0;
}

/*
 * A return probe fires before its function's last instruction, with sample.ip set to the return
 * address. Moves a walk that has just started to the caller.
 */
SHARED_INLINE void walk_skip_returning_frame(struct lane *lane, const __u64 *regs)
{
	const struct hybtrace_sample *sample = &lane->candidate.sample;
	struct walk *walk = &lane->stack.walk;

	if (!settings.probes.has_returns)
		return;

	const struct event_state *event = event_states_at(sample->event);

	if (!event || !(event->traits & TRAIT_RETURN_PROBE) || is_kernel_address(sample->ip))
		return;
	walk->registers[REGISTER_SP] = lane->candidate.caller_sp;
	walk->address = sample->ip - 1;
	walk->previous = RULE_PLAIN;
}
