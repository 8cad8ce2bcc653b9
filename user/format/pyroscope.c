#include "format/pyroscope.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "format/pprof_encoder.h"

#define NAME_LABEL "__name__"
#define SERVICE_LABEL "service_name"

enum {
	MAX_LABELS = 30,
	MAX_LABEL_NAME = 1024,
	MAX_LABEL_VALUE = 2048,
	MAX_SAMPLES = 16000,
	MAX_DEPTH = 1000,
	/* A profile may have 4 MiB, but a tenant's rate limit lets only 2 MiB in at once. */
	PART_BYTES = 1024 * 1024,
};

struct Pyroscope {
	json_t *labels; /* name -> value */
	char **keys;
	char **key_labels;
	GHashTable *last_timestamps; /* series name -> uint64_t */
};

/* Label names and profile types are parts of queries, which allow little in a word. */
static char *to_word(const char *text)
{
	return g_strcanon(g_strconcat(g_ascii_isdigit(*text) ? "_" : "", text, nullptr),
	                  G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

static bool add_label(Pyroscope *pyroscope, const char *label, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(label, "=", 2);

	if (g_strv_length(parts) != 2 || !*parts[0] || !*parts[1])
		return fail_usage(error, "--label %s needs a name and a value; write NAME=VALUE",
		                  label);

	g_autofree char *word = to_word(parts[0]);

	if (strcmp(word, parts[0]) != 0 || g_str_has_prefix(word, "__") ||
	    strlen(word) > MAX_LABEL_NAME)
		return fail_usage(error,
		                  "Pyroscope refuses the label name '%s'; use letters, digits and "
		                  "_, and start with a letter",
		                  parts[0]);
	if (strlen(parts[1]) > MAX_LABEL_VALUE || !g_utf8_validate(parts[1], -1, nullptr))
		return fail_usage(
			error,
			"Pyroscope refuses the value of label %s; use at most %d bytes of UTF-8",
			word, MAX_LABEL_VALUE);
	if (json_object_get(pyroscope->labels, word) ||
	    g_strv_contains((const char *const *)pyroscope->key_labels, word))
		return fail_usage(error, "the label %s is set twice, by --label or --by; drop one",
		                  word);
	json_object_set_new(pyroscope->labels, word, json_string(parts[1]));
	return true;
}

static void add_default_label(Pyroscope *pyroscope, const char *name, const char *value)
{
	if (!json_object_get(pyroscope->labels, name))
		json_object_set_new(pyroscope->labels, name, json_string(value));
}

Pyroscope *pyroscope_new(char **labels, const char *by, GError **error)
{
	g_autoptr(Pyroscope) pyroscope = g_new0(Pyroscope, 1);

	pyroscope->labels = json_object();
	pyroscope->last_timestamps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	pyroscope->keys = view_split_keys(by);

	guint key_count = g_strv_length(pyroscope->keys);

	pyroscope->key_labels = g_new0(char *, key_count + 1);
	for (guint i = 0; i < key_count; i++)
		pyroscope->key_labels[i] = to_word(pyroscope->keys[i]);
	for (; labels && *labels; labels++) {
		if (!add_label(pyroscope, *labels, error))
			return nullptr;
	}
	add_default_label(pyroscope, SERVICE_LABEL, "hybtrace");
	add_default_label(pyroscope, "hostname", g_get_host_name());

	/* The server counts the profile's name, and the labels of each sample. */
	size_t count = json_object_size(pyroscope->labels) + 1 + key_count;

	if (count <= MAX_LABELS)
		return g_steal_pointer(&pyroscope);
	(void)fail_usage(
		error, "Pyroscope takes %d labels, and with our own these come to %zu; give fewer",
		MAX_LABELS, count);
	return nullptr;
}

void pyroscope_free(Pyroscope *pyroscope)
{
	if (!pyroscope)
		return;
	json_decref(pyroscope->labels);
	g_strfreev(pyroscope->keys);
	g_strfreev(pyroscope->key_labels);
	g_hash_table_unref(pyroscope->last_timestamps);
	g_free(pyroscope);
}

/* Grafana looks for process_cpu:cpu:nanoseconds:cpu:nanoseconds. */
static bool is_cpu_time(const char *name)
{
	return g_str_has_prefix(name, "cpu-clock") || g_str_has_prefix(name, "task-clock") ||
	       strcmp(name, "cpu") == 0;
}

static void add_types(const struct profile_event *event, PprofEncoder *encoder)
{
	uint32_t weight = MIN(1, event->column_count - 1);

	for (uint32_t i = 0; i < event->column_count; i++) {
		const struct profile_column *column = &event->columns[i];
		g_autofree char *name =
			to_word(i == weight && is_cpu_time(column->name) ? "cpu" : column->name);
		g_autofree char *unit = to_word(column->unit);

		pprof_encoder_add_type(encoder, name, unit, i == weight);
		if (i == weight)
			pprof_encoder_set_period(encoder, name, unit, MAX(event->period, 1));
	}
}

/* Each value of a label starts a series in the server, so only those of --by are sent. */
static void add_sample_labels(const Pyroscope *pyroscope, const Profile *profile, uint32_t set,
                              PprofEncoder *encoder)
{
	for (size_t i = 0; pyroscope->keys[i]; i++) {
		const struct profile_label *label =
			profile_find_label(profile, set, pyroscope->keys[i]);

		if (!label || label->text == 0)
			continue;

		g_autofree char *text =
			label->text == PROFILE_NONE
				? g_strdup_printf("%" PRId64, label->number)
				: g_strndup(profile_string(profile, label->text), MAX_LABEL_VALUE);
		const char *whole_characters;

		g_utf8_validate(text, -1, &whole_characters);
		text[whole_characters - text] = '\0';
		pprof_encoder_add_label(encoder, pyroscope->key_labels[i], text, 0);
	}
}

/* The server keeps only one profile for each series and millisecond, so none may share one. */
static uint64_t allocate_timestamp(Pyroscope *pyroscope, const char *series_name,
                                   const Profile *profile)
{
	const uint64_t *last = g_hash_table_lookup(pyroscope->last_timestamps, series_name);
	uint64_t timestamp = profile_run(profile)->start ?: clock_to_wall(clock_now());

	if (last)
		timestamp = MAX(timestamp, (*last / NS_PER_MS + 1) * NS_PER_MS);
	g_hash_table_replace(pyroscope->last_timestamps, g_strdup(series_name),
	                     g_memdup2(&timestamp, sizeof(timestamp)));
	return timestamp;
}

/* Writes as many rows as one profile may hold, and returns how many that was. */
static size_t write_part(const Pyroscope *pyroscope, const Profile *profile, const uint32_t *rows,
                         size_t count, uint64_t timestamp, FILE *out)
{
	const struct profile_event *event =
		profile_event(profile, profile_row(profile, *rows)->event);
	PprofEncoder *encoder = pprof_encoder_new(profile, timestamp, MAX_DEPTH, out);
	size_t done = 0;

	add_types(event, encoder);
	do {
		const struct profile_row *row = profile_row(profile, rows[done]);
		int64_t values[PROFILE_MAX_COLUMNS];

		for (uint32_t i = 0; i < event->column_count; i++)
			values[i] = value_multiply(profile_row_values(profile, rows[done])[i],
			                           event->columns[i].scale);
		add_sample_labels(pyroscope, profile, row->labels, encoder);
		pprof_encoder_add_sample(encoder, row->stack, values);
	} while (++done < MIN(count, MAX_SAMPLES) && pprof_encoder_size(encoder) < PART_BYTES);
	pprof_encoder_finish(encoder);
	return done;
}

static GBytes *make_request(const Pyroscope *pyroscope, const char *series_name, const char *pprof,
                            size_t size)
{
	g_autofree char *encoded = g_base64_encode((const guchar *)pprof, size);
	g_autofree char *id = g_uuid_string_random();
	json_t *labels = json_pack("[{ss ss}]", "name", NAME_LABEL, "value", series_name);
	const char *key;
	json_t *value;

	json_object_foreach(pyroscope->labels, key, value)
		json_array_append_new(labels, json_pack("{ss sO}", "name", key, "value", value));

	json_auto_t *request = json_pack("{s[{so s[{ss ss}]}]}", "series", "labels", labels,
	                                 "samples", "ID", id, "rawProfile", encoded);
	char *body = json_dumps(request, JSON_COMPACT);

	return g_bytes_new_take(body, strlen(body));
}

GPtrArray *pyroscope_encode(Pyroscope *pyroscope, const View *view)
{
	const Profile *profile = view_profile(view);
	GPtrArray *requests = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

	for (uint32_t event = 0; event < profile_event_count(profile); event++) {
		const char *event_name = profile_event(profile, event)->name;
		g_autofree char *series_name =
			to_word(is_cpu_time(event_name) ? "process_cpu" : event_name);
		size_t count;
		const uint32_t *rows = view_rows(view, event, &count);

		for (size_t done = 0; done < count;) {
			g_autofree char *pprof = nullptr;
			size_t size;
			FILE *stream = open_memstream(&pprof, &size);

			done += write_part(pyroscope, profile, rows + done, count - done,
			                   allocate_timestamp(pyroscope, series_name, profile),
			                   stream);
			(void)fclose(stream);
			g_ptr_array_add(requests,
			                make_request(pyroscope, series_name, pprof, size));
		}
	}
	return requests;
}
