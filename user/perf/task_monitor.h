/* Every fork, exec and exit on the machine, in time order and as soon as it happens. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct TaskMonitor TaskMonitor;

enum task_event_kind {
	TASK_EVENT_FORK, /* of a process or a thread */
	TASK_EVENT_EXEC,
	/* Also follows an exec that raises privileges, which removes the task's perf events. */
	TASK_EVENT_EXIT,
	TASK_EVENT_LOSS, /* events are missing */
};

struct task_event {
	enum task_event_kind kind;
	pid_t pid, tid;
	pid_t parent_pid, parent_tid; /* TASK_EVENT_FORK only */
	uint64_t time;
};

TaskMonitor *task_monitor_new(void);
void task_monitor_free(TaskMonitor *monitor);

/* Opens or replaces the ring of `cpu`, with at most `max_size` bytes. Thread-safe. */
bool task_monitor_add_cpu(TaskMonitor *monitor, int cpu, size_t max_size, GError **error);

/* Drops the events that the rings hold. */
void task_monitor_discard(TaskMonitor *monitor);

/*
 * Blocks until there are events, and returns them (struct task_event) in an array that the caller
 * owns. Returns null once task_monitor_stop() was called and all earlier events are delivered.
 */
GArray *task_monitor_wait(TaskMonitor *monitor);

/* Thread-safe. */
void task_monitor_stop(TaskMonitor *monitor);
