/* Reading saved profiles: pprof, folded stacks and `perf script` text, each plain or gzip'ed. */
#pragma once

#include <stdio.h>

#include "format/view.h"

/* The content decides the format. Errors start with `name`. */
Profile *profile_read(FILE *stream, const char *name, GError **error);

/* "-" is stdin. */
Profile *profile_read_file(const char *path, GError **error);

/* Whether it came from folded text, which has no events, units or labels. */
bool profile_is_folded(const Profile *profile);

/* What is left of a profile once it has been written as folded text and read back. */
Profile *profile_fold(Profile *profile, const struct view_options *options, GError **error);
