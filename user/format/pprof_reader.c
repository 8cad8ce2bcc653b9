/*
 * A pprof file is a list of records in any order. They are unpacked one at a time, a kind each
 * pass, so that memory follows the distinct stacks and not the size of the file.
 */
#include <inttypes.h>
#include <pprof.pb-c.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "format/parsers.h"
#include "format/pprof_notes.h"
#include "format/read_budget.h"
#include "format/view.h"
#include "profile/interner.h"

/* Field numbers in pprof.proto's Profile. */
enum field {
	FIELD_OTHERS = 0,
	FIELD_SAMPLE = 2,
	FIELD_MAPPING = 3,
	FIELD_LOCATION = 4,
	FIELD_FUNCTION = 5,
	FIELD_STRING = 6,
};

enum {
	MAX_HEADER_BYTES = 4 * 1024 * 1024,
	/* What a byte of JSON can take once it is parsed. */
	NOTES_COST_PER_BYTE = 64,
	/* A new string is copied several times, and sanitized. */
	NEW_STRING_COST_PER_BYTE = 32,
};

struct record {
	uint64_t field;
	const uint8_t *start; /* of its tag */
	const uint8_t *body;
	size_t body_size;
};

/* A mapping, function or location of the file. */
struct known {
	uint64_t id;
	uint32_t ours;
	uint64_t bias; /* of a mapping: an address plus this is an offset */
};

struct parser {
	Input *input;
	GError *budget_error; /* set once the limit of read_budget.h is exceeded */
	double record_memory; /* allocated for the record that is being unpacked */
	const uint8_t *data;
	size_t size;
	Profile *profile;
	GArray *strings;
	GByteArray *header;
	GHashTable *mappings;
	GHashTable *functions;
	GHashTable *locations;
	bool is_ours;
	size_t type_count;
	GArray *lines;
	GArray *stack;
	GArray *labels;
};

/* Each yields false if the record is damaged or exceeds the budget. */
typedef bool record_reader(struct parser *parser, const struct record *record);

typedef ProtobufCMessage Message;

static void message_free(Message *message)
{
	protobuf_c_message_free_unpacked(message, nullptr);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Message, message_free)

static bool add_cost(struct parser *parser, double cost)
{
	return !parser->budget_error && input_add_cost(parser->input, cost, &parser->budget_error);
}

/* A submessage of two bytes unpacks to about a hundred. */
static void *allocate_within_budget(void *data, size_t size)
{
	struct parser *parser = data;

	parser->record_memory += (double)size;
	if (parser->budget_error ||
	    !input_check_cost(parser->input, parser->record_memory, &parser->budget_error))
		return nullptr;
	return malloc(size);
}

static void free_allocation(void *parser, void *allocation)
{
	free(allocation);
}

static Message *unpack(struct parser *parser, const ProtobufCMessageDescriptor *type,
                       const struct record *record)
{
	ProtobufCAllocator allocator = { allocate_within_budget, free_allocation, parser };

	parser->record_memory = 0;
	return protobuf_c_message_unpack(type, &allocator, record->body_size, record->body);
}

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
	*value = 0;
	for (unsigned int shift = 0; *at < end && shift < 64; shift += 7) {
		uint8_t byte = *(*at)++;

		*value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

static bool next_record(const uint8_t **at, const uint8_t *end, struct record *record)
{
	uint64_t tag, number;

	record->start = *at;
	if (!read_varint(at, end, &tag) || !read_varint(at, end, &number))
		return false;
	record->field = tag >> 3;
	record->body = *at;
	record->body_size = 0;
	if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT)
		return record->field > FIELD_STRING;
	if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || number > (uint64_t)(end - *at))
		return false;
	record->body_size = number;
	*at += number;
	return record->field != 0;
}

static bool read_records(struct parser *parser, enum field field, record_reader *read,
                         GError **error)
{
	const uint8_t *end = parser->data + parser->size;
	struct record record;

	for (const uint8_t *at = parser->data; at < end;) {
		bool sound = next_record(&at, end, &record);

		if (sound && (record.field < FIELD_SAMPLE || record.field > FIELD_STRING))
			record.field = FIELD_OTHERS;
		if (!sound || (record.field == field && !read(parser, &record)))
			return fail(error,
			            "it is no pprof profile, or is damaged at byte %td; give "
			            "pprof, folded "
			            "stacks or perf script output",
			            record.start - parser->data);
	}
	return true;
}

static bool read_string(struct parser *parser, const struct record *record)
{
	g_autofree char *text = g_strndup((const char *)record->body, record->body_size);
	uint32_t id = profile_add_string(parser->profile, text);

	g_array_append_val(parser->strings, id);
	return parser->strings->len > 1 || id == 0;
}

/* Null if there is no such string. */
static const char *string_at(const struct parser *parser, int64_t index)
{
	if ((uint64_t)index >= parser->strings->len)
		return nullptr;
	return profile_string(parser->profile, g_array_index(parser->strings, uint32_t, index));
}

/* Charges for a use of a string that copies or hashes it. Also fails if there is no such string. */
static bool add_string_cost(struct parser *parser, int64_t index)
{
	return string_at(parser, index) &&
	       add_cost(parser,
	                (double)profile_string_length(
				parser->profile, g_array_index(parser->strings, uint32_t, index)));
}

static bool keep_for_header(struct parser *parser, const struct record *record)
{
	g_byte_array_append(parser->header, record->start,
	                    record->body + record->body_size - record->start);
	return parser->header->len <= MAX_HEADER_BYTES;
}

static bool remember(GHashTable *table, struct known known)
{
	return known.id != 0 && g_hash_table_insert(table, GSIZE_TO_POINTER(known.id),
	                                            g_memdup2(&known, sizeof(known)));
}

static const struct known *recall(GHashTable *table, uint64_t id)
{
	return g_hash_table_lookup(table, GSIZE_TO_POINTER(id));
}

static bool read_mapping(struct parser *parser, const struct record *record)
{
	g_autoptr(Message) message = unpack(parser, &pprof__mapping__descriptor, record);
	const Pprof__Mapping *mapping = (const void *)message;

	if (!mapping || !add_string_cost(parser, mapping->path) ||
	    !add_string_cost(parser, mapping->build_id))
		return false;
	return remember(parser->mappings,
	                (struct known){ mapping->id,
	                                profile_add_mapping(parser->profile,
	                                                    string_at(parser, mapping->path),
	                                                    string_at(parser, mapping->build_id)),
	                                mapping->offset - mapping->start });
}

static enum frame_kind saved_kind(const char *name, const char *system_name)
{
	for (enum frame_kind kind = FRAME_KERNEL; kind <= FRAME_INLINED; kind++) {
		if (strncmp(system_name, name, strlen(name)) == 0 &&
		    strcmp(system_name + strlen(name), frame_kind_suffix(kind)) == 0)
			return kind;
	}
	return name_is_marker(name) ? FRAME_MARKER : FRAME_USER;
}

static bool read_function(struct parser *parser, const struct record *record)
{
	g_autoptr(Message) message = unpack(parser, &pprof__function__descriptor, record);
	const Pprof__Function *function = (const void *)message;

	if (!function)
		return false;

	const char *name = string_at(parser, function->name ?: function->system_name);
	const char *system_name = string_at(parser, function->system_name);
	const char *file = string_at(parser, function->file);

	return add_string_cost(parser, function->name ?: function->system_name) && system_name &&
	       add_string_cost(parser, function->file) &&
	       remember(parser->functions,
	                (struct known){ function->id,
	                                profile_add_function(parser->profile, name, file,
	                                                     saved_kind(name, system_name)) });
}

static const char *mapping_path(const struct parser *parser, const struct known *mapping)
{
	return mapping ? profile_string(parser->profile,
	                                profile_mapping(parser->profile, mapping->ours)->path)
	               : "";
}

/* Other programs save no kinds, but a frame's place tells some. */
static uint32_t with_kind(const struct parser *parser, uint32_t id, bool is_inlined,
                          const struct known *mapping)
{
	if (parser->is_ours || (!is_inlined && strncmp(mapping_path(parser, mapping), "[kernel",
	                                               strlen("[kernel")) != 0))
		return id;
	return profile_add_function_with_kind(parser->profile, id,
	                                      is_inlined ? FRAME_INLINED : FRAME_KERNEL);
}

static uint32_t unnamed_function(const struct parser *parser, const struct known *mapping,
                                 uint64_t offset)
{
	if (!*mapping_path(parser, mapping))
		return profile_add_function(parser->profile, MARKER_UNKNOWN, nullptr, FRAME_MARKER);

	g_autofree char *base = g_path_get_basename(mapping_path(parser, mapping));
	g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, base, offset);

	return with_kind(parser, profile_add_function(parser->profile, name, nullptr, FRAME_USER),
	                 false, mapping);
}

static bool read_location(struct parser *parser, const struct record *record)
{
	g_autoptr(Message) message = unpack(parser, &pprof__location__descriptor, record);
	const Pprof__Location *location = (const void *)message;

	if (!location)
		return false;

	const struct known *mapping = recall(parser->mappings, location->mapping);
	uint64_t offset = location->address + (mapping ? mapping->bias : 0);
	size_t count = MAX(location->n_lines, 1);
	struct profile_line *lines = (void *)g_array_set_size(parser->lines, count)->data;

	if (location->n_lines == 0) {
		if (!add_cost(parser, (double)strlen(mapping_path(parser, mapping)) *
		                              NEW_STRING_COST_PER_BYTE))
			return false;
		lines[0] = (struct profile_line){ unnamed_function(parser, mapping, offset) };
	}
	for (size_t i = 0; i < location->n_lines; i++) {
		const Pprof__Line *line = location->lines[i];
		const struct known *function = recall(parser->functions, line->function);

		if (!function)
			return false;
		lines[i].function = with_kind(parser, function->ours, i + 1 < count, mapping);
		lines[i].line = CLAMP(line->line, 0, UINT32_MAX);
	}
	return remember(parser->locations,
	                (struct known){ location->id,
	                                profile_add_location(parser->profile,
	                                                     mapping ? mapping->ours : PROFILE_NONE,
	                                                     offset, lines, count) });
}

static bool read_stack(struct parser *parser, const Pprof__Sample *sample, uint32_t *stack)
{
	uint32_t *frames = (void *)g_array_set_size(parser->stack, sample->n_locations)->data;

	for (size_t i = 0; i < sample->n_locations; i++) {
		const struct known *location = recall(parser->locations, sample->locations[i]);

		if (!location)
			return false;
		frames[i] = location->ours;
	}
	*stack = profile_add_stack(parser->profile, frames, sample->n_locations);
	return true;
}

static bool read_labels(struct parser *parser, const Pprof__Sample *sample, uint32_t *set)
{
	struct profile_label *labels =
		(void *)g_array_set_size(parser->labels, sample->n_labels)->data;
	const uint32_t *strings = (const void *)parser->strings->data;

	for (size_t i = 0; i < sample->n_labels; i++) {
		const Pprof__Label *label = sample->labels[i];

		if (!string_at(parser, label->key) || !string_at(parser, label->text))
			return false;
		labels[i] =
			(struct profile_label){ strings[label->key],
			                        label->text ? strings[label->text] : PROFILE_NONE,
			                        label->text ? 0 : label->number };
	}
	*set = profile_add_labels(parser->profile, labels, sample->n_labels);
	return true;
}

static bool read_sample(struct parser *parser, const struct record *record)
{
	static const int64_t zeros[PROFILE_MAX_COLUMNS];
	g_autoptr(Message) message = unpack(parser, &pprof__sample__descriptor, record);
	const Pprof__Sample *sample = (const void *)message;
	struct profile_row row;

	if (!sample || sample->n_values != parser->type_count ||
	    !add_cost(parser, (double)(sample->n_locations * sizeof(uint32_t) +
	                               sample->n_labels * READ_COST_LABEL)) ||
	    !read_stack(parser, sample, &row.stack) || !read_labels(parser, sample, &row.labels))
		return false;

	const int64_t *values = sample->values;

	for (row.event = 0; row.event < profile_event_count(parser->profile); row.event++) {
		uint32_t columns = profile_event(parser->profile, row.event)->column_count;

		if (memcmp(values, zeros, columns * sizeof(*values)) != 0) {
			if (!add_cost(parser, READ_COST_ROW))
				return false;
			profile_add_row(parser->profile, row, values);
		}
		values += columns;
	}
	return true;
}

static struct profile_column foreign_column(const char *name, const char *unit)
{
	static const char *const times[] = { UNIT_NANOSECONDS, "microseconds", "milliseconds",
		                             "seconds" };
	double scale = 1;

	for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
		if (strcmp(unit, times[i]) == 0)
			return (struct profile_column){ name, UNIT_NANOSECONDS, scale };
		scale *= 1000;
	}
	return (struct profile_column){ name, unit, 1 };
}

/* Another program's sample types become the columns of one event, named after its default. */
static bool add_foreign_event(struct parser *parser, const Pprof__Profile *header, GError **error)
{
	struct profile_event event = { .period = MAX(header->period, 0),
		                       .column_count = header->n_sample_types,
		                       .shown_column = header->n_sample_types - 1 };

	if (header->n_sample_types == 0 || header->n_sample_types > PROFILE_MAX_COLUMNS)
		return fail(error, "it has %zu sample types, and hybtrace reads from 1 to %d",
		            header->n_sample_types, PROFILE_MAX_COLUMNS);
	for (uint32_t i = 0; i < event.column_count; i++) {
		const Pprof__ValueType *type = header->sample_types[i];

		if (!string_at(parser, type->name) || !string_at(parser, type->unit))
			return fail(error, "its sample type %u is damaged; record it again", i + 1);
		event.columns[i] = foreign_column(string_at(parser, type->name),
		                                  string_at(parser, type->unit));
		if (header->default_sample_type && type->name == header->default_sample_type)
			event.shown_column = i;
	}
	event.name = event.columns[event.shown_column].name;
	/* A CPU profile is a clock event, and those show samples. */
	if (strcmp(event.name, "cpu") == 0 && strcmp(event.columns[0].name, COLUMN_SAMPLES) == 0)
		event.shown_column = 0;
	profile_add_event(parser->profile, &event);
	return true;
}

static bool read_header(struct parser *parser, GError **error)
{
	const struct record record = { .body = parser->header->data,
		                       .body_size = parser->header->len };
	g_autoptr(Message) message = unpack(parser, &pprof__profile__descriptor, &record);
	const Pprof__Profile *header = (const void *)message;
	size_t columns = 0;

	if (!header)
		return fail(error, "its header is damaged; record it again");
	parser->type_count = header->n_sample_types;
	profile_set_run(parser->profile,
	                &(struct profile_run){ .start = MAX(header->start, 0),
	                                       .duration = MAX(header->duration, 0) });
	for (size_t i = 0; i < header->n_comments; i++) {
		const char *comment = string_at(parser, header->comments[i]);

		if (!comment || !pprof_notes_match(comment))
			continue;
		parser->is_ours = true;
		if (!add_cost(parser, (double)strlen(comment) * NOTES_COST_PER_BYTE) ||
		    !pprof_notes_apply(comment, parser->profile, error))
			return false;
	}
	if (!parser->is_ours)
		return add_foreign_event(parser, header, error);
	for (uint32_t i = 0; i < profile_event_count(parser->profile); i++)
		columns += profile_event(parser->profile, i)->column_count;
	if (columns != parser->type_count)
		return fail(error,
		            "another program has changed its sample types; use the original file");
	return true;
}

static guint hash_id(const void *id)
{
	return interner_hash_number(GPOINTER_TO_SIZE(id));
}

static GHashTable *known_table_new(void)
{
	return g_hash_table_new_full(hash_id, nullptr, nullptr, g_free);
}

bool pprof_parse(Input *input, Profile *profile, GError **error)
{
	g_autoptr(GArray) strings = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GByteArray) header = g_byte_array_new();
	g_autoptr(GHashTable) mappings = known_table_new();
	g_autoptr(GHashTable) functions = known_table_new();
	g_autoptr(GHashTable) locations = known_table_new();
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));
	g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct profile_label));
	struct parser parser = { .input = input,
		                 .profile = profile,
		                 .strings = strings,
		                 .header = header,
		                 .mappings = mappings,
		                 .functions = functions,
		                 .locations = locations,
		                 .lines = lines,
		                 .stack = stack,
		                 .labels = labels };

	parser.data = (const uint8_t *)input_read_all(input, &parser.size, error);
	if (!parser.data)
		return false;
	if (read_records(&parser, FIELD_STRING, read_string, error) &&
	    read_records(&parser, FIELD_OTHERS, keep_for_header, error) &&
	    read_header(&parser, error) &&
	    read_records(&parser, FIELD_MAPPING, read_mapping, error) &&
	    read_records(&parser, FIELD_FUNCTION, read_function, error) &&
	    read_records(&parser, FIELD_LOCATION, read_location, error) &&
	    read_records(&parser, FIELD_SAMPLE, read_sample, error))
		return true;
	if (parser.budget_error) {
		g_clear_error(error);
		g_propagate_error(error, parser.budget_error);
	} else {
		g_prefix_error(error, "cannot read %s: ", input_name(input));
	}
	return false;
}
