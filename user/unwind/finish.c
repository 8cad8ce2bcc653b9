#include "unwind/finish.h"

#include <string.h>

#include "unwind_step.h"

SHARED_INLINE bool stack_read(const struct stack_memory *memory, __u64 address, __u64 *word)
{
	const size_t size = (size_t)STACK_BLOCKS * STACK_BLOCK_SIZE;

	for (const struct span *span = memory->spans; span < memory->spans + SPAN_COUNT; span++) {
		uint64_t offset = address - span->start;
		uint64_t at = ((uint64_t)span->first * STACK_BLOCK_SIZE + offset) % size;

		if (offset < (uint64_t)span->blocks * STACK_BLOCK_SIZE &&
		    at + sizeof(*word) <= size) {
			memcpy(word, memory->blocks + at, sizeof(*word));
			return true;
		}
	}
	return false;
}

enum walk_status walk_finish(struct walk *walk, const struct stack_memory *memory, Teacher *teacher,
                             const struct code *code, unsigned max_depth, GArray *frames)
{
	enum walk_status status = WALK_ON;

	while (status == WALK_ON) {
		struct rule rule;
		uint64_t frame;

		walk_reveal_return(walk);
		if (!teacher_rule_at(teacher, code, walk->address, &rule))
			return WALK_UNMAPPED;
		if (frames->len >= max_depth)
			return WALK_TOO_DEEP;
		frame = walk_frame_address(walk, &rule);
		g_array_append_val(frames, frame);
		status = walk_step(walk, &rule, memory);
	}
	return status == WALK_NEEDS_MEMORY ? WALK_UNREADABLE : status;
}
