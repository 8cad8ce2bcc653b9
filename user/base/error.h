/* Errors are GErrors whose message is one line that gives the cause and then the remedy. */
#pragma once

#include <glib.h>

#define HYBTRACE_ERROR hybtrace_error_quark()
GQuark hybtrace_error_quark(void);

/* A code is also the exit status that it leads to. */
enum error_code {
	ERROR_FAILURE = 1,
	ERROR_USAGE = 2,
	ERROR_NOT_EXECUTABLE = 126,
	ERROR_NOT_FOUND = 127,
};

/* Set *error and yield false, so that a caller can `return fail(error, ...)`. */
#define fail_with(error, code, ...) (g_set_error(error, HYBTRACE_ERROR, code, __VA_ARGS__), false)
#define fail(error, ...) fail_with(error, ERROR_FAILURE, __VA_ARGS__)
#define fail_usage(error, ...) fail_with(error, ERROR_USAGE, __VA_ARGS__)

/* The exit status for an error of any domain. */
int error_exit_status(const GError *error);
