/* Output names with %n (the snapshot's number), %t (its UTC time), %e (the event) and %%. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Whether the name has the field with this letter. */
bool file_name_has(const char *pattern, char field);

/* `time` is in nanoseconds since 1970. The caller frees the result. */
char *file_name_expand(const char *pattern, uint32_t number, uint64_t time, const char *event);

/* A name that nothing has yet, for a profile that the user did not name. The caller frees it. */
char *file_name_invent(const char *ending);
