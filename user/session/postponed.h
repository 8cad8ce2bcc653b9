/*
 * Stacks in generated code. A JIT may write its map late, even at exit, so they wait for the end of
 * the snapshot. Equal ones are added up, so memory follows the stacks and not the time.
 */
#pragma once

#include "session/count_table.h"

/* The last map whose size was taken. Start each batch from zeros. */
struct map_measure {
	const Jit *jit;
	uint64_t size;
};

/* Keeps a copy, making *table if it is null. Returns how many distinct counts there are. */
size_t postponed_add(CountTable **table, const struct stack_count *count,
                     struct map_measure *measure);
