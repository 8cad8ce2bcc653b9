#include "session/exit_watchdog.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"

#define PROMPT_DELAY_US (2 * NS_PER_SECOND / NS_PER_US)
#define POLL_INTERVAL_US (INTERRUPT_POLL_INTERVAL_MS * NS_PER_MS / NS_PER_US)

struct ExitWatchdog {
	const struct signals *signals;
	GAsyncQueue *stop_requests;
	GThread *thread;
};

/* Returns true if the watchdog is to stop. */
static bool wait_for_stop(ExitWatchdog *watchdog, uint64_t timeout_us)
{
	return g_async_queue_timeout_pop(watchdog->stop_requests, timeout_us) != nullptr;
}

/* Reads all pending signals. Returns the number of one that ends a run, or 0. */
static int take_termination_signal(const struct signals *signals)
{
	struct signal_event event;
	int number = 0;

	while (signals_next(signals, false, &event))
		number = signal_ends_run(event.number) ? event.number : number;
	return number;
}

static void *watch_signals(void *data)
{
	ExitWatchdog *watchdog = data;

	while (!interrupt_is_requested()) {
		if (wait_for_stop(watchdog, POLL_INTERVAL_US))
			return nullptr;
	}
	if (wait_for_stop(watchdog, PROMPT_DELAY_US))
		return nullptr;
	/* Signals from before the prompt may be duplicates of the first. */
	take_termination_signal(watchdog->signals);
	log_warning("the profile is not written yet; another signal abandons it");
	while (!wait_for_stop(watchdog, POLL_INTERVAL_US)) {
		int number = take_termination_signal(watchdog->signals);

		if (number)
			_exit(SIGNAL_STATUS + number);
	}
	return nullptr;
}

ExitWatchdog *exit_watchdog_start(const struct signals *signals)
{
	ExitWatchdog *watchdog = g_new(ExitWatchdog, 1);

	*watchdog = (ExitWatchdog){ signals, g_async_queue_new() };
	/* If no thread can be created, the profile is still written. */
	watchdog->thread = g_thread_try_new("exit-watchdog", watch_signals, watchdog, nullptr);
	return watchdog;
}

void exit_watchdog_stop(ExitWatchdog *watchdog)
{
	g_async_queue_push(watchdog->stop_requests, watchdog);
	g_clear_pointer(&watchdog->thread, g_thread_join);
	g_async_queue_unref(watchdog->stop_requests);
	g_free(watchdog);
}
