/* What the fuzzers of perf maps and of jitdumps share. */
#pragma once

#include <stdlib.h>

#include "binary/untrusted.h"
#include "runtime/jit_query.h"

typedef void jit_search(FILE *file, struct jit_query *queries, size_t count);

static inline int fuzz_jit_file(jit_search *search, const uint8_t *data, size_t size)
{
	struct jit_query queries[] = {
		{ 0, 0 }, { 0x1000, 12 }, { 0x1008, 25 }, { UINT64_MAX, 1 }
	};
	g_autoptr(FILE) file = size ? fmemopen((void *)data, size, "r") : nullptr;

	if (file)
		search(file, queries, G_N_ELEMENTS(queries));
	for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
		if (queries[i].name && !*queries[i].name)
			abort();
		g_free(queries[i].name);
	}
	return 0;
}
