#include "format/flame.h"

/* A box, and the run of paths that go through it. */
struct group {
	struct flame_box box;
	size_t first;
	size_t count;
};

/* The paths are grouped one level at a time, so those that get too thin to see cost no more. */
struct layout {
	const View *view;
	struct path *paths;
	struct path *spare;
	GArray *children;
	uint32_t *child_of_frame; /* plus one; all 0 between levels */
};

static void add_path(struct group *group, const struct path *path)
{
	group->box.value = value_add(group->box.value, path->value);
	group->box.part = value_add(group->box.part, path->part);
	group->count++;
}

static struct group *child_for(struct layout *layout, uint32_t frame, uint32_t depth)
{
	if (!layout->child_of_frame[frame]) {
		const struct group child = { .box = { .frame = frame, .depth = depth } };

		layout->child_of_frame[frame] = g_array_append_val(layout->children, child)->len;
	}
	return &g_array_index(layout->children, struct group, layout->child_of_frame[frame] - 1);
}

static int compare_groups(const void *left, const void *right, void *view)
{
	const struct group *a = left;
	const struct group *b = right;

	return view_compare_frames(view, a->box.frame, b->box.frame);
}

/* Fills layout->children, and moves the paths of each child together. */
static void split(struct layout *layout, const struct group *parent)
{
	uint32_t level = parent->box.depth;
	struct path *paths = layout->paths + parent->first;
	int64_t start = parent->box.start;
	size_t count = 0, first = parent->first;

	g_array_set_size(layout->children, 0);
	for (size_t i = 0; i < parent->count; i++) {
		if (paths[i].depth <= level)
			continue;
		layout->spare[count++] = paths[i];
		add_path(child_for(layout, paths[i].frames[level], level + 1), &paths[i]);
	}
	g_array_sort_with_data(layout->children, compare_groups, (void *)layout->view);

	struct group *children = (void *)layout->children->data;

	for (guint i = 0; i < layout->children->len; i++) {
		layout->child_of_frame[children[i].box.frame] = i + 1;
		children[i].box.start = start;
		children[i].first = first;
		start = value_add(start, children[i].box.value);
		first += children[i].count;
		children[i].count = 0;
	}
	for (size_t i = 0; i < count; i++) {
		struct group *child = child_for(layout, layout->spare[i].frames[level], level + 1);

		layout->paths[child->first + child->count++] = layout->spare[i];
	}
	for (guint i = 0; i < layout->children->len; i++)
		layout->child_of_frame[children[i].box.frame] = 0;
}

GArray *flame_lay_out(const View *view, struct series series, double min_share)
{
	g_autoptr(Paths) paths = paths_collect(view, series);
	g_autofree struct path *spare = g_new(struct path, paths->count + 1);
	g_autofree uint32_t *child_of_frame = g_new0(uint32_t, view_frame_count(view) + 1);
	g_autoptr(GArray) children = g_array_new(false, false, sizeof(struct group));
	g_autoptr(GArray) waiting = g_array_new(false, false, sizeof(struct group));
	struct layout layout = { view, paths->items, spare, children, child_of_frame };
	struct group root = { .box.frame = PROFILE_NONE };
	GArray *boxes = g_array_new(false, false, sizeof(struct flame_box));

	paths_keep_positive(paths);
	for (size_t i = 0; i < paths->count; i++)
		add_path(&root, &paths->items[i]);
	g_array_append_val(waiting, root);
	while (waiting->len > 0) {
		const struct group group = g_array_index(waiting, struct group, waiting->len - 1);

		g_array_set_size(waiting, waiting->len - 1);
		g_array_append_val(boxes, group.box);
		split(&layout, &group);
		for (guint i = children->len; i-- > 0;) {
			const struct group *child = &g_array_index(children, struct group, i);

			if ((double)child->box.value >= min_share * (double)root.box.value)
				g_array_append_vals(waiting, child, 1);
		}
	}
	return boxes;
}
