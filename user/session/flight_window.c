#include "session/flight_window.h"

void flight_window_count(const struct flight_window *window, Ledger *ledger, unsigned buffer_index,
                         struct tally *event_stats, unsigned event_count)
{
	g_autofree uint64_t *recorded_counts = g_new0(uint64_t, event_count);

	for (guint i = 0; i < window->samples->len; i++) {
		struct flight_sample sample =
			g_array_index(window->samples, struct flight_sample, i);
		const struct stack_count *entry = ledger_meaning(ledger, sample.id);

		if (sample.time < window->start)
			continue;
		if (!entry) {
			amount_add(&event_stats[sample.event].lost, &sample.amount, MAX_VALUES);
			continue;
		}
		if (entry->state != HYBTRACE_STATE_RUNNING)
			sample.amount.values[0] =
				MIN(sample.amount.values[0], sample.time - window->start);
		recorded_counts[sample.event] += sample.amount.samples;
		ledger_count(ledger, buffer_index, sample.id, &sample.amount);
	}
	/* Overwritten samples cannot be counted one by one, so they are the remainder. */
	for (unsigned i = 0; window->has_expired_samples && i < event_count; i++)
		event_stats[i].filtered =
			event_stats[i].seen - event_stats[i].lost.samples - recorded_counts[i];
}
