/* What each function of a series costs, by itself and with all that it calls. */
#pragma once

#include "format/view.h"

struct cost {
	uint32_t frame;
	int64_t self;
	int64_t total; /* a stack counts once, however often the function is in it */
};

/* One entry for each of the view's frames, in their order. The caller frees the result. */
struct cost *costs_by_frame(const View *view, struct series series);

/*
 * The callers of `callee`: `total` is what it cost under each, and `self` the part of that in which
 * it was the leaf. Indexed and freed likewise.
 */
struct cost *costs_of_callers(const View *view, struct series series, uint32_t callee);

/* Moves the functions that cost anything to the front, dearest first, and returns how many. */
size_t costs_rank(const View *view, struct cost *costs, bool by_total);

/* The name of the file that a frame's code is in, without its directory; "" if unknown. */
const char *frame_module(const View *view, uint32_t frame);
