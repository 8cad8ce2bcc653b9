/* A run that only reads plain counters, as perf stat does: of a command, or of whole CPUs. */
#pragma once

#include "perf/open.h"
#include "session/options.h"

/* Gets how far each event has advanced in a span, which ended `end` after the start of the run. */
typedef void counting_handler(const struct perf_reading *readings, uint64_t end, uint64_t duration,
                              void *data);

/* Whether these events can be counted for this target without BPF. */
bool counting_suffices(const struct target_options *target, const EventList *events);

/*
 * Counts until the run ends, with a span for each `interval`, which may be null. Returns the
 * command's exit status, or 0, or sets *error.
 */
int counting_run(const struct target_options *target, EventList *events, const char *interval,
                 counting_handler *handle, void *data, GError **error);
