#include "format/pprof_encoder.h"

#include <pprof.pb-c.h>
#include <string.h>
#include <zlib.h>

#include "format/view.h"
#include "profile/interner.h"

enum {
	BLOCK_BYTES = 64 * 1024,
	GZIP_WINDOW = MAX_WBITS + 16,
	MEMORY_LEVEL = 8,
};

/*
 * Protocol buffers that follow one another merge, so each record is packed as a Profile of its
 * own, as soon as it is first needed.
 */
struct PprofEncoder {
	const Profile *profile;
	size_t max_depth;
	FILE *out;
	z_stream gzip;
	GByteArray *pending;
	size_t size;
	Interner *strings;
	/* Whether each has been written. An id in the file is ours plus one. */
	bool *has_mapping;
	bool *has_function;
	bool *has_location; /* with one more, for MARKER_TRUNCATED */
	size_t type_count;
	GArray *labels;
	GArray *locations;
};

static void compress_pending(PprofEncoder *encoder, int flush)
{
	unsigned char block[BLOCK_BYTES];

	encoder->gzip.next_in = encoder->pending->data;
	encoder->gzip.avail_in = encoder->pending->len;
	do {
		encoder->gzip.next_out = block;
		encoder->gzip.avail_out = sizeof(block);
		deflate(&encoder->gzip, flush);
		fwrite(block, 1, sizeof(block) - encoder->gzip.avail_out, encoder->out);
	} while (encoder->gzip.avail_out == 0);
	g_byte_array_set_size(encoder->pending, 0);
}

static void emit(PprofEncoder *encoder, Pprof__Profile part)
{
	guint start = encoder->pending->len;

	part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
	g_byte_array_set_size(encoder->pending, start + pprof__profile__get_packed_size(&part));
	encoder->size += pprof__profile__pack(&part, encoder->pending->data + start);
	if (encoder->pending->len >= BLOCK_BYTES)
		compress_pending(encoder, Z_NO_FLUSH);
}

/* `key_size` bytes of the text identify it. */
static int64_t string_keyed(PprofEncoder *encoder, const char *text, size_t key_size)
{
	uint32_t next = interner_count(encoder->strings);
	uint32_t index = interner_add(encoder->strings, text, key_size);
	ProtobufCBinaryData bytes = { strlen(text), (uint8_t *)text };

	if (index == next)
		emit(encoder, (Pprof__Profile){ .n_strings = 1, .strings = &bytes });
	return index;
}

static int64_t string(PprofEncoder *encoder, const char *text)
{
	return string_keyed(encoder, text, strlen(text));
}

static uint64_t mapping_id(PprofEncoder *encoder, uint32_t id)
{
	if (id == PROFILE_NONE)
		return 0;
	if (encoder->has_mapping[id])
		return id + 1;

	const struct profile_mapping *source = profile_mapping(encoder->profile, id);
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	/* It covers everything from 0, so that an address is an offset in the file. */
	mapping.id = id + 1;
	mapping.limit = UINT64_MAX;
	mapping.path = string(encoder, profile_string(encoder->profile, source->path));
	mapping.build_id = string(encoder, profile_string(encoder->profile, source->build_id));
	/* Or pprof would name the addresses again, from whatever is at that path by then. */
	mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlined = true;
	emit(encoder,
	     (Pprof__Profile){ .n_mappings = 1, .mappings = (Pprof__Mapping *[]){ &mapping } });
	encoder->has_mapping[id] = true;
	return mapping.id;
}

static void emit_function(PprofEncoder *encoder, uint64_t id, const char *name, const char *file,
                          enum frame_kind kind)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.id = id;
	function.name = string(encoder, name);
	function.file = string(encoder, file);
	/* The system name carries the kind. Were it equal to the name, pprof would shorten both. */
	if (*frame_kind_suffix(kind)) {
		g_autofree char *suffixed = g_strconcat(name, frame_kind_suffix(kind), nullptr);

		function.system_name = string(encoder, suffixed);
	}
	emit(encoder,
	     (Pprof__Profile){ .n_functions = 1, .functions = (Pprof__Function *[]){ &function } });
}

static uint64_t function_id(PprofEncoder *encoder, uint32_t id)
{
	const struct profile_function *source = profile_function(encoder->profile, id);

	if (!encoder->has_function[id])
		emit_function(encoder, id + 1, profile_string(encoder->profile, source->name),
		              profile_string(encoder->profile, source->file), source->kind);
	encoder->has_function[id] = true;
	return id + 1;
}

static void emit_location(PprofEncoder *encoder, Pprof__Location *location, Pprof__Line *lines,
                          size_t count)
{
	g_autofree Pprof__Line **pointers = g_new(Pprof__Line *, count);

	for (size_t i = 0; i < count; i++)
		pointers[i] = &lines[i];
	location->n_lines = count;
	location->lines = pointers;
	emit(encoder, (Pprof__Profile){ .n_locations = 1, .locations = &location });
	encoder->has_location[location->id - 1] = true;
}

static uint64_t location_id(PprofEncoder *encoder, uint32_t id)
{
	if (encoder->has_location[id])
		return id + 1;

	const struct profile_location *source = profile_location(encoder->profile, id);
	g_autofree Pprof__Line *lines = g_new(Pprof__Line, source->line_count);
	Pprof__Location location = PPROF__LOCATION__INIT;

	location.id = id + 1;
	location.mapping = mapping_id(encoder, source->mapping);
	location.address = source->offset;
	for (uint32_t i = 0; i < source->line_count; i++) {
		pprof__line__init(&lines[i]);
		lines[i].function = function_id(encoder, source->lines[i].function);
		lines[i].line = source->lines[i].line;
	}
	emit_location(encoder, &location, lines, source->line_count);
	return location.id;
}

static uint64_t truncated_id(PprofEncoder *encoder)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;

	location.id = profile_location_count(encoder->profile) + 1;
	line.function = profile_function_count(encoder->profile) + 1;
	if (!encoder->has_location[location.id - 1]) {
		emit_function(encoder, line.function, MARKER_TRUNCATED, "", FRAME_MARKER);
		emit_location(encoder, &location, &line, 1);
	}
	return location.id;
}

PprofEncoder *pprof_encoder_new(const Profile *profile, uint64_t start_time, size_t max_depth,
                                FILE *out)
{
	PprofEncoder *encoder = g_new0(PprofEncoder, 1);

	encoder->profile = profile;
	encoder->max_depth = max_depth;
	encoder->out = out;
	/* The fastest level also keeps the ratio below the one at which input.c refuses a file. */
	if (deflateInit2(&encoder->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
	                 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");
	encoder->pending = g_byte_array_new();
	encoder->strings = interner_new();
	encoder->has_mapping = g_new0(bool, profile_mapping_count(profile));
	encoder->has_function = g_new0(bool, profile_function_count(profile));
	encoder->has_location = g_new0(bool, profile_location_count(profile) + 1);
	encoder->labels = g_array_new(false, false, sizeof(Pprof__Label));
	encoder->locations = g_array_new(false, false, sizeof(uint64_t));
	string(encoder, "");
	emit(encoder, (Pprof__Profile){ .start = (int64_t)start_time,
	                                .duration = (int64_t)profile_run(profile)->duration });
	return encoder;
}

static Pprof__ValueType value_type(PprofEncoder *encoder, const char *name, const char *unit)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.name = string(encoder, name);
	type.unit = string(encoder, unit);
	return type;
}

void pprof_encoder_add_type(PprofEncoder *encoder, const char *name, const char *unit,
                            bool is_default)
{
	Pprof__ValueType type = value_type(encoder, name, unit);

	emit(encoder, (Pprof__Profile){ .n_sample_types = 1,
	                                .sample_types = (Pprof__ValueType *[]){ &type },
	                                .default_sample_type = is_default ? type.name : 0 });
	encoder->type_count++;
}

void pprof_encoder_set_period(PprofEncoder *encoder, const char *name, const char *unit,
                              uint64_t period)
{
	Pprof__ValueType type = value_type(encoder, name, unit);

	emit(encoder, (Pprof__Profile){ .period_type = &type, .period = (int64_t)period });
}

void pprof_encoder_add_comment(PprofEncoder *encoder, const char *text)
{
	int64_t comment = string(encoder, text);

	emit(encoder, (Pprof__Profile){ .n_comments = 1, .comments = &comment });
}

void pprof_encoder_add_label(PprofEncoder *encoder, const char *key, const char *text,
                             int64_t number)
{
	Pprof__Label label = PPROF__LABEL__INIT;

	label.key = string(encoder, key);
	if (text) {
		/* Index 0 means "no text", so empty text needs an entry of its own. */
		label.text = *text ? string(encoder, text) : string_keyed(encoder, "", 1);
	} else {
		label.number = number;
		/* pprof drops a 0 that has no unit. Its own default unit is the key. */
		label.unit = number == 0 ? label.key : 0;
	}
	g_array_append_val(encoder->labels, label);
}

void pprof_encoder_add_sample(PprofEncoder *encoder, uint32_t stack, const int64_t *values)
{
	size_t depth;
	const uint32_t *frames = profile_stack(encoder->profile, stack, &depth);
	g_autofree Pprof__Label **labels = g_new(Pprof__Label *, encoder->labels->len + 1);
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	sample.n_locations = MIN(depth, encoder->max_depth);
	sample.locations = (void *)g_array_set_size(encoder->locations, sample.n_locations)->data;
	for (size_t i = 0; i < sample.n_locations; i++)
		sample.locations[i] = location_id(encoder, frames[i]);
	if (depth > sample.n_locations)
		sample.locations[sample.n_locations - 1] = truncated_id(encoder);
	for (guint i = 0; i < encoder->labels->len; i++)
		labels[i] = &g_array_index(encoder->labels, Pprof__Label, i);
	sample.n_labels = encoder->labels->len;
	sample.labels = labels;
	sample.n_values = encoder->type_count;
	sample.values = (int64_t *)values;
	emit(encoder,
	     (Pprof__Profile){ .n_samples = 1, .samples = (Pprof__Sample *[]){ &sample } });
	g_array_set_size(encoder->labels, 0);
}

size_t pprof_encoder_size(const PprofEncoder *encoder)
{
	return encoder->size;
}

size_t pprof_encoder_finish(PprofEncoder *encoder)
{
	compress_pending(encoder, Z_FINISH);

	size_t compressed_size = encoder->gzip.total_out;

	deflateEnd(&encoder->gzip);
	g_byte_array_unref(encoder->pending);
	interner_free(encoder->strings);
	g_free(encoder->has_mapping);
	g_free(encoder->has_function);
	g_free(encoder->has_location);
	g_array_unref(encoder->labels);
	g_array_unref(encoder->locations);
	g_free(encoder);
	return compressed_size;
}
