/*
 * Adds up the counts of equal stacks. It keeps its own copy of each stack, so its memory follows
 * the distinct stacks and not the batches that they came from.
 */
#pragma once

#include "session/stack.h"

typedef struct CountTable CountTable;

CountTable *count_table_new(void);
void count_table_free(CountTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CountTable, count_table_free)

/* Returns false, adding nothing, if the stack is new and the table has `max_bytes` or more. */
bool count_table_add(CountTable *table, const struct stack_count *count, size_t max_bytes);

/* As from stack_counts_new(). A reference to the array keeps its stacks past the table's end. */
GArray *count_table_get_counts(const CountTable *table);

/* An estimate of the memory that the table keeps allocated. */
size_t count_table_get_bytes(const CountTable *table);
