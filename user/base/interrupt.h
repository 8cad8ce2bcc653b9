/*
 * Interruptible waits for anything outside the process: a server, a pipe, a file system.
 *
 * A termination signal ends the run, but the profile must still be symbolized, written and pushed.
 * So the signal does not cancel waits outright: it gives them a shared time budget, within which a
 * responsive peer answers and a stalled one is abandoned. All functions are thread-safe.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The longest that a caller may block between two calls of interrupt_should_abandon_wait(). */
#define INTERRUPT_POLL_INTERVAL_MS 25

/* Starts the time budget. It stays in force until the process exits. */
void interrupt_request(void);

/* Returns true after interrupt_request(), or while SIGINT, SIGTERM or SIGHUP is pending. */
bool interrupt_is_requested(void);

struct interruptible_wait {
	const char *description;
	uint64_t start_time;
	uint64_t interrupt_time; /* when this wait first saw the request; 0 before that */
	uint64_t timeout;        /* counted from interrupt_time */
	bool has_logged_progress;
};

/*
 * `description` completes the progress message "Waiting for ...", which is logged after one second,
 * and must outlive the wait. If it is null, there is no message.
 */
struct interruptible_wait interrupt_begin_wait(const char *description);

/* Returns true if an interrupt is requested and `wait` has used up its share of the budget. */
bool interrupt_should_abandon_wait(struct interruptible_wait *wait);

/* Charges the budget for the time that `wait` has taken since the request. */
void interrupt_end_wait(struct interruptible_wait *wait);

/* One whole wait for poll() `events` on `fd`. Returns false, with errno EINTR, if abandoned. */
bool interrupt_wait_for_fd(int fd, short events, const char *description);

/*
 * Writes all of `data` to `fd`, which may be a blocking pipe, socket or terminal; each stall is a
 * wait. Returns 0 or an errno, which is EINTR if a wait was abandoned.
 */
int interrupt_write_all(int fd, const void *data, size_t size, const char *description);

/*
 * As openat() for writing, where waiting for a FIFO's reader is a wait: errno is EINTR if it was
 * abandoned. The descriptor is non-blocking.
 */
int interrupt_open_for_writing(int directory, const char *name, int flags, const char *description);
