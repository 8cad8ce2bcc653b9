#include "format/comparison.h"

#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "format/paths.h"
#include "format/reader.h"

double comparison_percent(int64_t share)
{
	return (double)(100 * (long double)share / COMPARISON_WHOLE);
}

static void add_side(Profile *comparison, uint32_t event, const View *view, struct series series,
                     enum comparison_column side)
{
	g_autoptr(Paths) paths = paths_collect(view, series);
	g_autofree uint32_t *locations = g_new0(uint32_t, view_frame_count(view) + 1);
	g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint32_t));
	long double to_share = COMPARISON_WHOLE / (long double)view_total(view, series);
	struct profile_row row = { .event = event,
		                   .labels = profile_add_labels(comparison, nullptr, 0) };

	/* Only names count: addresses and lines change from one build to the next. */
	for (uint32_t i = 0; i < view_frame_count(view); i++)
		locations[i] = profile_add_named_location(comparison, view_frame(view, i)->name,
		                                          view_frame(view, i)->kind);
	for (const struct path *path = paths->items; path < paths->items + paths->count; path++) {
		uint32_t *frames = (void *)g_array_set_size(stack, path->depth)->data;
		int64_t values[COMPARISON_COLUMNS] = {};

		for (uint32_t i = 0; i < path->depth; i++)
			frames[path->depth - 1 - i] = locations[path->frames[i]];
		values[side] = path->value;
		values[COMPARISON_BOTH_SHARES] = value_multiply(path->value, to_share);
		if (side == COMPARISON_AFTER)
			values[COMPARISON_AFTER_SHARE] = values[COMPARISON_BOTH_SHARES];
		row.stack = profile_add_stack(comparison, frames, path->depth);
		profile_add_row(comparison, row, values);
	}
}

static const struct profile_event *event_of(const View *view, struct series series)
{
	return profile_event(view_profile(view), series.event);
}

static void compare_series(Profile *comparison, const View *before, struct series old,
                           const View *after, struct series new)
{
	if (view_total(before, old) <= 0 || view_total(after, new) <= 0)
		return;

	const struct profile_event event = {
		.name = event_of(after, new)->name,
		.shown_column = COMPARISON_BOTH_SHARES,
		.column_count = COMPARISON_COLUMNS,
		.columns = { *view_column(before, old),
		             *view_column(after, new),
		             { "after" },
		             { "both" } },
	};
	uint32_t id = profile_add_event(comparison, &event);

	profile_add_accounting(comparison, id, &event_of(before, old)->accounting);
	profile_add_accounting(comparison, id, &event_of(after, new)->accounting);
	add_side(comparison, id, before, old, COMPARISON_BEFORE);
	add_side(comparison, id, after, new, COMPARISON_AFTER);
}

static Profile *compare_views(const View *before, const View *after, GError **error)
{
	g_autoptr(Profile) comparison = profile_new();
	size_t old_count, new_count;
	const struct series *old = view_series(before, &old_count);
	const struct series *new = view_series(after, &new_count);

	profile_set_run(comparison, &(struct profile_run){ .is_comparison = true });
	for (size_t n = 0; n < new_count; n++) {
		for (size_t o = 0; o < old_count; o++) {
			const char *old_name = event_of(before, old[o])->name;
			const char *new_name = event_of(after, new[n])->name;
			bool same = strcmp(old_name, new_name) == 0;

			if (!same && (old_count > 1 || new_count > 1))
				continue;
			if (!same)
				log_warning("comparing different events: %s and %s", old_name,
				            new_name);
			compare_series(comparison, before, old[o], after, new[n]);
		}
	}
	if (profile_event_count(comparison) > 0)
		return g_steal_pointer(&comparison);
	(void)fail(
		error,
		"no event has samples in both profiles; see what each holds with hybtrace report");
	return nullptr;
}

static Profile *compare_alike(Profile *before, Profile *after, struct view_options options,
                              GError **error)
{
	/* Both need the same leading frames, or no stack would match. */
	options.by = options.by ?: (char *)(profile_run(after)->by ?: LABEL_COMM);
	options.no_inline |= profile_run(before)->no_inline || profile_run(after)->no_inline;

	g_autoptr(View) old = view_new(before, &options, PROFILE_NONE, error);
	g_autoptr(View) new = old ? view_new(after, &options, PROFILE_NONE, error) : nullptr;

	return new ? compare_views(old, new, error) : nullptr;
}

Profile *comparison_new(Profile *before, Profile *after, const struct view_options *options,
                        GError **error)
{
	if (profile_is_folded(before) == profile_is_folded(after))
		return compare_alike(before, after, *options, error);

	g_autoptr(Profile) old = profile_fold(before, options, error);
	g_autoptr(Profile) new = old ? profile_fold(after, options, error) : nullptr;
	struct view_options rest = *options;

	rest.value = nullptr;
	return new ? compare_alike(old, new, rest, error) : nullptr;
}
