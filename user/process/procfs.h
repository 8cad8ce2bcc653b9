/* What /proc says of a process. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "binary/layout.h"

/* Reads a line in place. Leaves file.pid and file.time alone. */
bool procfs_parse_mapping(char *line, struct announced_mapping *mapping);

typedef void procfs_mapping_handler(const struct announced_mapping *mapping, void *data);

/*
 * Hands over each mapping. Returns the thread that it asked, which is not the first if that has
 * exited, or 0 if the process has no memory or is gone.
 */
pid_t procfs_read_mappings(pid_t pid, procfs_mapping_handler *handle, void *data);

struct task_status {
	bool has_exited;
	bool is_being_killed; /* by a signal, or by another thread's exit_group() or exec */
	pid_t parent;
	uint64_t start_time;  /* in clock ticks */
	uint64_t first_stack; /* where exec left the stack pointer */
};

/* False if there is no such process or thread. */
bool procfs_read_status(pid_t id, struct task_status *status);

/* The process that a thread belongs to, or 0 if there is no such thread. */
pid_t procfs_process_of(pid_t tid);

/* The IDs (pid_t) in a directory such as /proc. The caller owns the array. */
GArray *procfs_list_ids(const char *directory);
