#include "format/read_budget.h"

#include <string.h>

#define BASE_BUDGET ((double)READ_BUDGET_BASE_MB * 1024 * 1024)
/* Reports keep a table of all functions for each event. */
#define COST_PER_EVENT_AND_FUNCTION 8
/* Frames past this depth are seldom shared with another stack, so each is a box in an SVG. */
#define MAX_ORDINARY_DEPTH 65536
#define COST_PER_DEEP_FRAME 512

double read_budget_get_limit(uint64_t file_size)
{
	return BASE_BUDGET + (double)file_size * READ_BUDGET_PER_FILE_BYTE;
}

static double get_length(const Profile *profile, uint32_t string)
{
	return string == PROFILE_NONE ? 0 : (double)profile_string_length(profile, string);
}

/* Many records can share one long string, which each of them costs again. */
static double get_table_cost(const Profile *profile)
{
	double cost = (double)profile_event_count(profile) * profile_function_count(profile) *
	              COST_PER_EVENT_AND_FUNCTION;

	for (uint32_t i = 0; i < profile_function_count(profile); i++)
		cost += 2 * get_length(profile, profile_function(profile, i)->name) +
		        get_length(profile, profile_function(profile, i)->file);
	for (uint32_t i = 0; i < profile_mapping_count(profile); i++)
		cost += get_length(profile, profile_mapping(profile, i)->path) +
		        get_length(profile, profile_mapping(profile, i)->build_id);
	for (uint32_t i = 0; i < profile_location_count(profile); i++) {
		uint32_t mapping = profile_location(profile, i)->mapping;

		if (mapping != PROFILE_NONE)
			cost += get_length(profile, profile_mapping(profile, mapping)->path);
	}
	return cost;
}

/* Returns an array that is indexed by stack. */
static double *get_stack_costs(const Profile *profile)
{
	g_autofree double *location_costs = g_new0(double, profile_location_count(profile));
	double *costs = g_new0(double, profile_stack_count(profile));

	for (uint32_t i = 0; i < profile_location_count(profile); i++) {
		const struct profile_location *location = profile_location(profile, i);

		for (uint32_t line = 0; line < location->line_count; line++)
			location_costs[i] +=
				READ_COST_FRAME +
				get_length(profile,
			                   profile_function(profile, location->lines[line].function)
			                           ->name);
	}
	for (uint32_t i = 0; i < profile_stack_count(profile); i++) {
		size_t depth;
		const uint32_t *locations = profile_stack(profile, i, &depth);
		double frame_count = 0;

		for (size_t frame = 0; frame < depth; frame++) {
			costs[i] += location_costs[locations[frame]];
			frame_count += profile_location(profile, locations[frame])->line_count;
		}
		costs[i] += MAX(frame_count - MAX_ORDINARY_DEPTH, 0) * COST_PER_DEEP_FRAME;
	}
	return costs;
}

/* Returns an array that is indexed by label set. Each key of `by` searches the set once more. */
static double *get_label_set_costs(const Profile *profile, const char *by)
{
	double *costs = g_new0(double, profile_labels_count(profile));
	double key_count = 1;

	for (const char *comma = by; comma && (comma = strchr(comma, ',')); comma++)
		key_count++;
	for (uint32_t i = 0; i < profile_labels_count(profile); i++) {
		size_t count;
		const struct profile_label *labels = profile_labels(profile, i, &count);

		costs[i] = READ_COST_LABEL;
		for (const struct profile_label *label = labels; label < labels + count; label++)
			costs[i] += READ_COST_LABEL + get_length(profile, label->key) +
			            get_length(profile, label->text);
		costs[i] *= key_count;
	}
	return costs;
}

double read_budget_get_cost(const Profile *profile, const char *by)
{
	g_autofree double *stack_costs = get_stack_costs(profile);
	g_autofree double *label_set_costs = get_label_set_costs(profile, by);
	g_autofree double *event_costs = g_new(double, profile_event_count(profile));
	double cost = get_table_cost(profile), column_count = 0;

	for (uint32_t i = 0; i < profile_event_count(profile); i++) {
		event_costs[i] = (double)strlen(profile_event(profile, i)->name);
		column_count += profile_event(profile, i)->column_count;
	}
	for (uint32_t i = 0; i < profile_row_count(profile); i++) {
		const struct profile_row *row = profile_row(profile, i);

		/* In pprof output a sample has a value for every column of every event. */
		cost += READ_COST_ROW + column_count + event_costs[row->event] +
		        stack_costs[row->stack] + label_set_costs[row->labels];
	}
	return cost;
}

void read_budget_write_padding(double cost, uint64_t file_size, FILE *out)
{
	static const uint8_t header[10] = { 0x1f, 0x8b, 8 };
	/* Stored blocks of length 0. The final one is followed by the checksum and the size, both
	 * 0. */
	static const uint8_t empty_block[] = { 0, 0, 0, 0xff, 0xff };
	static const uint8_t trailer[5 + 8] = { 1, 0, 0, 0xff, 0xff };

	/* The reader also charges for the notes, which `cost` leaves out. */
	cost += BASE_BUDGET / 2;
	if (cost <= read_budget_get_limit(file_size))
		return;
	fwrite(header, sizeof(header), 1, out);
	for (; cost > read_budget_get_limit(file_size); file_size += sizeof(empty_block))
		fwrite(empty_block, sizeof(empty_block), 1, out);
	fwrite(trailer, sizeof(trailer), 1, out);
}
