/* Sets of CPUs, as sorted arrays of int that the caller owns. */
#pragma once

#include <glib.h>

/* Reads a list such as "0-3,8". */
GArray *cpus_parse(const char *list, GError **error);

GArray *cpus_online(GError **error);

bool cpus_contain(const GArray *cpus, int cpu);
