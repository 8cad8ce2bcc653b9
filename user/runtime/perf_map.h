/* perf's map format: lines of "START SIZE NAME", the numbers in hex. */
#pragma once

#include <stdio.h>

#include "runtime/jit_query.h"

/*
 * Answers queries that are sorted by address. Where lines overlap, the last one holds
 * that starts before the query's `time`, which is a size of the file, or 0 for all of it.
 */
void perf_map_search(FILE *file, struct jit_query *queries, size_t count);
