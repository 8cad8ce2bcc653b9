#include "format/format.h"

#include <string.h>

#include "base/error.h"
#include "format/writers.h"

static const struct format formats[] = {
	{ "folded", { ".folded", ".collapsed" }, folded_write, .compares = true },
	{ "svg", { ".svg" }, svg_write, { LABEL_STATE }, .compares = true },
	{ "html",
	  { ".html", ".htm" },
	  html_write,
	  { LABEL_COMM, LABEL_PID, LABEL_STATE },
	  .keeps_intervals = true,
	  .holds_sources = true,
	  .compares = true },
	{ "pprof",
	  { ".pb.gz", ".pprof", ".pprof.gz" },
	  pprof_write,
	  { LABEL_COMM, LABEL_PID, LABEL_TID, LABEL_STATE },
	  .keeps_intervals = true,
	  .holds_sources = true,
	  .is_binary = true },
	{ "speedscope", { ".speedscope.json", ".json" }, speedscope_write, .holds_sources = true },
	{ "summary",
	  { ".txt" },
	  summary_write,
	  { LABEL_COMM, LABEL_PID, LABEL_STATE },
	  .compares = true },
};

const struct format format_brief = { "summary",
	                             { nullptr },
	                             summary_write_brief,
	                             { LABEL_COMM, LABEL_PID, LABEL_STATE },
	                             .compares = true };

static bool has_ending(const struct format *format, const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(format->endings) && format->endings[i]; i++) {
		if (g_str_has_suffix(path, format->endings[i]))
			return true;
	}
	return false;
}

const struct format *format_choose(const char *name, const char *path, GError **error)
{
	g_autoptr(GString) choices = g_string_new(nullptr);
	g_autofree char *base = g_path_get_basename(path);
	g_autofree char *file = g_ascii_strdown(base, -1);

	/* Pipes and devices have no ending. */
	if (!name && !strchr(file, '.'))
		return &formats[0];
	for (const struct format *format = formats; format < formats + G_N_ELEMENTS(formats);
	     format++) {
		if (name ? strcmp(name, format->name) == 0 ||
		                    strcmp(name, format->endings[0] + 1) == 0
		         : has_ending(format, file))
			return format;
		g_string_append_printf(choices, "%s%s", choices->len ? ", " : "",
		                       name ? format->name : format->endings[0]);
	}
	if (name)
		(void)fail_usage(error, "there is no format '%s'; choose from: %s", name,
		                 choices->str);
	else
		(void)fail_usage(error, "%s has no known ending; use one of %s, or give --format",
		                 path, choices->str);
	return nullptr;
}
