/* How long CPUs have run no task: time for which a clock that leaves out idle owes no sample. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct idle_reading {
	uint64_t nanoseconds; /* in all, to within IDLE_RESOLUTION for each CPU */
	unsigned cpus;
};

#define IDLE_RESOLUTION (30 * UINT64_C(1000000))

/* Since boot, over those of `cpus` (an array of int; null for all) that are online. */
struct idle_reading idle_read(const GArray *cpus);
