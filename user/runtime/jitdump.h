/* perf's jitdump format: timestamped records of code being loaded and moved. */
#pragma once

#include <stdio.h>

#include "runtime/jit_query.h"

/* Answers queries, sorted by address, with the code that was at each address at its time. */
void jitdump_search(FILE *file, struct jit_query *queries, size_t count);
