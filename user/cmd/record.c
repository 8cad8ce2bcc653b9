#include <jansson.h>
#include <stdio.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "cmd/session_options.h"
#include "format/amount.h"
#include "format/output.h"
#include "session/command.h"
#include "session/session.h"
#include "session/targets.h"

#define PUSH_INTERVAL "10s"
#define PROGRESS_DELAY NS_PER_SECOND

typedef struct {
	struct session_options session;
	OutputOptions output;
	char *stats;
	gboolean dry_run;
} RecordOptions;

static void record_options_clear(RecordOptions *options)
{
	session_options_clear(&options->session);
	output_options_clear(&options->output);
	g_free(options->stats);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RecordOptions, record_options_clear)

struct recording {
	const RecordOptions *options;
	Output *output;
	Profile *accounts; /* the run's events, with the accounting of all snapshots */
	uint64_t duration;
};

static bool parse_options(RecordOptions *options, char **argv, GError **error)
{
	g_autoptr(GOptionContext) context =
		arguments_context("record", "[-- COMMAND [ARG...]]",
	                          "Record stacks, unwound and counted in the kernel.");
	GOptionGroup *group = g_option_context_get_main_group(context);
	const GOptionEntry entries[] = {
		{ "stats", 0, 0, G_OPTION_ARG_FILENAME, &options->stats,
		  "Write the accounting of samples, as JSON", "FILE" },
		{ "dry-run", 0, 0, G_OPTION_ARG_NONE, &options->dry_run,
		  "Print the filter as it was understood, and trace nothing" },
		G_OPTION_ENTRY_NULL,
	};

	session_options_add(&options->session, context);
	session_options_add_timing(&options->session, context);
	output_options_add(&options->output, group);
	output_options_add_push(&options->output, group);
	g_option_group_add_entries(group, entries);
	if (!arguments_parse(context, argv, true, &options->session.target.command, error))
		return false;
	if (options->output.push.url && !options->session.interval && !options->session.flight)
		options->session.interval = g_strdup(PUSH_INTERVAL);
	return target_is_given(&options->session.target) ||
	       fail_usage(error, "nothing to trace; give -- COMMAND, -p PID, --filter EXPR or -a");
}

static bool take_snapshot(Profile *profile, void *data, GError **error)
{
	struct recording *recording = data;

	for (uint32_t event = 0; event < profile_event_count(profile); event++)
		profile_add_accounting(recording->accounts, event,
		                       &profile_event(profile, event)->accounting);
	recording->duration += profile_run(profile)->duration;
	/* After an interrupt, output_finish() is about to write the same files. */
	return output_add_snapshot(recording->output, profile, error) &&
	       (!recording->options->session.flight || interrupt_is_requested() ||
	        output_write_so_far(recording->output, error));
}

static void show_progress(const struct recorder_totals *totals, uint64_t elapsed, void *data)
{
	if (elapsed >= PROGRESS_DELAY)
		log_status("%" G_GUINT64_FORMAT " s: %s samples, %s lost", elapsed / NS_PER_SECOND,
		           amount_of_count(totals->recorded).text,
		           amount_of_count(totals->lost).text);
}

static bool write_stats(const struct recording *recording, const struct recorder_totals *totals,
                        GError **error)
{
	json_t *events = json_array();

	for (uint32_t i = 0; i < profile_event_count(recording->accounts); i++) {
		const struct profile_event *event = profile_event(recording->accounts, i);
		const struct profile_accounting *counts = &event->accounting;

		json_array_append_new(events, json_pack("{ss sI sI sI sI}", "name", event->name,
		                                        "seen", (json_int_t)counts->seen,
		                                        "filtered", (json_int_t)counts->filtered,
		                                        "recorded", (json_int_t)counts->recorded,
		                                        "lost", (json_int_t)counts->lost));
	}

	json_auto_t *stats = json_pack(
		"{so sI sI sI sI sI sI sI sI sI}", "events", events, "unwound_in_kernel",
		(json_int_t)totals->unwound_in_kernel, "unwound_in_user",
		(json_int_t)totals->unwound_in_user, "truncated", (json_int_t)totals->truncated,
		"bytes_from_kernel", (json_int_t)totals->bytes_from_kernel, "map_bytes",
		(json_int_t)totals->map_bytes, "mapping_losses", (json_int_t)totals->mapping_losses,
		"longest_pause_ns", (json_int_t)totals->longest_pause, "throttled",
		(json_int_t)totals->gaps.throttles, "skipped", (json_int_t)totals->gaps.skipped);
	g_autoptr(AtomicFile) file = atomic_file_open(recording->options->stats, error);

	if (!file)
		return false;
	json_dumpf(stats, atomic_file_stream(file), JSON_INDENT(2));
	(void)fputc('\n', atomic_file_stream(file));
	return atomic_file_commit(file, error);
}

static void summarise(const struct recording *recording, const Session *session)
{
	struct recorder_totals totals = session_totals(session);
	g_autofree char *files = output_describe_files(recording->output);
	g_autofree char *hint = session_hint(session);
	g_autofree char *next_step = output_describe_next_step(recording->output);

	if (totals.lost)
		log_warning("%" G_GUINT64_FORMAT " samples were lost, and are under [lost]; "
		            "sample less often, with -c or -F, or add a filter",
		            totals.lost);
	if (totals.mapping_losses)
		log_warning("mapping records were lost, so mappings were read again from /proc; "
		            "samples that this could not vouch for are [unknown]");
	log_info("Recorded %" G_GUINT64_FORMAT " samples in %.1f s (%" G_GUINT64_FORMAT
	         " lost, %" G_GUINT64_FORMAT " truncated)%s%s",
	         totals.recorded, (double)recording->duration / NS_PER_SECOND, totals.lost,
	         totals.truncated, files ? "; wrote " : "", files ?: "");
	if (hint)
		log_info("%s", hint);
	if (next_step)
		log_info("%s", next_step);
}

/* Whatever fails, the other outputs are still written. */
static int record(struct recording *recording, Session *session, GError **error)
{
	g_autoptr(GError) first = nullptr;
	struct recorder_totals totals;
	int status;

	if (!session_prepare(session, error) || !session_start(session, error))
		return ERROR_FAILURE;
	session_run(session, &first);
	log_clear_status();
	totals = session_totals(session);
	output_finish(recording->output, first ? nullptr : &first);
	if (recording->options->stats)
		write_stats(recording, &totals, first ? nullptr : &first);
	summarise(recording, session);
	status = session_exit_status(session);
	status = command_resolve_exit_status(status, &first);
	if (first)
		g_propagate_error(error, g_steal_pointer(&first));
	return status;
}

int command_record(int argc, char **argv, GError **error)
{
	g_auto(RecordOptions) options = {};

	if (!parse_options(&options, argv, error) ||
	    (options.stats && !atomic_file_check(options.stats, error)))
		return ERROR_FAILURE;

	g_autoptr(Output) output = output_new(&options.output, error);

	if (!output)
		return ERROR_FAILURE;
	options.session.names.no_inline = options.output.view.no_inline;
	options.session.names.lines = output_wants_lines(output);

	struct recording recording = { &options, output };
	struct session_sink sink = { output_labels(output), output_uses_stdout(output),
		                     take_snapshot, .data = &recording };

	/* A status line would overwrite what a command prints. */
	if (!target_has_command(&options.session.target))
		sink.show_progress = show_progress;

	g_autoptr(Session) session = session_new(&options.session, &sink, error);
	g_autoptr(Profile) accounts = session ? profile_for_plan(session_plan(session)) : nullptr;

	if (!session || !output_check_events(output, accounts, error))
		return ERROR_FAILURE;
	recording.accounts = accounts;
	if (!options.dry_run)
		return record(&recording, session, error);

	g_autofree char *description = filter_describe(session_plan(session)->filter);

	(void)fputs(*description ? description : "no filter: every sample is kept\n", stdout);
	return 0;
}
