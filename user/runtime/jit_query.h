/* A question to the files that a JIT writes. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A reader gives up on a file that takes more work than reading this many bytes. */
#define JIT_MAX_WORK (UINT64_C(1) << 30)
#define JIT_WORK_PER_ANSWER 32

struct jit_query {
	uint64_t address, time;
	char *name; /* the answer, which the caller frees; start with null */
};
