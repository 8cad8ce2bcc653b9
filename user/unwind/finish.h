/* The slow path's end in user space: it goes on with a walk that BPF could not finish. */
#pragma once

#include "records.h"
#include "unwind/teacher.h"

/* The stack's bytes, as one lane has sent them. */
struct stack_memory {
	const uint8_t *blocks; /* STACK_BLOCKS of them */
	struct span spans[SPAN_COUNT];
};

/*
 * Appends frames (uint64_t, innermost first) until the array holds `max_depth` or the walk ends,
 * and returns why it did.
 */
enum walk_status walk_finish(struct walk *walk, const struct stack_memory *memory, Teacher *teacher,
                             const struct code *code, unsigned max_depth, GArray *frames);
