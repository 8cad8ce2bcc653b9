/* The mappings that the user frames of one stack lie in. */
#pragma once

#include "session/stack.h"

/* Index 0 is the leaf, and index user.callers.depth the outermost caller. */
uint64_t stack_get_frame_address(const Stack *stack, uint32_t index);

bool stack_has_anonymous_frame(const Stack *stack);

/* Updates `target` so that it resolves each user frame as stack->layout does. */
void stack_copy_frame_mappings(const Stack *stack, Layout **target);

/*
 * Updates `shared`, which starts as null, in the same way, and makes it the stack's layout. It does
 * not change when anonymous code moves, so equal stacks of different generations can be merged.
 */
void stack_use_shared_layout(Stack *stack, Layout **shared);

/* Drops the callers of the innermost frame in [start, end). Returns false if there is no such. */
bool stack_truncate_at_range(Stack *stack, uint64_t start, uint64_t end);
