#include "session/call_gate.h"

#include "binary/function_index.h"
#include "session/stack.h"

/* Returns whether no frame of `stack` can be missing. */
static bool is_conclusive(const Plan *plan, const Stack *stack)
{
	/* Generated code has no unwind rules, so a walk may skip its callers. */
	return !plan->frame_pointers_only && stack->user.leaf && !stack->jit &&
	       stack->user.callers.depth + 1 < plan->kernel.settings.max_depth &&
	       (!stack->is_truncated || (stack->key.gate_caller & GATE_CALLER_IN_COROUTINE));
}

/* Returns false if `address` is certainly not in the code of a function whose return closes a gate.
 */
static bool may_be_in_gated_function(const Plan *plan, const Stack *stack, uint64_t address)
{
	const struct mapping *mapping = layout_find(stack->layout, address);

	if (!mapping || (stack->key.gate_caller & GATE_CALLER_ANY_CALLEE))
		return true;

	uint64_t offset = mapping_offset(mapping, address);

	for (guint i = 0; i < plan->events->events->len; i++) {
		const GArray *ranges = event_list_get(plan->events, i)->code_ranges;

		for (guint j = 0; plan->kernel.duties[i] == DUTY_GATE_OFF && j < ranges->len; j++) {
			const struct code_range *range =
				&g_array_index(ranges, struct code_range, j);

			if (offset >= range->start && offset < range->end)
				return true;
		}
	}
	return false;
}

static bool is_outside_gate(const Plan *plan, const Stack *stack)
{
	uint64_t return_address = stack->key.gate_caller & ~GATE_CALLER_FLAGS;
	/* A caller's frame holds its return address less one. */
	uint64_t frame = return_address - 1;

	if (!return_address || !is_conclusive(plan, stack) || stack->user.leaf == frame)
		return false;
	for (uint32_t i = 0; i < stack->user.callers.depth; i++) {
		uint64_t callee = i ? stack->user.callers.frames[i - 1] : stack->user.leaf;

		/* An indirect call instruction gives all of its callees one return address. */
		if (stack->user.callers.frames[i] == frame &&
		    may_be_in_gated_function(plan, stack, callee))
			return false;
	}
	return true;
}

uint64_t call_gate_filter_counts(const Plan *plan, GArray *counts, struct tally *event_stats)
{
	uint64_t lost_count = 0;

	for (guint i = counts->len; i--;) {
		const struct stack_count *count = &g_array_index(counts, struct stack_count, i);
		struct tally *stats = &event_stats[count->stack->key.event];

		if (is_outside_gate(plan, count->stack)) {
			stats->filtered += count->amount.samples;
		} else if (count->stack->key.gate_caller & GATE_CALLER_AMBIGUOUS) {
			amount_add(&stats->lost, &count->amount, MAX_VALUES);
			lost_count += count->amount.samples;
		} else {
			continue;
		}
		g_array_remove_index_fast(counts, i);
	}
	return lost_count;
}
