/* Help with text that the user typed: where it went wrong, and what may have been meant. */
#pragma once

#include <glib.h>

/* Makes *error, which is set, go on to show `text` with a caret under `place`. Yields false. */
bool hint_point_at(GError **error, const char *text, const char *place);

/* "; did you mean a, b or c?" for the `names` (strings) nearest to `typed`, or "". To be freed. */
char *hint_near_names(const char *typed, const GPtrArray *names);
