/*
 * Two profiles as one, each scaled to the same total, for the writers that can show a difference.
 */
#pragma once

#include "format/view.h"

/* The columns of each event. Flame graphs are as wide as both shares, so nothing vanishes. */
enum comparison_column {
	COMPARISON_BEFORE,
	COMPARISON_AFTER,
	COMPARISON_AFTER_SHARE,
	COMPARISON_BOTH_SHARES,
	COMPARISON_COLUMNS,
};

/* What the shares of one side add up to. */
#define COMPARISON_WHOLE 1e15L

/*
 * Compares the events that both have. The options are applied here, so view the result without
 * any. Fails if no event has samples on both sides.
 */
Profile *comparison_new(Profile *before, Profile *after, const struct view_options *options,
                        GError **error);

/* A share as a percentage. */
double comparison_percent(int64_t share);
