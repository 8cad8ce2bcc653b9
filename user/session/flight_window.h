/* Counts the samples of a flight recorder's window. */
#pragma once

#include "lane.h"
#include "session/ledger.h"

struct flight_window {
	const GArray *samples; /* struct flight_sample, as read from the rings */
	uint64_t start;
	/* Whether older samples were written since the last snapshot, and have expired. */
	bool has_expired_samples;
};

/*
 * Adds each sample from window->start on to `ledger`, on `buffer_index`, or else to its event's
 * losses. `event_stats` are the kernel's since the last snapshot, one for each of `event_count`
 * events. Expired samples are added to `filtered`.
 */
void flight_window_count(const struct flight_window *window, Ledger *ledger, unsigned buffer_index,
                         struct tally *event_stats, unsigned event_count);
