/* Compiling a custom filter's C source with the installed clang. */
#pragma once

#include <glib.h>

/* Returns the object. It is built against headers that this binary carries. */
GBytes *custom_source_compile(const char *path, const char *source, GError **error);
