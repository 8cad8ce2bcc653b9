/* What debug information says of an address: the function that runs there, and where in it. */
#pragma once

#include <stdint.h>

/* The most functions, inlined or not, that are reported for one address. */
#define MAX_SOURCE_FRAMES 128

/* The strings belong to the reader that filled it in. */
struct source_frame {
	const char *function; /* Null if unknown */
	const char *file;     /* Null if unknown */
	uint32_t line;        /* 0 if unknown */
};
