/* The options that the tracing commands share. */
#pragma once

#include "session/options.h"

/* --filter, -p, -t, -a, -C, --cgroup, -d and the like. The command is the caller's to set. */
void target_options_add(struct target_options *options, GOptionContext *context);
void target_options_clear(struct target_options *options);

/* Those, and the options for events, stacks and names. */
void session_options_add(struct session_options *options, GOptionContext *context);

/* --interval, --control, the gates and the flight recorder. */
void session_options_add_timing(struct session_options *options, GOptionContext *context);

void session_options_clear(struct session_options *options);
