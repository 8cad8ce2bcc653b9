/* Cuts what the kernel counts into batches, each of which holds a sample that no other does. */
#pragma once

#include "session/intake.h"
#include "session/sources.h"

typedef struct Recorder Recorder;

/* All must outlive it. `processes` (pid_t) are the only ones that can be sampled, or null. */
Recorder *recorder_new(const Plan *plan, Kernel *kernel, Sources *sources, Namer *namer,
                       const GArray *processes);
void recorder_free(Recorder *recorder);

Intake *recorder_intake(Recorder *recorder);

/* Returns once it has taken effect. The first call starts the first snapshot. */
void recorder_set_enabled(Recorder *recorder, bool enabled);

/*
 * Housekeeping, about twice a second: hands on the counts so far, so that they are named while
 * their files are as they were, and retires what is dead or cold. Returns null for a flight
 * recorder.
 */
Batch *recorder_tick(Recorder *recorder);

/* Whether new stacks come so fast that the next tick should be now. */
bool recorder_wants_tick(const Recorder *recorder);

/* The batch that ends this snapshot; the next begins at the same instant. */
Batch *recorder_snapshot(Recorder *recorder);

struct recorder_totals {
	uint64_t recorded, lost;
	uint64_t unwound_in_kernel, unwound_in_user, truncated;
	uint64_t bytes_from_kernel, map_bytes;
	uint64_t mapping_losses;
	struct gaps gaps;
	uint64_t longest_pause; /* of the flight recorder's rings, in nanoseconds */
};

/* After the last snapshot: says what the kernel never offered, and adds that to the totals. */
void recorder_report_gaps(Recorder *recorder);

/* Of all batches so far. */
struct recorder_totals recorder_totals(const Recorder *recorder);
