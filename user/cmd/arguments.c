#include "cmd/arguments.h"

#include <string.h>

#include "base/error.h"
#include "base/log.h"

/* In every command, these short options take a value. */
#define SHORT_WITH_VALUE "CFGIcdeoptux"

static gboolean set_verbosity(const char *option, const char *value, void *data, GError **error)
{
	log_set_level(strchr(option, 'q') ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG);
	return true;
}

GOptionContext *arguments_context(const char *name, const char *operands, const char *summary)
{
	static const GOptionEntry entries[] = {
		{ "quiet", 'q', G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, set_verbosity,
		  "Print only warnings and errors" },
		{ "verbose", 'v', G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, set_verbosity,
		  "Print details, such as the verifier's whole log" },
		G_OPTION_ENTRY_NULL,
	};
	g_autofree char *program = g_strconcat("hybtrace ", name, nullptr);
	GOptionContext *context = g_option_context_new(operands);

	g_set_prgname(program);
	g_option_context_set_summary(context, summary);
	g_option_context_add_main_entries(context, entries, nullptr);
	return context;
}

/* GLib wants a short option's value as a word of its own. Returns how many words it has taken. */
static int add_word(GPtrArray *words, char **argv)
{
	const char *word = argv[0];
	const char *option =
		word[0] == '-' && word[1] != '-' ? strpbrk(word, SHORT_WITH_VALUE) : nullptr;

	if (!option) {
		g_ptr_array_add(words, g_strdup(word));
		return 1;
	}
	g_ptr_array_add(words, g_strndup(word, option + 1 - word));
	if (option[1] || argv[1])
		g_ptr_array_add(words, g_strdup(option[1] ? option + 1 : argv[1]));
	return option[1] || !argv[1] ? 1 : 2;
}

/* Splits the first `count` words, and keeps the rest as they are. */
static char **split_short_options(char **argv, guint count)
{
	GPtrArray *words = g_ptr_array_new();
	guint at = 0;

	while (at < count && strcmp(argv[at], "--") != 0)
		at += add_word(words, argv + at);
	while (argv[at])
		g_ptr_array_add(words, g_strdup(argv[at++]));
	g_ptr_array_add(words, nullptr);
	return (char **)g_ptr_array_free(words, false);
}

/* The program's own words are the last of argv, and must not stay split. */
static char **unsplit_program(char **argv, char **operands)
{
	guint wanted = g_strv_length(operands);

	for (guint first = g_strv_length(argv); first-- > 1;) {
		g_auto(GStrv) split =
			split_short_options(argv + first, g_strv_length(argv + first));

		if (g_strv_length(split) == wanted)
			return g_strdupv(argv + first);
	}
	return g_strdupv(operands);
}

bool arguments_parse(GOptionContext *context, char **argv, bool operands_are_program,
                     char ***operands, GError **error)
{
	g_auto(GStrv) words = split_short_options(argv, g_strv_length(argv));
	g_autoptr(GError) cause = nullptr;

	g_option_context_set_strict_posix(context, operands_are_program);
	if (!g_option_context_parse_strv(context, &words, &cause)) {
		if (cause->domain == HYBTRACE_ERROR)
			return fail_with(error, cause->code, "%s", cause->message);
		return fail_usage(error, "%s; see '%s --help'", cause->message, g_get_prgname());
	}

	char **rest = words + 1;

	/* GLib leaves the separator in place when an option-like word follows it. */
	if (*rest && strcmp(*rest, "--") == 0)
		*operands = g_strdupv(rest + 1);
	else if (operands_are_program && *rest)
		*operands = unsplit_program(argv, rest);
	else
		*operands = g_strdupv(rest);
	return true;
}
