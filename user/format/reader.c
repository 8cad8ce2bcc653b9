#include "format/reader.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "format/parsers.h"
#include "format/read_budget.h"
#include "format/writers.h"

typedef bool parser(Input *input, Profile *profile, GError **error);

static char *first_telling_line(const char *text)
{
	for (;;) {
		size_t length = strcspn(text, "\r\n");
		g_autofree char *line = g_strchomp(g_strndup(text, length));
		const char *start = line + strspn(line, "\xef\xbb\xbf");

		if ((*start && *start != '#') || !text[length])
			return g_strdup(start);
		text += length + 1;
	}
}

/* Protocol buffers are full of small numbers. */
static bool looks_binary(const char *data, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if ((guchar)data[i] < '\t')
			return true;
	}
	return false;
}

static parser *choose_parser(const Input *input, GError **error)
{
	size_t size;
	const char *head = input_peek(input, &size);
	g_autofree char *line = first_telling_line(head);

	if (g_str_has_prefix(head, "PERFILE2")) {
		(void)fail(error,
		           "%s is perf's own format; run: perf script -i %s | hybtrace report",
		           input_name(input), input_name(input));
		return nullptr;
	}
	if (size > 0 && !*head) {
		(void)fail(error,
		           "%s is no profile; give pprof, folded stacks or perf script output",
		           input_name(input));
		return nullptr;
	}
	if (perf_script_is_header(line))
		return perf_script_parse;
	return !folded_is_line(line) && looks_binary(head, size) ? pprof_parse : folded_parse;
}

Profile *profile_read(FILE *stream, const char *name, GError **error)
{
	g_autoptr(Input) input = input_new(stream, name, error);
	parser *parse = input ? choose_parser(input, error) : nullptr;
	g_autoptr(Profile) profile = profile_new();

	if (!parse || !parse(input, profile, error) ||
	    !input_check_cost(input, read_budget_get_cost(profile, profile_run(profile)->by),
	                      error))
		return nullptr;
	return g_steal_pointer(&profile);
}

Profile *profile_read_file(const char *path, GError **error)
{
	if (strcmp(path, "-") == 0)
		return profile_read(stdin, "stdin", error);

	FILE *stream = fopen(path, "re");

	if (!stream) {
		(void)fail(error, "cannot open %s: %s", path, g_strerror(errno));
		return nullptr;
	}

	Profile *profile = profile_read(stream, path, error);

	(void)fclose(stream);
	return profile;
}

bool profile_is_folded(const Profile *profile)
{
	return profile_event_count(profile) == 1 &&
	       profile_find_event(profile, FOLDED_EVENT) == 0 &&
	       profile_event(profile, 0)->column_count == 1;
}

Profile *profile_fold(Profile *profile, const struct view_options *options, GError **error)
{
	if (profile_is_folded(profile))
		return profile_ref(profile);

	g_autoptr(View) view = view_new(profile, options, PROFILE_NONE, error);

	if (!view)
		return nullptr;

	g_autofree char *text = nullptr;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	folded_write(view, stream);
	(void)fclose(stream);
	stream = fmemopen(text, size, "r");

	Profile *folded = profile_read(stream, "folded stacks", error);

	(void)fclose(stream);
	return folded;
}
