/* What a recording is asked to do, as the user typed it. All zeros is the default. */
#pragma once

#include <glib.h>

#include "symbol/namer.h"

/* What is traced, and for how long. Counting takes the same. */
struct target_options {
	char **command; /* Null or empty if there is none */
	char **filters;
	char **pids, **tids;
	char *cpus;
	char *cgroup, *user;
	gboolean all, idle, as_root, children;
	char *duration;
	char **custom_filters, **custom_settings, **custom_dumps;
};

struct session_options {
	struct target_options target;

	char **events;
	char *periods, *frequencies;
	char *weight;
	bool only_totals; /* see event_list_count() */

	char *stacks, *unwind;
	char *max_depth;
	gboolean no_python;
	struct namer_options names;

	char *interval;
	gboolean paused;
	char *control;
	char *gate, *gate_on, *gate_off;
	char *flight, *trigger, *hold_off;
};
