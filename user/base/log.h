/* Messages for the user, on stderr. Each is made inert and ends its line. Any thread may log. */
#pragma once

#include <glib.h>
#include <stdio.h>

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_RESULT, /* what the user asked to see, where stdout is taken */
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/* Messages past this level are dropped. The default is LOG_LEVEL_INFO. */
void log_set_level(enum log_level level);
gboolean log_is_enabled(enum log_level level);

void log_at(enum log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_result(...) log_at(LOG_LEVEL_RESULT, __VA_ARGS__)
#define log_warning(...) log_at(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* A line that the next message or status replaces. Only a terminal's foreground job shows it. */
void log_status(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_clear_status(void);

/* An unbuffered stream to stderr. Once an interrupt abandons a blocked write, it discards data. */
FILE *log_get_stream(void);
