#include "session/frame_mappings.h"

uint64_t stack_get_frame_address(const Stack *stack, uint32_t index)
{
	return index ? stack->user.callers.frames[index - 1] : stack->user.leaf;
}

bool stack_has_anonymous_frame(const Stack *stack)
{
	if (!layout_has_anonymous_code(stack->layout))
		return false;
	for (uint32_t i = 0; i <= stack->user.callers.depth; i++) {
		const struct mapping *mapping =
			layout_find(stack->layout, stack_get_frame_address(stack, i));

		if (mapping && !mapping->image)
			return true;
	}
	return false;
}

void stack_copy_frame_mappings(const Stack *stack, Layout **target)
{
	const struct mapping *mapping = nullptr;

	for (uint32_t i = 0; i <= stack->user.callers.depth; i++) {
		uint64_t address = stack_get_frame_address(stack, i);

		if (mapping && address >= mapping->start && address < mapping->end)
			continue;
		mapping = layout_find(stack->layout, address);
		if (mapping)
			layout_add_mapping(target, mapping);
		else if (layout_find(*target, address))
			layout_remove_range(target, address, address + 1);
	}
}

void stack_use_shared_layout(Stack *stack, Layout **shared)
{
	/* Each live mapping and each gap between two needs one entry; any more are stale. */
	if (layout_count_mappings(*shared) > 2 * layout_count_mappings(stack->layout) + 1)
		g_clear_pointer(shared, layout_unref);
	if (!*shared)
		layout_add_mapping(shared, &(struct mapping){ .end = UINT64_MAX });
	stack_copy_frame_mappings(stack, shared);
	stack->layout = *shared;
}

bool stack_truncate_at_range(Stack *stack, uint64_t start, uint64_t end)
{
	for (uint32_t i = 0; start < end && i <= stack->user.callers.depth; i++) {
		uint64_t address = stack_get_frame_address(stack, i);

		if (address >= start && address < end) {
			/* Without a store, the shorter chain gets a copy of its own. */
			stack->user.callers =
				(struct chain){ .frames = stack->user.callers.frames, .depth = i };
			return true;
		}
	}
	return false;
}
