/*
 * Uprobes that are opened for each task. The kernel puts such a probe into an address space, and
 * runs its program there, only while a perf event on it targets a live thread of that address
 * space.
 */
#pragma once

#include "event/event.h"

typedef struct TaskProbes TaskProbes;

/* Attaches the program for `site` to `perf_fd`. Sets *link_fd to a descriptor to keep, or -1. */
typedef bool probe_attach_function(void *data, const struct event_site *site, int perf_fd,
                                   int *link_fd, GError **error);

enum probe_inheritance {
	INHERIT_NONE,
	INHERIT_THREADS,
	INHERIT_DESCENDANTS, /* threads and processes */
};

enum inheritance_support {
	/* tracefs is not writable, and an event of the uprobe PMU cannot be inherited. */
	INHERITANCE_UNAVAILABLE,
	/*
	 * Before Linux 6.12: at a context switch, two tasks that have only inherited events may
	 * swap them. The first to exit then destroys the events that target the other.
	 */
	INHERITANCE_SWAPPABLE,
	INHERITANCE_RELIABLE,
};

/* Opens nothing until the first site is added. */
TaskProbes *task_probes_new(void);

/* Close all descriptors from task_probes_open() first. */
void task_probes_free(TaskProbes *probes);

/* `site` and `data` must stay valid until the last task_probes_open(), which may call `attach`. */
bool task_probes_add_site(TaskProbes *probes, const struct event_site *site,
                          probe_attach_function *attach, void *data, GError **error);

unsigned task_probes_get_site_count(const TaskProbes *probes);

/* Valid once a site has been added. */
enum inheritance_support task_probes_get_inheritance_support(const TaskProbes *probes);

/*
 * Opens every site for the thread `tid`, and appends the descriptors (int) to `fds`; closing one
 * also removes its inherited copies. On failure it leaves `fds` unchanged, and sets *error unless
 * the thread has exited.
 */
bool task_probes_open(TaskProbes *probes, pid_t tid, enum probe_inheritance inheritance,
                      GArray *fds, GError **error);
