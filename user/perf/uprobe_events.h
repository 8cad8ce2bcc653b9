/*
 * Uprobes that are defined in tracefs. Unlike those of the uprobe PMU, their perf events can be
 * inherited, but a definition outlives its creator. So a cleanup process deletes the definitions
 * when hybtrace exits, however it exits. If that process is killed too, the definitions remain,
 * in no process, until the next run deletes them.
 */
#pragma once

#include "event/event.h"

typedef struct UprobeEvents UprobeEvents;

/* Returns null, with errno set, if tracefs is not writable or the cleanup process cannot start. */
UprobeEvents *uprobe_events_new(void);

/* Call once all perf events on the definitions are closed, or left to perf_close_slow(). */
void uprobe_events_free(UprobeEvents *definitions);

/*
 * Defines a uprobe at `site`, and stores its tracepoint ID in *id. Returns a perf event on it that
 * is never inherited and puts the probe into no process but the cleanup process, or -1. A BPF
 * program on that event runs for the hits of all events with this ID.
 */
int uprobe_events_define(UprobeEvents *definitions, const struct event_site *site, uint64_t *id,
                         GError **error);
