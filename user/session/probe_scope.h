/*
 * Keeps uprobes in the target processes, and out of all others.
 *
 * New threads and processes inherit the probes' perf events, so they are probed from their first
 * instruction. Inheritance alone is not enough: the kernel destroys inherited events at an exec
 * that raises privileges, and older kernels can destroy those of the wrong task. So a thread
 * follows the targets' forks and gives each process an "anchor": events of its own, on one of its
 * live threads, which last until they are closed. Where neither may have been in place, it logs a
 * warning.
 */
#pragma once

#include "perf/task_probes.h"

typedef struct ProbeScope ProbeScope;

ProbeScope *probe_scope_new(bool includes_descendants);

/* Removes the probes from all processes. */
void probe_scope_free(ProbeScope *scope);

/* Where to add the sites, before probe_scope_start(). */
TaskProbes *probe_scope_get_probes(const ProbeScope *scope);

/* As task_monitor_add_cpu(). */
bool probe_scope_add_cpu(ProbeScope *scope, int cpu, size_t max_ring_size, GError **error);

/* Call before finding the processes to start with: the scope handles the forks from now on. */
void probe_scope_discard_events(ProbeScope *scope);

/*
 * Puts the probes into `pid_count` processes and follows them. Call it once. `are_blocked` says
 * that none of them can fork during the call.
 */
bool probe_scope_start(ProbeScope *scope, const pid_t *pids, unsigned pid_count, bool are_blocked,
                       GError **error);
