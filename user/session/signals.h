/* The signals that steer a run, read from a descriptor. Make this before any thread. */
#pragma once

#include <glib.h>
#include <signal.h>

/* A process that a signal ends has this status plus the signal's number. */
#define SIGNAL_STATUS 128

struct signals {
	int fd;
	sigset_t former_mask;
	struct sigaction former_child_action;
};

/* Takes over SIGINT, SIGTERM, SIGHUP (unless it is ignored), SIGUSR2 and SIGCHLD. */
bool signals_take(struct signals *signals, GError **error);

/* Gives them back. Safe between fork() and exec(). */
void signals_restore(const struct signals *signals);

struct signal_event {
	int number;
	bool reached_process_group; /* a terminal has sent it to all of our process group */
};

/* The next pending signal. With `wait`, blocks until there is one. */
bool signals_next(const struct signals *signals, bool wait, struct signal_event *event);

static inline bool signal_ends_run(int number)
{
	return number != SIGUSR2 && number != SIGCHLD;
}
