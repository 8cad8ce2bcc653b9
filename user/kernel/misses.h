/*
 * Hits that no program handled. The kernel skips a tracepoint's or a kprobe's program while the CPU
 * is in another one or in a map system call, and counts that by program. So that each event has
 * its own count, each but the first of its type is attached through a dispatcher: a program that
 * only tail-calls the shared one.
 */
#pragma once

#include "kernel/kernel.h"

typedef struct MissCounters MissCounters;

/* Call it once the programs of `kernel` are loaded. `events` must outlive the result. */
MissCounters *miss_counters_new(Kernel *kernel, const EventList *events);
void miss_counters_free(MissCounters *counters);

/*
 * Returns the program to attach at site number `site_number` of `type`: the shared program or a
 * dispatcher. Returns a negative errno on failure. `counters` keeps the descriptor.
 */
int miss_counters_get_program(MissCounters *counters, enum program_type type, unsigned site_number);

/* How often the kernel has skipped the event's program since the last call. */
uint64_t miss_counters_take(MissCounters *counters, unsigned event_index);
