/* hybtrace diff: what grew and what shrank. */
#include "base/error.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "cmd/deliver.h"
#include "format/comparison.h"
#include "format/reader.h"

#define SUMMARY                                                                                    \
	"Show what grew and what shrank between two profiles, as shares of each one's total.\n\n"  \
	"  hybtrace diff old.pb.gz new.pb.gz                table of functions\n"                  \
	"  hybtrace diff old.pb.gz new.pb.gz -o diff.html   red and blue flame graph"

static bool diff(char **argv, GError **error)
{
	g_autoptr(GOptionContext) context = arguments_context("diff", "BEFORE AFTER", SUMMARY);
	g_auto(OutputOptions) options = { .source = OUTPUT_OF_COMPARISON };
	g_auto(GStrv) paths = nullptr;

	output_options_add(&options, g_option_context_get_main_group(context));
	if (!arguments_parse(context, argv, false, &paths, error))
		return false;
	if (g_strv_length(paths) != 2)
		return fail_usage(error,
		                  "diff compares two profiles; run: hybtrace diff BEFORE AFTER");

	/* The view is applied to each side, and not again to their comparison. */
	const OutputOptions plain = { .paths = options.paths,
		                      .format = options.format,
		                      .source = options.source };
	g_autoptr(Output) output = output_new(&plain, error);
	g_autoptr(Profile) before = output ? profile_read_file(paths[0], error) : nullptr;
	g_autoptr(Profile) after = before ? profile_read_file(paths[1], error) : nullptr;
	g_autoptr(Profile) both =
		after ? comparison_new(before, after, &options.view, error) : nullptr;

	return both && deliver(output, both, error);
}

int command_diff(int argc, char **argv, GError **error)
{
	return diff(argv, error) ? 0 : ERROR_FAILURE;
}
