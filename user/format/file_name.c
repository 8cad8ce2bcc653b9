#include "format/file_name.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/clock.h"

bool file_name_has(const char *pattern, char field)
{
	for (const char *at = strchr(pattern, '%'); at && at[1]; at = strchr(at + 2, '%')) {
		if (at[1] == field)
			return true;
	}
	return false;
}

static void append_time(GString *name, uint64_t time, const char *format)
{
	g_autoptr(GDateTime) date = g_date_time_new_from_unix_utc((gint64)(time / NS_PER_SECOND));
	g_autofree char *text = g_date_time_format(date, format);

	g_string_append(name, text);
}

char *file_name_expand(const char *pattern, uint32_t number, uint64_t time, const char *event)
{
	GString *name = g_string_new(nullptr);

	for (const char *at = pattern; *at; at++) {
		if (*at != '%' || !at[1] || !strchr("nte%", at[1])) {
			g_string_append_c(name, *at);
			continue;
		}
		switch (*++at) {
		case 'n':
			g_string_append_printf(name, "%u", number);
			break;
		case 't':
			append_time(name, time, "%Y%m%dT%H%M%S");
			g_string_append_printf(name, ".%03uZ",
			                       (unsigned int)(time / NS_PER_MS % 1000));
			break;
		case 'e':
			for (const char *c = event; *c; c++)
				g_string_append_c(name, *c == '/' || *c == ' ' ? '_' : *c);
			break;
		default:
			g_string_append_c(name, '%');
		}
	}
	return g_string_free(name, false);
}

static char *first_free_name(const char *prefix, const char *ending)
{
	g_autoptr(GString) stem = g_string_new(prefix);

	append_time(stem, clock_to_wall(clock_now()), "hybtrace-%Y%m%d-%H%M%S");
	/* Two runs may start in the same second. */
	g_string_append_printf(stem, "-%d", getpid());

	char *name = g_strconcat(stem->str, ending, nullptr);

	for (unsigned int n = 2; g_file_test(name, G_FILE_TEST_EXISTS); n++) {
		g_free(name);
		name = g_strdup_printf("%s-%u%s", stem->str, n, ending);
	}
	return name;
}

char *file_name_invent(const char *ending)
{
	g_autofree char *here = first_free_name("", ending);
	g_autofree char *temporary = g_strconcat(g_get_tmp_dir(), "/", nullptr);

	return atomic_file_check(here, nullptr) ? g_steal_pointer(&here)
	                                        : first_free_name(temporary, ending);
}
