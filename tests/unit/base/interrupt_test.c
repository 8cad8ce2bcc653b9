#include "unit.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/interrupt.h"

/* Returns the timeout of a new wait, and ends it as if it had lasted that long if `stalls`. */
static uint64_t simulate_wait(bool stalls)
{
	struct interruptible_wait wait = interrupt_begin_wait(nullptr);

	assert_false(interrupt_should_abandon_wait(&wait));
	wait.interrupt_time = stalls ? clock_now() - wait.timeout : 0;
	assert_int_equal(stalls && interrupt_should_abandon_wait(&wait), stalls);
	interrupt_end_wait(&wait);
	return wait.timeout;
}

/* A request is permanent, so one test covers the states in order. */
static void stalled_waits_share_one_budget(void **state)
{
	uint64_t total_timeout = 0;
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	autoclose int reader = ends[0], writer = ends[1];

	assert_int_equal(simulate_wait(false), 0);
	interrupt_request();
	assert_in_range(simulate_wait(false), 900 * NS_PER_MS, NS_PER_SECOND);
	for (int i = 0; i < 5; i++)
		total_timeout += simulate_wait(true);
	assert_in_range(total_timeout, NS_PER_SECOND, 1700 * NS_PER_MS);

	assert_false(interrupt_wait_for_fd(reader, POLLIN, nullptr));
	assert_int_equal(errno, EINTR);
	assert_int_equal(interrupt_write_all(writer, "x", 1, nullptr), 0);
	assert_true(interrupt_wait_for_fd(reader, POLLIN, nullptr));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(stalled_waits_share_one_budget) };

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
