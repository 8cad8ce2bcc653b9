/*
 * A process's mappings over time. No record announces an munmap, so whenever the table has grown
 * enough to pay for it, /proc/PID/maps is read to find the entries that are no longer mapped.
 */
#pragma once

#include "binary/layout.h"

/* All zeros is an empty table. */
struct mapping_table {
	Layout *layout;
	/* `layout` without its unmapped ranges. Earlier samples may need those until `prune_time`.
	 */
	Layout *pruned_layout;
	uint64_t prune_time;    /* 0 if no pruning is pending */
	size_t prune_threshold; /* the mapping count that starts the next one */
};

void mapping_table_clear(struct mapping_table *table);

/* Returns a table that shares the current layout of `parent`. */
struct mapping_table mapping_table_fork(const struct mapping_table *parent);

/* Adds a mapping that was created at `time`. Returns true if table->layout changed. */
bool mapping_table_add(struct mapping_table *table, const struct mapping *mapping, uint64_t time);

void mapping_table_remove(struct mapping_table *table, uint64_t start, uint64_t end);

/*
 * Starts a pruning if the table exceeds its threshold. With `code_only`, ranges that process `pid`
 * maps without execute permission are dropped too.
 */
void mapping_table_prune_if_due(struct mapping_table *table, pid_t pid, bool code_only);
