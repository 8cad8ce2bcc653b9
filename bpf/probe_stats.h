/* Counts the hits of probes that could not take effect. */
#pragma once

#include "maps.h"

struct probe_stats probe_stats SEC(".data.probes");

SHARED_INLINE void count_untracked_hit(void)
{
	__sync_fetch_and_add(&probe_stats.untracked_hits, 1);
}
