#include "profile/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "profile/interner.h"

struct Profile {
	struct profile_run run;
	GPtrArray *events;
	Interner *event_names; /* numbered as the events are */
	Interner *strings;
	Interner *mappings;
	Interner *functions;
	Interner *locations;
	Interner *stacks;
	Interner *label_sets;
	Interner *rows;
	GArray *first_value; /* by row: an index into `values` */
	GArray *values;
	GString *scratch;
};

Profile *profile_new(void)
{
	Profile *profile = g_atomic_rc_box_new0(Profile);

	profile->events = g_ptr_array_new_with_free_func(g_free);
	profile->event_names = interner_new();
	profile->strings = interner_new();
	profile->mappings = interner_new();
	profile->functions = interner_new();
	profile->locations = interner_new();
	profile->stacks = interner_new();
	profile->label_sets = interner_new();
	profile->rows = interner_new();
	profile->first_value = g_array_new(false, false, sizeof(uint32_t));
	profile->values = g_array_new(false, false, sizeof(int64_t));
	profile->scratch = g_string_new(nullptr);
	interner_add(profile->strings, "", 0);
	return profile;
}

Profile *profile_ref(Profile *profile)
{
	return g_atomic_rc_box_acquire(profile);
}

static void profile_clear(gpointer data)
{
	Profile *profile = data;

	g_ptr_array_unref(profile->events);
	interner_free(profile->event_names);
	interner_free(profile->strings);
	interner_free(profile->mappings);
	interner_free(profile->functions);
	interner_free(profile->locations);
	interner_free(profile->stacks);
	interner_free(profile->label_sets);
	interner_free(profile->rows);
	g_array_unref(profile->first_value);
	g_array_unref(profile->values);
	g_string_free(profile->scratch, true);
}

void profile_unref(Profile *profile)
{
	if (profile)
		g_atomic_rc_box_release_full(profile, profile_clear);
}

uint32_t profile_add_string(Profile *profile, const char *text)
{
	uint32_t id = text ? profile_find_string(profile, text) : 0;

	/* Text that is already held is inert, so most calls skip the cleaning. */
	if (id != PROFILE_NONE)
		return id;
	g_string_truncate(profile->scratch, 0);
	text_append_inert(profile->scratch, text, nullptr);
	return interner_add(profile->strings, profile->scratch->str, profile->scratch->len);
}

uint32_t profile_find_string(const Profile *profile, const char *text)
{
	uint32_t id;

	return interner_find(profile->strings, text, strlen(text), &id) ? id : PROFILE_NONE;
}

const char *profile_string(const Profile *profile, uint32_t string)
{
	return interner_data(profile->strings, string);
}

size_t profile_string_length(const Profile *profile, uint32_t string)
{
	return interner_size(profile->strings, string);
}

static const char *keep(Profile *profile, const char *text)
{
	return profile_string(profile, profile_add_string(profile, text));
}

void profile_set_run(Profile *profile, const struct profile_run *run)
{
	profile->run = *run;
	profile->run.by = run->by ? keep(profile, run->by) : nullptr;
	profile->run.value = run->value ? keep(profile, run->value) : nullptr;
}

const struct profile_run *profile_run(const Profile *profile)
{
	return &profile->run;
}

uint32_t profile_add_event(Profile *profile, const struct profile_event *event)
{
	struct profile_event *copy = g_memdup2(event, sizeof(*event));

	g_assert(event->column_count <= PROFILE_MAX_COLUMNS);
	g_assert(event->shown_column < event->column_count);
	copy->name = keep(profile, event->name);
	for (unsigned int n = 2; profile_find_event(profile, copy->name) != PROFILE_NONE; n++) {
		g_autofree char *numbered = g_strdup_printf("%s#%u", event->name, n);

		copy->name = keep(profile, numbered);
	}
	for (uint32_t i = 0; i < copy->column_count; i++) {
		struct profile_column *column = &copy->columns[i];

		column->name = keep(profile, column->name);
		column->unit =
			keep(profile, column->unit && *column->unit ? column->unit : UNIT_COUNT);
		if (column->scale == 0)
			column->scale = 1;
	}
	interner_add(profile->event_names, copy->name, strlen(copy->name));
	g_ptr_array_add(profile->events, copy);
	return profile->events->len - 1;
}

void profile_add_accounting(Profile *profile, uint32_t event, const struct profile_accounting *more)
{
	struct profile_event *entry = profile->events->pdata[event];

	entry->accounting.seen += more->seen;
	entry->accounting.filtered += more->filtered;
	entry->accounting.recorded += more->recorded;
	entry->accounting.lost += more->lost;
}

uint32_t profile_event_count(const Profile *profile)
{
	return profile->events->len;
}

const struct profile_event *profile_event(const Profile *profile, uint32_t event)
{
	return profile->events->pdata[event];
}

uint32_t profile_find_event(const Profile *profile, const char *name)
{
	uint32_t id;

	return interner_find(profile->event_names, name, strlen(name), &id) ? id : PROFILE_NONE;
}

uint32_t profile_add_mapping(Profile *profile, const char *path, const char *build_id)
{
	struct profile_mapping mapping;

	mapping.path = profile_add_string(profile, path);
	mapping.build_id = profile_add_string(profile, build_id);
	return interner_add(profile->mappings, &mapping, sizeof(mapping));
}

uint32_t profile_mapping_count(const Profile *profile)
{
	return interner_count(profile->mappings);
}

const struct profile_mapping *profile_mapping(const Profile *profile, uint32_t mapping)
{
	return interner_data(profile->mappings, mapping);
}

bool name_is_marker(const char *name)
{
	return strcmp(name, MARKER_TRUNCATED) == 0 || strcmp(name, MARKER_LOST) == 0 ||
	       strcmp(name, MARKER_UNKNOWN) == 0;
}

uint32_t profile_add_function(Profile *profile, const char *name, const char *file,
                              enum frame_kind kind)
{
	struct profile_function function = { .kind = kind };

	function.name = profile_add_string(profile, name && *name ? name : MARKER_UNKNOWN);
	function.file = profile_add_string(profile, file);
	return interner_add(profile->functions, &function, sizeof(function));
}

uint32_t profile_add_function_with_kind(Profile *profile, uint32_t function, enum frame_kind kind)
{
	struct profile_function copy = *profile_function(profile, function);

	copy.kind = kind;
	return interner_add(profile->functions, &copy, sizeof(copy));
}

uint32_t profile_function_count(const Profile *profile)
{
	return interner_count(profile->functions);
}

const struct profile_function *profile_function(const Profile *profile, uint32_t function)
{
	return interner_data(profile->functions, function);
}

uint32_t profile_add_location(Profile *profile, uint32_t mapping, uint64_t offset,
                              const struct profile_line *lines, size_t count)
{
	const struct profile_location head = { .offset = offset,
		                               .mapping = mapping,
		                               .line_count = count };
	GString *key = g_string_truncate(profile->scratch, 0);

	g_assert(count > 0);
	g_string_append_len(key, (const char *)&head, sizeof(head));
	g_string_append_len(key, (const char *)lines, (gssize)(count * sizeof(*lines)));
	return interner_add(profile->locations, key->str, key->len);
}

uint32_t profile_add_named_location(Profile *profile, const char *name, enum frame_kind kind)
{
	const struct profile_line line = { profile_add_function(profile, name, nullptr, kind) };

	return profile_add_location(profile, PROFILE_NONE, 0, &line, 1);
}

uint32_t profile_location_count(const Profile *profile)
{
	return interner_count(profile->locations);
}

const struct profile_location *profile_location(const Profile *profile, uint32_t location)
{
	return interner_data(profile->locations, location);
}

uint32_t profile_add_stack(Profile *profile, const uint32_t *locations, size_t depth)
{
	return interner_add(profile->stacks, locations, depth * sizeof(*locations));
}

uint32_t profile_stack_count(const Profile *profile)
{
	return interner_count(profile->stacks);
}

const uint32_t *profile_stack(const Profile *profile, uint32_t stack, size_t *depth)
{
	*depth = interner_size(profile->stacks, stack) / sizeof(uint32_t);
	return interner_data(profile->stacks, stack);
}

struct profile_label profile_text_label(Profile *profile, const char *key, const char *text)
{
	struct profile_label label = { .key = profile_add_string(profile, key) };

	label.text = profile_add_string(profile, text);
	return label;
}

struct profile_label profile_number_label(Profile *profile, const char *key, int64_t number)
{
	return (struct profile_label){ profile_add_string(profile, key), PROFILE_NONE, number };
}

static int compare_keys(const void *left, const void *right)
{
	const struct profile_label *a = left;
	const struct profile_label *b = right;

	return (a->key > b->key) - (a->key < b->key);
}

uint32_t profile_add_labels(Profile *profile, struct profile_label *labels, size_t count)
{
	if (count > 1)
		qsort(labels, count, sizeof(*labels), compare_keys);
	return interner_add(profile->label_sets, labels, count * sizeof(*labels));
}

uint32_t profile_labels_count(const Profile *profile)
{
	return interner_count(profile->label_sets);
}

const struct profile_label *profile_labels(const Profile *profile, uint32_t labels, size_t *count)
{
	*count = interner_size(profile->label_sets, labels) / sizeof(struct profile_label);
	return interner_data(profile->label_sets, labels);
}

const struct profile_label *profile_find_label(const Profile *profile, uint32_t labels,
                                               const char *key)
{
	size_t count;
	const struct profile_label *set = profile_labels(profile, labels, &count);

	for (size_t i = 0; i < count; i++) {
		if (strcmp(profile_string(profile, set[i].key), key) == 0)
			return &set[i];
	}
	return nullptr;
}

static int64_t *row_values(const Profile *profile, uint32_t row)
{
	return &g_array_index(profile->values, int64_t,
	                      g_array_index(profile->first_value, uint32_t, row));
}

void profile_add_row(Profile *profile, struct profile_row row, const int64_t *values)
{
	uint32_t columns = profile_event(profile, row.event)->column_count;
	uint32_t id = interner_add(profile->rows, &row, sizeof(row));

	if (id == profile->first_value->len) {
		g_array_append_val(profile->first_value, profile->values->len);
		g_array_append_vals(profile->values, values, columns);
		return;
	}

	int64_t *sums = row_values(profile, id);

	for (uint32_t i = 0; i < columns; i++)
		sums[i] = value_add(sums[i], values[i]);
}

uint32_t profile_row_count(const Profile *profile)
{
	return interner_count(profile->rows);
}

const struct profile_row *profile_row(const Profile *profile, uint32_t row)
{
	return interner_data(profile->rows, row);
}

const int64_t *profile_row_values(const Profile *profile, uint32_t row)
{
	return row_values(profile, row);
}

int64_t value_multiply(int64_t value, long double factor)
{
	long double product = roundl((long double)value * factor);

	if (product >= (long double)INT64_MAX)
		return INT64_MAX;
	return product > (long double)INT64_MIN ? (int64_t)product : INT64_MIN;
}

void profile_rescale(Profile *profile, uint32_t event, uint32_t column, double scale)
{
	struct profile_event *entry = profile->events->pdata[event];
	double factor = entry->columns[column].scale / scale;

	entry->columns[column].scale = scale;
	for (uint32_t row = 0; row < profile_row_count(profile); row++) {
		int64_t *values = row_values(profile, row);

		if (profile_row(profile, row)->event == event)
			values[column] = value_multiply(values[column], factor);
	}
}
