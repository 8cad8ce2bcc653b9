/* Text that came from a traced program or from a file. */
#pragma once

#include <glib.h>

/*
 * Appends text as valid UTF-8 that no terminal acts on: an invalid byte, a control or
 * direction-changing character, and each ASCII character in `also` (may be null) become '?'.
 */
void text_append_inert(GString *out, const char *text, const char *also);

/*
 * Appends text as one field of a CSV row, which a spreadsheet reads as text or a number and never
 * as a formula. As in text_append_inert(), the characters of `separator` become '?'.
 */
void text_append_csv_field(GString *out, const char *text, const char *separator);
