/* Whom a run traces: the shorthands as filter expressions, and the tasks whose end is the run's. */
#pragma once

#include "filter/filter.h"
#include "kernel/kernel.h"
#include "session/options.h"

bool target_has_command(const struct target_options *options);

/*
 * Whether the command is the target. Otherwise it only sets the duration. `filter` is the result of
 * target_add_filters().
 */
bool target_traces_command(const struct target_options *options, const Filter *filter);

/* Whether the options name anything to trace. */
bool target_is_given(const struct target_options *options);

/* The CPUs of -C, which must be online; without it, all that are. The caller owns them. */
GArray *target_cpus(const struct target_options *options, GError **error);

/* Adds the --filter expressions, and those that -p, -t, -C and --cgroup stand for. */
bool target_add_filters(const struct target_options *options, Filter *filter, GError **error);

typedef struct Targets Targets;

/* Opens the tasks to which `options` and `filter` confine the run. Fails if one does not exist. */
Targets *targets_new(const struct target_options *options, const Filter *filter, GError **error);
void targets_free(Targets *targets);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Targets, targets_free)

/* With --children: marks the processes and their live descendants as targets in `kernel`. */
void targets_follow_descendants(Targets *targets, Kernel *kernel);

/*
 * The distinct processes (pid_t) of those tasks, and the descendants that were marked; null if the
 * run is not confined. `targets` owns the array.
 */
const GArray *targets_processes(const Targets *targets);

/* Becomes readable when a process ends. Threads have to be asked after now and then. */
int targets_fd(const Targets *targets);
bool targets_need_polling(const Targets *targets);

/* Whether the run was confined, and all of the tasks that it names have exited. */
bool targets_are_gone(Targets *targets);
