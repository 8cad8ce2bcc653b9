#include "format/ranking.h"

#include <stdlib.h>
#include <string.h>

/* With a callee, only the frames just above it count. */
static struct cost *add_up(const View *view, struct series series, uint32_t callee)
{
	struct cost *costs = g_new0(struct cost, view_frame_count(view) + 1);
	g_autofree size_t *counted_in = g_new0(size_t, view_frame_count(view) + 1);
	g_autoptr(GArray) path = g_array_new(false, false, sizeof(uint32_t));
	size_t row_count;
	const uint32_t *rows = view_rows(view, series.event, &row_count);
	guint below = callee == PROFILE_NONE ? 0 : 1;

	for (uint32_t i = 0; i < view_frame_count(view); i++)
		costs[i].frame = i;
	for (size_t row = 0; row < row_count; row++) {
		int64_t value = profile_row_values(view_profile(view), rows[row])[series.column];

		view_row_frames(view, rows[row], path);

		const uint32_t *frames = (const void *)path->data;

		for (guint i = 0; i + below < path->len; i++) {
			struct cost *cost = &costs[frames[i]];

			if (below && frames[i + 1] != callee)
				continue;
			if (i + below + 1 == path->len)
				cost->self = value_add(cost->self, value);
			if (counted_in[cost->frame] != row + 1)
				cost->total = value_add(cost->total, value);
			counted_in[cost->frame] = row + 1;
		}
	}
	return costs;
}

struct cost *costs_by_frame(const View *view, struct series series)
{
	return add_up(view, series, PROFILE_NONE);
}

struct cost *costs_of_callers(const View *view, struct series series, uint32_t callee)
{
	return add_up(view, series, callee);
}

struct order {
	const View *view;
	bool by_total;
};

static int compare_costs(const void *left, const void *right, void *data)
{
	const struct cost *a = left;
	const struct cost *b = right;
	const struct order *order = data;
	int by_self = (a->self < b->self) - (a->self > b->self);
	int by_total = (a->total < b->total) - (a->total > b->total);

	if (by_self || by_total)
		return order->by_total ? by_total ?: by_self : by_self ?: by_total;
	return view_compare_frames(order->view, a->frame, b->frame);
}

size_t costs_rank(const View *view, struct cost *costs, bool by_total)
{
	struct order order = { view, by_total };
	size_t count = 0;

	for (uint32_t i = 0; i < view_frame_count(view); i++) {
		/* A leading frame is listed only where there is no stack to take the cost. */
		if (view_frame(view, i)->kind == FRAME_LABEL ? costs[i].self
		                                             : costs[i].self || costs[i].total)
			costs[count++] = costs[i];
	}
	qsort_r(costs, count, sizeof(*costs), compare_costs, &order);
	return count;
}

const char *frame_module(const View *view, uint32_t frame)
{
	const Profile *profile = view_profile(view);
	uint32_t mapping = view_frame(view, frame)->mapping;

	if (mapping == PROFILE_NONE)
		return "";
	/* GNU's basename() only points into its argument. */
	return basename(profile_string(profile, profile_mapping(profile, mapping)->path));
}
