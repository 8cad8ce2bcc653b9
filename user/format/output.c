#include "format/output.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/error.h"
#include "format/file_name.h"
#include "format/format.h"
#include "format/writers.h"
#include "profile/merge.h"

#define STDOUT_NAME "-"

enum {
	FILES_NAMED = 4,
};

struct target {
	char *pattern;
	const struct format *format;
};

struct Output {
	const OutputOptions *options;
	GArray *targets;
	GPtrArray *labels;
	Pusher *pusher;
	char *invented_name;
	bool uses_stdout;
	bool wants_whole_run;
	bool wants_intervals;
	bool wants_lines;
	uint32_t snapshot_count;
	/* The only snapshot so far, or else a profile of our own that holds them all. */
	Profile *whole_run;
	GPtrArray *first_files;
	uint64_t file_count;
};

static bool is_stdout(const char *path)
{
	return strcmp(path, STDOUT_NAME) == 0 || strcmp(path, "/dev/stdout") == 0;
}

static bool is_per_snapshot(const struct target *target)
{
	return file_name_has(target->pattern, 'n') || file_name_has(target->pattern, 't');
}

static bool is_live(const Output *output)
{
	return output->options->source == OUTPUT_OF_RUN ||
	       output->options->source == OUTPUT_OF_SCREEN;
}

static void want_label(Output *output, const char *key)
{
	if (!g_ptr_array_find_with_equal_func(output->labels, key, g_str_equal, nullptr))
		g_ptr_array_add(output->labels, g_strdup(key));
}

static bool want_leading_frames(Output *output, GError **error)
{
	g_auto(GStrv) keys = view_split_keys(output->options->view.by);

	/* A saved profile may have labels of its own. */
	if (is_live(output) && !view_check_keys(keys, error))
		return false;
	for (char **key = keys; *key; key++) {
		if (strcmp(*key, LABEL_INTERVAL) == 0)
			output->wants_intervals = true;
		else
			want_label(output, *key);
	}
	return true;
}

static void want_for_format(Output *output, const struct format *format)
{
	for (const char *const *key = format->labels; *key; key++)
		want_label(output, *key);
	output->wants_lines |= format->holds_sources;
}

static void target_clear(gpointer data)
{
	g_free(((struct target *)data)->pattern);
}

static bool add_target(Output *output, const char *pattern, const char *format_name, GError **error)
{
	const struct format *format = format_choose(format_name, pattern, error);
	g_autofree char *example = file_name_expand(pattern, 0, 0, "event");

	if (!format || !atomic_file_check(example, error))
		return false;
	if (is_stdout(pattern) && format->is_binary && isatty(STDOUT_FILENO))
		return fail_usage(error, "%s is not text, and stdout is a terminal; give -o FILE",
		                  format->name);
	if (output->options->source == OUTPUT_OF_COMPARISON && !format->compares)
		return fail_usage(error,
		                  "%s cannot show a difference; write .html, .svg, .folded or .txt",
		                  format->name);
	if (format->write == summary_write && is_stdout(pattern) && isatty(STDOUT_FILENO))
		format = &format_brief;

	const struct target target = { g_strdup(pattern), format };

	g_array_append_val(output->targets, target);
	want_for_format(output, format);
	output->uses_stdout |= is_stdout(pattern) && !isatty(STDOUT_FILENO);
	if (!is_per_snapshot(&target)) {
		output->wants_whole_run = true;
		output->wants_intervals |= format->keeps_intervals;
	}
	return true;
}

static bool add_default_targets(Output *output, GError **error)
{
	const OutputOptions *options = output->options;

	if (options->source == OUTPUT_OF_SCREEN || (options->push.url && !options->format))
		return true;
	if (options->format)
		return add_target(output, STDOUT_NAME, options->format, error);
	if (options->source != OUTPUT_OF_RUN)
		return add_target(output, STDOUT_NAME, "summary", error);
	if (!isatty(STDOUT_FILENO))
		return add_target(output, STDOUT_NAME, "folded", error);
	output->invented_name = file_name_invent(".pb.gz");
	return add_target(output, output->invented_name, nullptr, error) &&
	       add_target(output, STDOUT_NAME, "summary", error);
}

Output *output_new(const OutputOptions *options, GError **error)
{
	g_autoptr(Output) output = g_new0(Output, 1);

	output->options = options;
	output->targets = g_array_new(false, false, sizeof(struct target));
	g_array_set_clear_func(output->targets, target_clear);
	output->labels = g_ptr_array_new_with_free_func(g_free);
	output->first_files = g_ptr_array_new_with_free_func(g_free);
	if (!want_leading_frames(output, error))
		return nullptr;
	for (char **path = options->paths; path && *path; path++) {
		if (!add_target(output, *path, options->format, error))
			return nullptr;
	}
	if (!options->paths && !add_default_targets(output, error))
		return nullptr;
	if (!pusher_new(&options->push, options->view.by, &output->pusher, error))
		return nullptr;
	if (options->source == OUTPUT_OF_SCREEN)
		want_for_format(output, format_choose("pprof", "", nullptr));
	g_ptr_array_add(output->labels, nullptr);
	return g_steal_pointer(&output);
}

void output_free(Output *output)
{
	if (!output)
		return;
	pusher_free(output->pusher);
	g_free(output->invented_name);
	g_array_unref(output->targets);
	g_ptr_array_unref(output->labels);
	profile_unref(output->whole_run);
	g_ptr_array_unref(output->first_files);
	g_free(output);
}

/* A run gathers the labels that are asked for, but a file has only those that it was saved with. */
static bool check_saved_labels(const char *by, const Profile *profile, GError **error)
{
	g_auto(GStrv) keys = view_split_keys(by ?: "none");

	for (char **key = keys; *key && profile_row_count(profile) > 0; key++) {
		uint32_t set = 0;

		while (set < profile_labels_count(profile) &&
		       !profile_find_label(profile, set, *key))
			set++;
		if (set == profile_labels_count(profile))
			return fail_usage(error,
			                  "the profile has no label '%s'; record with --by %s, and "
			                  "save as .pb.gz",
			                  *key, *key);
	}
	return true;
}

bool output_check_events(const Output *output, Profile *profile, GError **error)
{
	return view_check_options(profile, &output->options->view, error) &&
	       (is_live(output) || check_saved_labels(output->options->view.by, profile, error));
}

const char *const *output_labels(const Output *output)
{
	return (const char *const *)output->labels->pdata;
}

bool output_wants_lines(const Output *output)
{
	return output->wants_lines || output->pusher;
}

bool output_uses_stdout(const Output *output)
{
	return output->uses_stdout;
}

static void note_file(Output *output, const char *path)
{
	if (is_stdout(path) ||
	    g_ptr_array_find_with_equal_func(output->first_files, path, g_str_equal, nullptr))
		return;
	if (output->file_count++ < FILES_NAMED)
		g_ptr_array_add(output->first_files, g_strdup(path));
}

static bool stdout_reader_has_left(void)
{
	struct pollfd out = { STDOUT_FILENO, POLLOUT };

	return poll(&out, 1, 0) == 1 && (out.revents & POLLERR);
}

static bool write_file(Output *output, const struct target *target, Profile *profile,
                       uint32_t event, GError **error)
{
	g_autofree char *path = file_name_expand(
		target->pattern, output->snapshot_count, profile_run(profile)->start,
		event == PROFILE_NONE ? "" : profile_event(profile, event)->name);
	g_autoptr(View) view = view_new(profile, &output->options->view, event, error);
	g_autoptr(AtomicFile) file = view ? atomic_file_open(path, error) : nullptr;

	if (!file)
		return false;
	target->format->write(view, atomic_file_stream(file));
	if (!atomic_file_commit(file, error)) {
		/* As in `hybtrace report FILE | head`, where nothing is lost. */
		if (is_live(output) || !is_stdout(path) || !stdout_reader_has_left())
			return false;
		g_clear_error(error);
	}
	note_file(output, path);
	return true;
}

/* Where to put an error so that the first is kept and the work goes on. */
static GError **unless_set(GError **error)
{
	return error && !*error ? error : nullptr;
}

static bool write_target(Output *output, const struct target *target, Profile *profile,
                         GError **error)
{
	bool written = true;

	if (!file_name_has(target->pattern, 'e'))
		return write_file(output, target, profile, PROFILE_NONE, unless_set(error));
	for (uint32_t event = 0; event < profile_event_count(profile); event++)
		written &= write_file(output, target, profile, event, unless_set(error));
	return written;
}

static bool merge_snapshot(Output *output, const Profile *snapshot, uint32_t number, GError **error)
{
	if (output->wants_intervals)
		return profile_merge_interval(output->whole_run, snapshot, number, error);
	return profile_merge(output->whole_run, snapshot, error);
}

static bool accumulate(Output *output, Profile *snapshot, GError **error)
{
	if (output->snapshot_count == 0) {
		output->whole_run = profile_ref(snapshot);
		return true;
	}
	if (output->snapshot_count == 1) {
		g_autoptr(Profile) first = output->whole_run;

		output->whole_run = profile_new();
		if (!merge_snapshot(output, first, 0, error))
			return false;
	}
	return merge_snapshot(output, snapshot, output->snapshot_count, error);
}

static bool push(const Output *output, Profile *snapshot, GError **error)
{
	g_autoptr(View) view = view_new(snapshot, &output->options->view, PROFILE_NONE, error);

	if (view)
		pusher_add(output->pusher, view);
	return view != nullptr;
}

bool output_add_snapshot(Output *output, Profile *snapshot, GError **error)
{
	bool served = !output->wants_whole_run || accumulate(output, snapshot, error);

	for (guint i = 0; i < output->targets->len; i++) {
		const struct target *target = &g_array_index(output->targets, struct target, i);

		if (is_per_snapshot(target))
			served &= write_target(output, target, snapshot, error);
	}
	if (output->pusher)
		served &= push(output, snapshot, unless_set(error));
	output->snapshot_count++;
	return served;
}

static bool write_whole_run(Output *output, bool to_stdout, GError **error)
{
	bool written = true;

	for (guint i = 0; output->whole_run && i < output->targets->len; i++) {
		const struct target *target = &g_array_index(output->targets, struct target, i);

		if (!is_per_snapshot(target) && is_stdout(target->pattern) == to_stdout)
			written &= write_target(output, target, output->whole_run, error);
	}
	return written;
}

bool output_write_so_far(Output *output, GError **error)
{
	return write_whole_run(output, false, error);
}

bool output_finish(Output *output, GError **error)
{
	/* Files come first: a reader of stdout may keep us waiting. */
	bool written = write_whole_run(output, false, error);

	written &= write_whole_run(output, true, error);
	if (output->pusher)
		written &= pusher_finish(output->pusher, unless_set(error));
	return written;
}

char *output_describe_files(const Output *output)
{
	if (output->file_count == 0)
		return nullptr;

	GString *text = g_string_new(nullptr);

	for (guint i = 0; i < output->first_files->len; i++)
		g_string_append_printf(text, "%s%s", i ? ", " : "",
		                       (char *)output->first_files->pdata[i]);
	if (output->file_count > FILES_NAMED)
		g_string_append_printf(text, " and %" G_GUINT64_FORMAT " more",
		                       output->file_count - FILES_NAMED);
	return g_string_free(text, false);
}

char *output_describe_next_step(const Output *output)
{
	if (!output->invented_name || output->file_count == 0)
		return nullptr;
	return g_strdup_printf("For a flame graph: hybtrace report %s -o flame.html",
	                       output->invented_name);
}
