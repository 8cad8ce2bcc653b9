/* The processes of a profile. Where rows have no PID, each thread name stands for one. */
#pragma once

#include "format/view.h"

struct listed_process {
	int64_t pid;      /* or -1 */
	const char *name; /* that of its busiest thread, or of its main thread if that was seen */
	int64_t value;    /* set by process_list_rank() */
};

typedef struct {
	struct listed_process *items;
	size_t count;
	uint32_t *of_labels; /* for each label set, an index into `items`, or PROFILE_NONE */
} ProcessList;

ProcessList *process_list_new(const Profile *profile);
void process_list_free(ProcessList *processes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessList, process_list_free)

/* Only the processes that have a share of the series, largest first, and no `of_labels`. */
ProcessList *process_list_rank(const View *view, struct series series);
