/* The distinct sequences of frames that a series has, and the sum for each. */
#pragma once

#include "format/view.h"
#include "profile/interner.h"

struct path {
	const uint32_t *frames; /* outermost first */
	uint32_t depth;
	int64_t value;
	int64_t part; /* as view_row_part() has it */
};

typedef struct {
	struct path *items; /* in no order; the caller may sort them */
	size_t count;
	Interner *storage;
} Paths;

/* Leaves out the rows whose value is 0. */
Paths *paths_collect(const View *view, struct series series);
void paths_free(Paths *paths);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Paths, paths_free)

/* Drops the paths that a picture cannot give a width. */
void paths_keep_positive(Paths *paths);

/* Brings together the paths that start alike. */
void paths_sort_by_frame(Paths *paths);
