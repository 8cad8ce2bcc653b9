#include "format/paths.h"

#include <stdlib.h>

Paths *paths_collect(const View *view, struct series series)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
	size_t row_count;
	const uint32_t *rows = view_rows(view, series.event, &row_count);
	Paths *paths = g_new0(Paths, 1);

	paths->items = g_new0(struct path, row_count + 1);
	paths->storage = interner_new();
	for (size_t i = 0; i < row_count; i++) {
		int64_t value = profile_row_values(view_profile(view), rows[i])[series.column];

		if (value == 0)
			continue;
		view_row_frames(view, rows[i], frames);

		uint32_t id =
			interner_add(paths->storage, frames->data, frames->len * sizeof(uint32_t));
		struct path *path = &paths->items[id];

		if (id == paths->count) {
			*path = (struct path){ interner_data(paths->storage, id), frames->len };
			paths->count++;
		}
		path->value = value_add(path->value, value);
		path->part = value_add(path->part, view_row_part(view, rows[i], series.column));
	}
	return paths;
}

void paths_free(Paths *paths)
{
	if (!paths)
		return;
	g_free(paths->items);
	interner_free(paths->storage);
	g_free(paths);
}

void paths_keep_positive(Paths *paths)
{
	size_t kept = 0;

	for (size_t i = 0; i < paths->count; i++) {
		if (paths->items[i].value > 0)
			paths->items[kept++] = paths->items[i];
	}
	paths->count = kept;
}

static int compare_frames(const void *left, const void *right)
{
	const struct path *a = left;
	const struct path *b = right;

	for (uint32_t i = 0; i < MIN(a->depth, b->depth); i++) {
		if (a->frames[i] != b->frames[i])
			return a->frames[i] < b->frames[i] ? -1 : 1;
	}
	return (a->depth > b->depth) - (a->depth < b->depth);
}

void paths_sort_by_frame(Paths *paths)
{
	qsort(paths->items, paths->count, sizeof(*paths->items), compare_frames);
}
