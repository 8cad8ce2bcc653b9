/* The layout of a flame graph. */
#pragma once

#include "format/paths.h"

struct flame_box {
	uint32_t frame; /* PROFILE_NONE for the root */
	uint32_t depth;
	int64_t start;
	int64_t value;
	int64_t part;
};

/*
 * The struct flame_boxes that hold at least `min_share` of the whole, the root first. Siblings lie
 * in order of name. Paths whose value is not positive have no width, and are left out.
 */
GArray *flame_lay_out(const View *view, struct series series, double min_share);
