#include "format/output.h"

void output_options_add(OutputOptions *options, GOptionGroup *group)
{
	/* Strings are read as file names, which GLib does not convert from the locale. */
	const GOptionEntry entries[] = {
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME_ARRAY, &options->paths,
		  "Write to FILE: .html .svg .folded .pb.gz .speedscope.json or .txt (repeatable)",
		  "FILE" },
		{ "format", 0, 0, G_OPTION_ARG_FILENAME, &options->format,
		  "Whatever the name, write html, svg, folded, pprof, speedscope or summary",
		  "FORMAT" },
		{ "by", 0, 0, G_OPTION_ARG_FILENAME, &options->view.by,
		  "Leading frames: comm (default) pid tid cpu cgroup region label state waker "
		  "args.NAME, or none",
		  "KEY,..." },
		{ "value", 0, 0, G_OPTION_ARG_FILENAME, &options->view.value,
		  "Show this event or group member, or 'samples'", "EVENT" },
		{ "focus", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->view.focus,
		  "Keep only the stacks with a frame that matches (repeatable)", "GLOB" },
		{ "ignore", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->view.ignore,
		  "Drop the stacks with a frame that matches (repeatable)", "GLOB" },
		{ "no-inline", 0, 0, G_OPTION_ARG_NONE, &options->view.no_inline,
		  "Leave out inlined frames", nullptr },
		{ nullptr },
	};

	g_option_group_add_entries(group, entries);
}

void output_options_add_push(OutputOptions *options, GOptionGroup *group)
{
	const GOptionEntry entries[] = {
		{ "push", 0, 0, G_OPTION_ARG_FILENAME, &options->push.url,
		  "Send each interval to this Pyroscope server", "URL" },
		{ "label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->push.labels,
		  "Label what --push sends (repeatable)", "NAME=VALUE" },
		{ "push-tenant", 0, 0, G_OPTION_ARG_FILENAME, &options->push.tenant,
		  "The tenant to push as (X-Scope-OrgID)", "ID" },
		{ "push-auth", 0, 0, G_OPTION_ARG_FILENAME, &options->push.auth_file,
		  "Read a token, or USER:PASSWORD, from FILE (default: $" PUSH_AUTH_VARIABLE ")",
		  "FILE" },
		{ "push-ca", 0, 0, G_OPTION_ARG_FILENAME, &options->push.ca_file,
		  "Trust only the certificates in FILE for --push", "FILE" },
		{ nullptr },
	};

	g_option_group_add_entries(group, entries);
}

void output_options_clear(OutputOptions *options)
{
	g_strfreev(options->paths);
	g_free(options->format);
	g_free(options->view.by);
	g_free(options->view.value);
	g_strfreev(options->view.focus);
	g_strfreev(options->view.ignore);
	g_free(options->push.url);
	g_strfreev(options->push.labels);
	g_free(options->push.tenant);
	g_free(options->push.auth_file);
	g_free(options->push.ca_file);
}
