/* A stream of bytes or lines that is unpacked, within limits, if it is gzip'ed. */
#pragma once

#include <glib.h>
#include <stdio.h>

typedef struct Input Input;

/* Borrows the stream and the name, which starts each error message. */
Input *input_new(FILE *stream, const char *name, GError **error);
void input_free(Input *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Input, input_free)

const char *input_name(const Input *input);

/* The first block, without consuming it. */
const char *input_peek(const Input *input, size_t *size);

/* Everything; valid until the input is freed. */
const char *input_read_all(Input *input, size_t *size, GError **error);

/*
 * The next line, without its ending, a byte order mark or trailing blanks. The caller may change
 * it until the next call. Null at the end, and also on failure.
 */
char *input_read_line(Input *input, GError **error);
/* Once input_read_line() has given null: whether it stopped short of the end. */
bool input_has_failed(const Input *input);

/* Fails, naming the limit, if `cost` is more than the bytes read so far allow (read_budget.h). */
bool input_check_cost(const Input *input, double cost, GError **error);

/* Adds `cost` to the work of parsing so far, and checks the sum as input_check_cost() does. */
bool input_add_cost(Input *input, double cost, GError **error);

/* Like fail(), with "NAME:LINE: " in front. */
bool input_fail(const Input *input, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);
