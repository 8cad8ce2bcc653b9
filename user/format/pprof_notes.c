#include "format/pprof_notes.h"

#include <jansson.h>
#include <string.h>

#include "base/error.h"

#define PREFIX "#hybtrace "
/* Keys may be added freely. Raise this only if older releases would misread the file. */
#define FORMAT_VERSION 1

static json_t *describe_event(const struct profile_event *event)
{
	json_t *columns = json_array();

	for (uint32_t i = 0; i < event->column_count; i++)
		json_array_append_new(columns,
		                      json_pack("{ss ss sf}", "name", event->columns[i].name,
		                                "unit", event->columns[i].unit, "scale",
		                                event->columns[i].scale));
	return json_pack("{ss sI si so sI sI sI sI}", "name", event->name, "period",
	                 (json_int_t)event->period, "shown", event->shown_column, "columns",
	                 columns, "seen", (json_int_t)event->accounting.seen, "filtered",
	                 (json_int_t)event->accounting.filtered, "recorded",
	                 (json_int_t)event->accounting.recorded, "lost",
	                 (json_int_t)event->accounting.lost);
}

char *pprof_notes_format(const View *view)
{
	const struct profile_run *run = view_run(view);
	json_t *events = json_array();

	for (uint32_t i = 0; i < profile_event_count(view_profile(view)); i++) {
		if (view_has_event(view, i))
			json_array_append_new(events,
			                      describe_event(profile_event(view_profile(view), i)));
	}

	g_autofree char *by = run->by ? g_utf8_make_valid(run->by, -1) : nullptr;
	/* pprof keeps only one of several equal comments; the start tells runs apart. */
	json_auto_t *notes = json_pack("{si sI so ss* ss* sb}", "version", FORMAT_VERSION, "start",
	                               (json_int_t)run->start, "events", events, "by", by, "value",
	                               run->value, "no_inline", run->no_inline);
	g_autofree char *text = json_dumps(notes, JSON_COMPACT | JSON_ENSURE_ASCII);

	return g_strconcat(PREFIX, text, nullptr);
}

bool pprof_notes_match(const char *comment)
{
	return strncmp(comment, PREFIX, strlen(PREFIX)) == 0;
}

static bool read_event(json_t *json, struct profile_event *event)
{
	json_int_t period, seen, filtered, recorded, lost;
	json_t *columns;
	int shown;

	if (json_unpack(json, "{ss sI si so sI sI sI sI}", "name", &event->name, "period", &period,
	                "shown", &shown, "columns", &columns, "seen", &seen, "filtered", &filtered,
	                "recorded", &recorded, "lost", &lost) != 0 ||
	    json_array_size(columns) > PROFILE_MAX_COLUMNS ||
	    (size_t)shown >= json_array_size(columns))
		return false;
	event->period = period;
	event->accounting = (struct profile_accounting){ seen, filtered, recorded, lost };
	event->shown_column = shown;
	event->column_count = json_array_size(columns);
	for (uint32_t i = 0; i < event->column_count; i++) {
		struct profile_column *column = &event->columns[i];

		if (json_unpack(json_array_get(columns, i), "{ss ss sF}", "name", &column->name,
		                "unit", &column->unit, "scale", &column->scale) != 0 ||
		    column->scale < 1e-30 || column->scale > 1e30)
			return false;
	}
	return true;
}

bool pprof_notes_apply(const char *comment, Profile *profile, GError **error)
{
	json_auto_t *notes = json_loads(comment + strlen(PREFIX), 0, nullptr);
	json_int_t version = json_integer_value(json_object_get(notes, "version"));
	struct profile_run run = *profile_run(profile);
	int no_inline = false;
	json_t *events;

	if (version > FORMAT_VERSION)
		return fail(error,
		            "it is in format version %lld, and this hybtrace reads up to %d; "
		            "upgrade hybtrace",
		            version, FORMAT_VERSION);
	if (!notes ||
	    json_unpack(notes, "{so s?s s?s s?b}", "events", &events, "by", &run.by, "value",
	                &run.value, "no_inline", &no_inline) != 0 ||
	    json_array_size(events) > PROFILE_MAX_EVENTS)
		return fail(error, "its list of events is damaged; record it again");
	run.no_inline = no_inline;
	profile_set_run(profile, &run);
	for (size_t i = 0; i < json_array_size(events); i++) {
		struct profile_event event = {};

		if (!read_event(json_array_get(events, i), &event))
			return fail(error, "its event %zu is damaged; record it again", i + 1);

		uint32_t known = profile_find_event(profile, event.name);

		if (known == PROFILE_NONE && profile_event_count(profile) == PROFILE_MAX_EVENTS)
			return fail(error, "it has more than %d events; merge fewer profiles",
			            PROFILE_MAX_EVENTS);
		if (known == PROFILE_NONE)
			profile_add_event(profile, &event);
		else
			profile_add_accounting(profile, known, &event.accounting);
	}
	return true;
}
