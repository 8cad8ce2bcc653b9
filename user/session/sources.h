/* The perf events behind a recording, on every CPU that is or comes online. */
#pragma once

#include "perf/flight.h"
#include "perf/sideband.h"
#include "session/plan.h"
#include "session/targets.h"

typedef struct Sources Sources;

/*
 * Opens the side-band rings, which run from now on, and the plan's events, which do not yet.
 * `targets` must outlive the result.
 */
Sources *sources_open(Plan *plan, Targets *targets, GError **error);
void sources_free(Sources *sources);

Sideband *sources_sideband(const Sources *sources);
/* Null unless the plan has a flight recorder. */
Flight *sources_flight(const Sources *sources);

/* Readable when a side-band ring is filling, or a CPU may have come online. */
int sources_fd(const Sources *sources);

/* Gives the events to the kernel side, which must outlive them. */
bool sources_attach(Sources *sources, Kernel *kernel, GError **error);

/* If plan->traces_command: call with the command's process, before it runs exec. */
bool sources_follow_command(Sources *sources, pid_t pid, GError **error);

void sources_set_enabled(Sources *sources, bool enabled);

/* Call when sources_fd() is readable, and with `look_anyway` now and then. */
void sources_follow_cpus(Sources *sources, bool look_anyway);

/* What to multiply the event's counts since the last call by, as it shares its counter. */
double sources_take_scale(Sources *sources, const Event *event);

/* The part of the run so far for which an event has had a counter. Any thread may ask. */
double sources_running_share(const Sources *sources, unsigned event);

/* Samples that the kernel never offered to our programs. Nothing tells whose they were. */
struct gaps {
	uint64_t throttles;
	uint64_t skipped; /* an estimate; 0 unless it stands out from the estimate's error */
};

/* Once the events are disabled: says what gaps an event had, and adds them to `sum`. */
void sources_report_gaps(const Sources *sources, const Event *event, uint64_t seen,
                         struct gaps *sum);

/* Says which events were scaled. */
void sources_report_scaling(const Sources *sources);
