#include <string.h>

#include "base/atomic_file.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "cmd/session_options.h"
#include "cmd/stat_table.h"
#include "format/view.h"
#include "session/command.h"
#include "session/counting.h"
#include "session/session.h"
#include "session/targets.h"

typedef struct {
	struct session_options session;
	struct stat_style style;
	char *by, *output, *milliseconds;
} StatOptions;

static void stat_options_clear(StatOptions *options)
{
	session_options_clear(&options->session);
	g_free(options->style.separator);
	g_free(options->by);
	g_free(options->output);
	g_free(options->milliseconds);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StatOptions, stat_options_clear)

struct totals {
	const struct stat_style *style;
	FILE *stream;
	const EventList *events;
	char **keys;
	const Session *session;
	uint64_t elapsed;
};

static bool can_count(const char *name)
{
	g_autoptr(EventList) list =
		event_list_parse((const char *[]){ name, nullptr }, nullptr, nullptr, nullptr);
	const Event *event = event_list_get(list, 0);
	autoclose int fd = perf_open(
		&(struct perf_request){ event, (struct event_encoding *)event->encodings->data,
	                                .cpu = -1, .group_fd = -1 });

	return fd >= 0;
}

static char **default_events(void)
{
	static const char *const hardware[] = { "cycles", "instructions", "branches",
		                                "branch-misses" };
	g_autoptr(GStrvBuilder) specs = g_strv_builder_new();

	g_strv_builder_add(specs, "task-clock,context-switches,cpu-migrations,page-faults");
	for (size_t i = 0; i < G_N_ELEMENTS(hardware); i++) {
		if (can_count(hardware[i]))
			g_strv_builder_add(specs, hardware[i]);
	}
	return g_strv_builder_end(specs);
}

static bool parse_options(StatOptions *options, char **argv, GError **error)
{
	g_autoptr(GOptionContext) context = arguments_context(
		"stat", "[-- COMMAND [ARG...]]", "Count events, and show their ratios.");
	struct session_options *session = &options->session;
	const GOptionEntry entries[] = {
		{ "event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &session->events,
		  "Count these events; see 'hybtrace list'", "EVENTS" },
		{ "by", 0, 0, G_OPTION_ARG_FILENAME, &options->by,
		  "Split the totals by comm, pid, tid, cpu, cgroup, args.NAME...", "KEY,..." },
		{ "interval", 0, 0, G_OPTION_ARG_FILENAME, &session->interval,
		  "Print the totals of each such span", "DURATION" },
		{ "interval-print", 'I', 0, G_OPTION_ARG_FILENAME, &options->milliseconds,
		  "The same; as in perf, a bare number is milliseconds", "MS" },
		{ "field-separator", 'x', 0, G_OPTION_ARG_FILENAME, &options->style.separator,
		  "Print perf's columns, with this between them", "TEXT" },
		{ "json", 'j', 0, G_OPTION_ARG_NONE, &options->style.json,
		  "Print a JSON object a line" },
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &options->output,
		  "Write to a file, not to stderr", "FILE" },
		G_OPTION_ENTRY_NULL,
	};

	target_options_add(&session->target, context);
	g_option_context_add_main_entries(context, entries, nullptr);
	if (!arguments_parse(context, argv, true, &session->target.command, error))
		return false;
	if (options->style.json && options->style.separator)
		return fail_usage(error, "-x and --json are two formats; give one");
	if (options->milliseconds && !session->interval) {
		bool is_bare = !options->milliseconds[strspn(options->milliseconds, G_CSET_DIGITS)];

		session->interval =
			g_strconcat(options->milliseconds, is_bare ? "ms" : "", nullptr);
	}
	/* A script that reads the columns from stderr should find nothing else there. */
	if ((options->style.json || options->style.separator) && !options->output &&
	    target_has_command(&session->target) && !log_is_enabled(LOG_LEVEL_DEBUG))
		log_set_level(LOG_LEVEL_WARNING);
	options->style.shows_time = session->interval;
	session->only_totals = true;
	session->stacks = g_strdup("none");
	if (!session->events)
		session->events = default_events();
	return target_is_given(&session->target) ||
	       fail_usage(error, "nothing to count; give -- COMMAND, -p PID, --filter EXPR or -a");
}

static void print_readings(const struct perf_reading *readings, uint64_t end, uint64_t duration,
                           void *data)
{
	const struct totals *totals = data;
	g_autoptr(StatTable) table = stat_table_new(totals->events, end, duration);

	for (unsigned i = 0; i < totals->events->events->len; i++) {
		const struct perf_reading *reading = &readings[i];
		double share = reading->running < reading->enabled
		                       ? (double)reading->running / (double)reading->enabled
		                       : 1;

		stat_table_add(table, "", i,
		               share > 0 && share < 1 ? (uint64_t)((double)reading->count / share)
		                                      : reading->count);
		stat_table_set_running(table, i, reading->running, share);
	}
	stat_table_print(table, totals->style, totals->stream);
}

static char *key_of(const struct totals *totals, const Profile *profile, uint32_t labels)
{
	GString *key = g_string_new(nullptr);
	size_t count;

	profile_labels(profile, labels, &count);
	if (!count && *totals->keys)
		return g_string_free(g_string_append(key, MARKER_LOST), FALSE);
	for (char **name = totals->keys; *name; name++) {
		const struct profile_label *label = profile_find_label(profile, labels, *name);
		g_autofree char *text = label ? view_label_name(profile, label) : nullptr;

		g_string_append_printf(key, "%s%s", key->len ? " " : "", text ? text : "-");
	}
	return g_string_free(key, FALSE);
}

static bool print_profile(Profile *profile, void *data, GError **error)
{
	struct totals *totals = data;
	uint64_t duration = profile_run(profile)->duration;
	g_autoptr(StatTable) table =
		stat_table_new(totals->events, totals->elapsed += duration, duration);

	for (uint32_t i = 0; i < profile_row_count(profile); i++) {
		const struct profile_row *row = profile_row(profile, i);
		g_autofree char *key = key_of(totals, profile, row->labels);

		stat_table_add(table, key, row->event, profile_row_values(profile, i)[1]);
	}
	for (unsigned i = 0; i < totals->events->events->len; i++) {
		double share = session_running_share(totals->session, i);

		stat_table_set_running(table, i, (uint64_t)((double)duration * share), share);
	}
	if (!*totals->keys)
		stat_table_add(table, "", 0, 0);
	stat_table_print(table, totals->style, totals->stream);
	return true;
}

static int count_in_bpf(const StatOptions *options, struct totals *totals, GError **error)
{
	struct session_sink sink = { (const char *const *)totals->keys, false, print_profile,
		                     .data = totals };
	g_autoptr(Session) session = session_new(&options->session, &sink, error);

	if (!session)
		return ERROR_FAILURE;
	totals->session = session;
	totals->events = session_plan(session)->events;
	if (!session_prepare(session, error) || !session_start(session, error) ||
	    !session_run(session, error))
		return ERROR_FAILURE;
	if (session_totals(session).lost)
		log_warning("%" G_GUINT64_FORMAT
		            " hits were lost, and may be missing from the totals; "
		            "count fewer events",
		            session_totals(session).lost);
	return session_exit_status(session);
}

static int count(const StatOptions *options, FILE *stream, GError **error)
{
	const struct session_options *session = &options->session;
	g_auto(GStrv) keys = view_split_keys(options->by ? options->by : "none");
	g_autoptr(EventList) events =
		event_list_parse((const char *const *)session->events, nullptr, nullptr, error);
	struct totals totals = { &options->style, stream, events, keys };

	if (!events || !view_check_keys(keys, error))
		return ERROR_USAGE;
	if (*keys || !counting_suffices(&session->target, events))
		return count_in_bpf(options, &totals, error);
	return counting_run(&session->target, events, session->interval, print_readings, &totals,
	                    error);
}

int command_stat(int argc, char **argv, GError **error)
{
	g_auto(StatOptions) options = {};
	g_autoptr(AtomicFile) file = nullptr;
	int status;

	if (!parse_options(&options, argv, error) ||
	    (options.output && !(file = atomic_file_open(options.output, error))))
		return ERROR_FAILURE;
	status = count(&options, file ? atomic_file_stream(file) : log_get_stream(), error);
	if (!file || *error)
		return status;
	atomic_file_commit(file, error);
	return command_resolve_exit_status(status, error);
}
