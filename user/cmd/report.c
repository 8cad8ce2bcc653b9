/* hybtrace report: summarise, merge, narrow or convert saved profiles. */
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "cmd/deliver.h"
#include "format/reader.h"
#include "profile/merge.h"

#define SUMMARY                                                                                    \
	"Summarise, merge, narrow or convert profiles: pprof, folded stacks or perf script "       \
	"text.\n"                                                                                  \
	"With no FILE, or with -, read stdin.\n\n"                                                 \
	"  hybtrace report run.pb.gz                     ranked summary\n"                         \
	"  hybtrace report run.pb.gz -o flame.html       interactive flame graph\n"                \
	"  perf script | hybtrace report -o flame.svg"

/* Folded text cannot gain events and labels, so whatever is merged with it loses them. */
struct sum {
	Profile *folded;
	Profile *labelled;
};

static void sum_clear(struct sum *sum)
{
	profile_unref(sum->folded);
	profile_unref(sum->labelled);
}

static bool add_file(struct sum *sum, const char *path, GError **error)
{
	g_autoptr(Profile) profile = profile_read_file(path, error);

	if (!profile)
		return false;

	if (profile_is_folded(profile) && profile_row_count(profile) == 0)
		log_warning("%s is empty", strcmp(path, "-") == 0 ? "stdin" : path);

	Profile **total = profile_is_folded(profile) ? &sum->folded : &sum->labelled;

	if (!*total)
		*total = g_steal_pointer(&profile);
	else if (!profile_merge(*total, profile, error))
		g_prefix_error(error, "cannot add %s: ", path);
	return !*error;
}

static Profile *join(const struct sum *sum, struct view_options *view, GError **error)
{
	if (!sum->folded || !sum->labelled)
		return profile_ref(sum->folded ?: sum->labelled);
	if (profile_row_count(sum->folded) == 0)
		return profile_ref(sum->labelled);

	g_autoptr(Profile) folded = profile_fold(sum->labelled, view, error);

	/* These have now been applied. */
	g_clear_pointer(&view->by, g_free);
	g_clear_pointer(&view->value, g_free);
	return folded && profile_merge(folded, sum->folded, error) ? g_steal_pointer(&folded)
	                                                           : nullptr;
}

static Profile *read_files(char **paths, struct view_options *view, GError **error)
{
	__attribute__((cleanup(sum_clear))) struct sum sum = {};

	if (!*paths && !add_file(&sum, "-", error))
		return nullptr;
	for (; *paths; paths++) {
		if (!add_file(&sum, *paths, error))
			return nullptr;
	}
	return join(&sum, view, error);
}

static bool report(char **argv, GError **error)
{
	g_autoptr(GOptionContext) context = arguments_context("report", "[FILE...]", SUMMARY);
	g_auto(OutputOptions) options = { .source = OUTPUT_OF_FILES };
	g_auto(GStrv) paths = nullptr;

	output_options_add(&options, g_option_context_get_main_group(context));
	output_options_add_push(&options, g_option_context_get_main_group(context));
	if (!arguments_parse(context, argv, false, &paths, error))
		return false;
	if (!*paths && isatty(STDIN_FILENO))
		return fail_usage(
			error, "no profile to read; name a file, or see 'hybtrace report --help'");

	g_autoptr(Output) output = output_new(&options, error);
	g_autoptr(Profile) profile = output ? read_files(paths, &options.view, error) : nullptr;

	return profile && deliver(output, profile, error);
}

int command_report(int argc, char **argv, GError **error)
{
	return report(argv, error) ? 0 : ERROR_FAILURE;
}
