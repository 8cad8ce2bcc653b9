/* The distinct frames of some stacks, so that each is named once. Add, then name, then read. */
#pragma once

#include "session/stack.h"
#include "symbol/namer.h"

typedef struct FrameTable FrameTable;

FrameTable *frame_table_new(void);
void frame_table_free(FrameTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FrameTable, frame_table_free)

/* Stacks are numbered from 0, and must outlive the table. */
void frame_table_add(FrameTable *table, const struct stack_count *count);

void frame_table_name(FrameTable *table, Namer *namer, Profile *profile);

/*
 * Adds a stack to the profile and returns its id. A wait's starts in our own program, which is cut.
 */
uint32_t frame_table_stack(FrameTable *table, size_t number, bool is_wait);
