/*
 * A run's perf events, opened, attached, switched and closed as units. Clock, software, hardware
 * and breakpoint events are opened for all tasks on each CPU. A tracepoint or a probe is opened
 * once, and its program then runs on every CPU from attaching to closing, enabled or not.
 */
#pragma once

#include "event/event.h"
#include "perf/open.h"
#include "perf/task_probes.h"

typedef struct PerfGroups PerfGroups;

struct perf_programs {
	int fds[PROGRAM_TYPES]; /* only those of the types that have sites are used */
	/* Attaches with a cookie. Returns the link's descriptor, or a negative errno. */
	int (*link)(void *data, int program_fd, int perf_fd, uint64_t cookie);
	void *data;
};

/*
 * Opens every event, disabled, on `cpus` (an array of int). The list must outlive the result. A
 * rate above the kernel's limit is lowered in the list, with a warning, so read rates afterwards.
 * Unless `sample_idle` is set, the clocks' programs do not run for an idle CPU. User-space probes
 * are left to `task_probes`; if that is null, they go into every process that maps their file.
 */
PerfGroups *perf_groups_open(EventList *events, const GArray *cpus, bool sample_idle,
                             TaskProbes *task_probes, GError **error);

/*
 * Opens a list that only counts, for a task and all that it starts, from its next exec on. Only
 * events of a shared PMU wait for perf_groups_enable().
 */
PerfGroups *perf_groups_open_for_task(EventList *events, int pid, GError **error);

/* Attaches a program to every site, with the site's number as the cookie. */
bool perf_groups_attach(PerfGroups *groups, const struct perf_programs *programs, GError **error);

/* Starts or stops the events that are opened on each CPU. */
void perf_groups_enable(PerfGroups *groups);
void perf_groups_disable(PerfGroups *groups);

/*
 * Brings a CPU that has come online, for the first time or again, to the state of the others. Its
 * siblings get new descriptors, which count from 0.
 */
bool perf_groups_add_cpu(PerfGroups *groups, int cpu, GError **error);

/* The descriptor on a CPU of an event that only counts, or -1. It stays owned by `groups`. */
int perf_groups_sibling_fd(const PerfGroups *groups, const Event *sibling, int cpu);

/* Totals over all CPUs. All zeros for an event that is not opened on each CPU. */
struct perf_reading perf_groups_read(const PerfGroups *groups, const Event *event);

/* How often the kernel has stopped a sampled event for a while, as it overflowed too fast. */
uint64_t perf_groups_throttles(const PerfGroups *groups, const Event *event);

/* Detaches and closes everything. Programs on many tracepoints run on: see perf_close_slow(). */
void perf_groups_free(PerfGroups *groups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PerfGroups, perf_groups_free)
