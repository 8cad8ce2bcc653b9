/* One call of perf_event_open, and what its failure means. */
#pragma once

#include "event/event.h"

/* Where and how to open an event. */
struct perf_request {
	const Event *event;
	const struct event_encoding *encoding;
	const struct event_site *site; /* a probe's; null for the first */
	int pid, cpu;                  /* either may be -1, for all */
	int group_fd;                  /* or -1 to lead a group, which starts disabled */
	bool samples;                  /* overflows at the event's rate; otherwise it only counts */
	bool excludes_idle;
	bool follows_command; /* counts from the task's next exec, in all that it starts */
};

/* Totals of an event. It was multiplexed if `running` is less than `enabled`. */
struct perf_reading {
	uint64_t count;
	uint64_t enabled, running; /* nanoseconds */
};

/* Lifts the soft limit on descriptors to the hard one. False if it was there already. */
bool perf_raise_descriptor_limit(void);

/* The system call, with any retained CAP_SYS_ADMIN. Returns a descriptor, or -1 with errno set. */
int perf_open_attr(const struct perf_event_attr *attr, int pid, int cpu, int group_fd);

/* Whether the thread `tid` has exited, or has begun to. */
bool perf_is_task_exiting(pid_t tid);

/* Returns a descriptor, or -1 with errno set. Raises the soft limit on descriptors if it must. */
int perf_open(const struct perf_request *request);

/* Sets *error to the cause and the remedy of perf_open()'s errno. Yields false. */
bool perf_explain(const struct perf_request *request, int number, GError **error);

/* Adds a descriptor's totals to `sum`. */
void perf_add_reading(int fd, struct perf_reading *sum);

/* Closes descriptors (int), and empties the array. */
void perf_close_all(GArray *fds);

/*
 * Likewise for those of tracepoints, probes and their links. The kernel takes some 50 ms over each
 * event, so more than a few are left to a child process that does nothing else.
 */
void perf_close_slow(GArray *fds);

/* For a forked helper process: closes every descriptor that is not in `sorted_fds`. */
void perf_close_all_except(const int *sorted_fds, unsigned fd_count);

/* The value of /proc/sys/kernel/NAME, or 0. */
int64_t perf_sysctl(const char *name);
