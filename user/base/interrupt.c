#include "base/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define PROGRESS_DELAY NS_PER_SECOND
#define TOTAL_BUDGET (1400 * NS_PER_MS)
/* Every wait gets this much free of charge, so a responsive peer is served after a stalled one. */
#define MIN_TIMEOUT (50 * NS_PER_MS)

static atomic_bool is_requested;
static _Atomic int64_t remaining_budget = TOTAL_BUDGET;

void interrupt_request(void)
{
	is_requested = true;
}

bool interrupt_is_requested(void)
{
	sigset_t pending;

	/* The thread that reads the signals may be the one that is waiting. */
	if (!is_requested && sigpending(&pending) == 0 &&
	    (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
	     sigismember(&pending, SIGHUP)))
		interrupt_request();
	return is_requested;
}

struct interruptible_wait interrupt_begin_wait(const char *description)
{
	return (struct interruptible_wait){ description, clock_now() };
}

bool interrupt_should_abandon_wait(struct interruptible_wait *wait)
{
	uint64_t now = clock_now();

	if (!wait->interrupt_time && interrupt_is_requested()) {
		int64_t budget = remaining_budget;

		/* A third of the budget is left for the waits that follow. */
		wait->interrupt_time = now;
		wait->timeout = MIN_TIMEOUT + (uint64_t)MAX(budget, 0) * 2 / 3;
	}
	if (wait->interrupt_time)
		return now - wait->interrupt_time >= wait->timeout;
	if (wait->description && !wait->has_logged_progress &&
	    now - wait->start_time >= PROGRESS_DELAY) {
		wait->has_logged_progress = true;
		log_info("Waiting for %s; Ctrl-C ends the wait", wait->description);
	}
	return false;
}

void interrupt_end_wait(struct interruptible_wait *wait)
{
	uint64_t elapsed = wait->interrupt_time ? clock_now() - wait->interrupt_time : 0;

	if (elapsed > MIN_TIMEOUT)
		remaining_budget -= (int64_t)(elapsed - MIN_TIMEOUT);
	wait->interrupt_time = 0;
}

bool interrupt_wait_for_fd(int fd, short events, const char *description)
{
	struct interruptible_wait wait = interrupt_begin_wait(description);
	bool is_ready = false;

	while (!is_ready && !interrupt_should_abandon_wait(&wait))
		is_ready = poll(&(struct pollfd){ fd, events }, 1, INTERRUPT_POLL_INTERVAL_MS) > 0;
	interrupt_end_wait(&wait);
	if (!is_ready)
		errno = EINTR;
	return is_ready;
}

static bool is_sigint_blocked(void)
{
	sigset_t blocked;

	return pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && sigismember(&blocked, SIGINT);
}

int interrupt_write_all(int fd, const void *data, size_t size, const char *description)
{
	struct stat status;
	bool can_stall = fstat(fd, &status) == 0 && !S_ISREG(status.st_mode);

	/* Outside a recording the reader is often a pager, and a message would garble its screen.
	 */
	if (description && can_stall && !is_sigint_blocked())
		description = nullptr;
	for (size_t offset = 0; offset < size;) {
		/* O_NONBLOCK would affect all who share `fd`. POLLOUT promises room for PIPE_BUF.
		 */
		size_t length = can_stall ? MIN(size - offset, PIPE_BUF) : size - offset;
		ssize_t written;

		if (can_stall && !interrupt_wait_for_fd(fd, POLLOUT, description))
			return EINTR;
		written = write(fd, (const char *)data + offset, length);
		if (written >= 0)
			offset += (size_t)written;
		else if (errno != EAGAIN && errno != EINTR)
			return errno;
	}
	return 0;
}

static bool is_fifo(int directory, const char *name)
{
	struct stat status;

	return fstatat(directory, name, &status, 0) == 0 && S_ISFIFO(status.st_mode);
}

int interrupt_open_for_writing(int directory, const char *name, int flags, const char *description)
{
	struct interruptible_wait wait = interrupt_begin_wait(description);
	int fd;

	/* ENXIO means that a FIFO has no reader, but also that a socket cannot be opened. */
	while ((fd = openat(directory, name, flags | O_WRONLY | O_NONBLOCK)) < 0 &&
	       errno == ENXIO && is_fifo(directory, name)) {
		if (interrupt_should_abandon_wait(&wait)) {
			errno = EINTR;
			break;
		}
		poll(nullptr, 0, INTERRUPT_POLL_INTERVAL_MS);
	}
	interrupt_end_wait(&wait);
	return fd;
}
