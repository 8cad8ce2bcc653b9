#include "profile/merge.h"

#include <string.h>

#include "base/error.h"

static bool same_columns(const struct profile_event *a, const struct profile_event *b)
{
	if (a->column_count != b->column_count)
		return false;
	for (uint32_t i = 0; i < a->column_count; i++) {
		if (strcmp(a->columns[i].name, b->columns[i].name) != 0 ||
		    strcmp(a->columns[i].unit, b->columns[i].unit) != 0)
			return false;
	}
	return true;
}

static bool check_events(const Profile *into, const Profile *from, GError **error)
{
	for (uint32_t i = 0; i < profile_event_count(from); i++) {
		const struct profile_event *event = profile_event(from, i);
		uint32_t match = profile_find_event(into, event->name);

		if (match != PROFILE_NONE && !same_columns(profile_event(into, match), event))
			return fail(error,
			            "the profiles hold different values for %s; report them one at "
			            "a time",
			            event->name);
	}
	return true;
}

static void merge_run(Profile *into, const Profile *from)
{
	struct profile_run run = *profile_run(into);
	const struct profile_run *other = profile_run(from);

	if (profile_event_count(into) == 0) {
		run = *other;
	} else if (run.start && other->start) {
		uint64_t end = MAX(run.start + run.duration, other->start + other->duration);

		run.start = MIN(run.start, other->start);
		run.duration = end - run.start;
	} else {
		run.start = MAX(run.start, other->start);
		run.duration += other->duration;
	}
	profile_set_run(into, &run);
}

/*
 * Each copy_*() below copies one table, and returns the new id of each old id.
 */

static uint32_t *copy_events(Profile *into, const Profile *from)
{
	uint32_t *ids = g_new0(uint32_t, profile_event_count(from));

	for (uint32_t i = 0; i < profile_event_count(from); i++) {
		const struct profile_event *event = profile_event(from, i);

		ids[i] = profile_find_event(into, event->name);
		if (ids[i] == PROFILE_NONE) {
			ids[i] = profile_add_event(into, event);
			continue;
		}
		profile_add_accounting(into, ids[i], &event->accounting);
		for (uint32_t c = 0; c < event->column_count; c++) {
			if (event->columns[c].scale < profile_event(into, ids[i])->columns[c].scale)
				profile_rescale(into, ids[i], c, event->columns[c].scale);
		}
	}
	return ids;
}

static uint32_t *copy_mappings(Profile *into, const Profile *from)
{
	uint32_t *ids = g_new0(uint32_t, profile_mapping_count(from));

	for (uint32_t i = 0; i < profile_mapping_count(from); i++) {
		const struct profile_mapping *mapping = profile_mapping(from, i);

		ids[i] = profile_add_mapping(into, profile_string(from, mapping->path),
		                             profile_string(from, mapping->build_id));
	}
	return ids;
}

static uint32_t *copy_functions(Profile *into, const Profile *from)
{
	uint32_t *ids = g_new0(uint32_t, profile_function_count(from));

	for (uint32_t i = 0; i < profile_function_count(from); i++) {
		const struct profile_function *function = profile_function(from, i);

		ids[i] = profile_add_function(into, profile_string(from, function->name),
		                              profile_string(from, function->file), function->kind);
	}
	return ids;
}

static uint32_t *copy_locations(Profile *into, const Profile *from)
{
	g_autofree uint32_t *mappings = copy_mappings(into, from);
	g_autofree uint32_t *functions = copy_functions(into, from);
	g_autoptr(GArray) copy = g_array_new(false, false, sizeof(struct profile_line));
	uint32_t *ids = g_new0(uint32_t, profile_location_count(from));

	for (uint32_t i = 0; i < profile_location_count(from); i++) {
		const struct profile_location *location = profile_location(from, i);
		uint32_t mapping = location->mapping;
		struct profile_line *lines =
			(void *)g_array_set_size(copy, location->line_count)->data;

		for (uint32_t l = 0; l < location->line_count; l++) {
			lines[l].function = functions[location->lines[l].function];
			lines[l].line = location->lines[l].line;
		}
		ids[i] = profile_add_location(into,
		                              mapping == PROFILE_NONE ? mapping : mappings[mapping],
		                              location->offset, lines, location->line_count);
	}
	return ids;
}

static uint32_t *copy_stacks(Profile *into, const Profile *from)
{
	g_autofree uint32_t *locations = copy_locations(into, from);
	g_autoptr(GArray) copy = g_array_new(false, false, sizeof(uint32_t));
	uint32_t *ids = g_new0(uint32_t, profile_stack_count(from));

	for (uint32_t i = 0; i < profile_stack_count(from); i++) {
		size_t depth;
		const uint32_t *stack = profile_stack(from, i, &depth);
		uint32_t *frames = (void *)g_array_set_size(copy, depth)->data;

		for (size_t f = 0; f < depth; f++)
			frames[f] = locations[stack[f]];
		ids[i] = profile_add_stack(into, frames, depth);
	}
	return ids;
}

static uint32_t *copy_label_sets(Profile *into, const Profile *from,
                                 const struct profile_label *extra, size_t extra_count)
{
	g_autoptr(GArray) copy = g_array_new(false, false, sizeof(struct profile_label));
	uint32_t *ids = g_new0(uint32_t, profile_labels_count(from));

	for (uint32_t i = 0; i < profile_labels_count(from); i++) {
		size_t count;
		const struct profile_label *labels = profile_labels(from, i, &count);

		g_array_append_vals(g_array_set_size(copy, 0), extra, extra_count);
		for (size_t l = 0; l < count; l++) {
			struct profile_label label = labels[l];

			label.key = profile_add_string(into, profile_string(from, label.key));
			if (label.text != PROFILE_NONE)
				label.text =
					profile_add_string(into, profile_string(from, label.text));
			g_array_append_val(copy, label);
		}
		ids[i] = profile_add_labels(into, (void *)copy->data, copy->len);
	}
	return ids;
}

static bool merge(Profile *into, const Profile *from, const struct profile_label *extra,
                  size_t extra_count, GError **error)
{
	if (!check_events(into, from, error))
		return false;
	merge_run(into, from);

	g_autofree uint32_t *events = copy_events(into, from);
	g_autofree uint32_t *stacks = copy_stacks(into, from);
	g_autofree uint32_t *label_sets = copy_label_sets(into, from, extra, extra_count);

	for (uint32_t i = 0; i < profile_row_count(from); i++) {
		const struct profile_row *row = profile_row(from, i);
		const struct profile_row copy = { events[row->event], stacks[row->stack],
			                          label_sets[row->labels] };
		const struct profile_event *source = profile_event(from, row->event);
		const struct profile_event *target = profile_event(into, copy.event);
		int64_t values[PROFILE_MAX_COLUMNS];

		for (uint32_t c = 0; c < source->column_count; c++) {
			double factor = source->columns[c].scale / target->columns[c].scale;
			int64_t value = profile_row_values(from, i)[c];

			values[c] = factor == 1 ? value : value_multiply(value, factor);
		}
		profile_add_row(into, copy, values);
	}
	return true;
}

bool profile_merge(Profile *into, const Profile *from, GError **error)
{
	return merge(into, from, nullptr, 0, error);
}

bool profile_merge_interval(Profile *into, const Profile *from, uint32_t interval, GError **error)
{
	struct profile_label labels[3];

	labels[0] = profile_number_label(into, LABEL_INTERVAL, interval);
	labels[1] =
		profile_number_label(into, LABEL_INTERVAL_START, (int64_t)profile_run(from)->start);
	labels[2] = profile_number_label(into, LABEL_INTERVAL_DURATION,
	                                 (int64_t)profile_run(from)->duration);
	return merge(into, from, labels, G_N_ELEMENTS(labels), error);
}
