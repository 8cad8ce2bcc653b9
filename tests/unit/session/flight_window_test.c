#include "unit.h"

#include "session/flight_window.h"

enum {
	DEFINED_ID = 1,
	UNDEFINED_ID = 2,
	WINDOW_START = 1000,
	EVENT_COUNT = 2
};

/* Counts one recorded sample of event 0, and `sample` of event 1. Returns the recorded count. */
static uint64_t count_window(struct flight_sample sample, bool has_expired_samples,
                             struct tally event_stats[EVENT_COUNT])
{
	g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct flight_sample));
	g_autoptr(Ledger) ledger = ledger_new();
	struct flight_sample first = { WINDOW_START, DEFINED_ID, .amount = { 1, { 5 } } };

	g_array_append_val(samples, first);
	g_array_append_val(samples, sample);
	ledger_define_stack(ledger, DEFINED_ID, &(Stack){});
	flight_window_count(&(struct flight_window){ samples, WINDOW_START, has_expired_samples },
	                    ledger, 0, event_stats, EVENT_COUNT);

	g_autoptr(GArray) counts = ledger_take(ledger, 0);

	assert_int_equal(counts->len, 1);
	return g_array_index(counts, struct stack_count, 0).amount.samples;
}

static void an_undefined_id_is_lost_for_its_event(void **state)
{
	struct flight_sample sample = { WINDOW_START + 1, UNDEFINED_ID, 1, { 1, { 70 } } };
	struct tally event_stats[EVENT_COUNT] = { { .seen = 1 }, { .seen = 4 } };

	assert_int_equal(count_window(sample, true, event_stats), 1);
	assert_int_equal(event_stats[0].lost.samples + event_stats[0].filtered, 0);
	assert_int_equal(event_stats[1].lost.samples, 1);
	assert_int_equal(event_stats[1].lost.values[0], 70);
	assert_int_equal(event_stats[1].filtered, 3);
}

static void an_expired_sample_is_filtered(void **state)
{
	struct flight_sample sample = { WINDOW_START - 1, UNDEFINED_ID, 1, { 1, { 70 } } };
	struct tally event_stats[EVENT_COUNT] = { { .seen = 1 }, { .seen = 1 } };

	assert_int_equal(count_window(sample, true, event_stats), 1);
	assert_int_equal(event_stats[1].lost.samples, 0);
	assert_int_equal(event_stats[1].filtered, 1);
}

/* The end-to-end tests' check of seen = filtered + recorded + lost relies on this. */
static void a_missing_sample_is_not_hidden_among_the_filtered(void **state)
{
	struct flight_sample sample = { WINDOW_START + 1, DEFINED_ID, 0, { 1, { 5 } } };
	struct tally event_stats[EVENT_COUNT] = { { .seen = 10, .filtered = 4 } };

	assert_int_equal(count_window(sample, false, event_stats), 2);
	assert_int_equal(event_stats[0].filtered, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_undefined_id_is_lost_for_its_event),
		cmocka_unit_test(an_expired_sample_is_filtered),
		cmocka_unit_test(a_missing_sample_is_not_hidden_among_the_filtered),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
