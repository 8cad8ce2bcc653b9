#include "base/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/text.h"

#define CLEAR_LINE "\r\033[K"

static enum log_level most_verbose = LOG_LEVEL_INFO;
static atomic_bool shows_status;

void log_set_level(enum log_level level)
{
	most_verbose = level;
}

gboolean log_is_enabled(enum log_level level)
{
	return level <= most_verbose;
}

static ssize_t write_to_stderr(void *cookie, const char *data, size_t size)
{
	static atomic_bool is_abandoned;

	if (!is_abandoned && interrupt_write_all(STDERR_FILENO, data, size, nullptr) == EINTR)
		is_abandoned = true;
	return (ssize_t)size;
}

FILE *log_get_stream(void)
{
	static FILE *stream;

	if (g_once_init_enter(&stream)) {
		FILE *opened = fopencookie(nullptr, "w",
		                           (cookie_io_functions_t){ .write = write_to_stderr });

		(void)setvbuf(opened, nullptr, _IONBF, 0);
		g_once_init_leave(&stream, opened);
	}
	return stream;
}

void log_at(enum log_level level, const char *format, ...)
{
	static const char *const prefixes[] = { "hybtrace: ", "", "hybtrace: warning: ", "", "" };
	va_list arguments;

	if (!log_is_enabled(level))
		return;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autoptr(GString) out = g_string_new(prefixes[level]);
	g_auto(GStrv) lines = g_strsplit(g_strchomp(message), "\n", -1);

	for (char **line = lines; *line; line++) {
		text_append_inert(out, *line, nullptr);
		g_string_append_c(out, '\n');
	}
	log_clear_status();
	(void)fputs(out->str, log_get_stream());
}

void log_status(const char *format, ...)
{
	va_list arguments;

	if (!log_is_enabled(LOG_LEVEL_INFO) || tcgetpgrp(STDERR_FILENO) != getpgrp() ||
	    g_strcmp0(g_getenv("TERM"), "dumb") == 0)
		return;
	va_start(arguments, format);
	g_autofree char *status = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	shows_status = true;
	(void)fprintf(log_get_stream(), CLEAR_LINE "%s ", status);
}

void log_clear_status(void)
{
	if (atomic_exchange(&shows_status, false))
		(void)fputs(CLEAR_LINE, log_get_stream());
}
