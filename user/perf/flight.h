/* The flight recorder's rings: BPF writes a sample at a time, and the oldest are overwritten. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "records.h"

typedef struct Flight Flight;

/* `rate` is how many samples a second one CPU may give, or 0 if there is no telling. */
Flight *flight_new(uint64_t duration, uint64_t rate);
void flight_free(Flight *flight);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flight, flight_free)

/* Opens or replaces the ring of `cpu`, with at most `max_size` bytes. */
bool flight_add_cpu(Flight *flight, int cpu, size_t max_size, GError **error);

/* The event for BPF to write to on a CPU that has been added. `flight` owns it. */
int flight_get_fd(const Flight *flight, int cpu);

/* Stops the rings. Writers may still be in flight, and those that come later fail. */
void flight_pause(Flight *flight);

/* Call once no writer is in flight. It notes where each ring stands. */
void flight_resume(Flight *flight);

/*
 * Appends the samples from between `since` and the last pause to an array of struct flight_sample.
 * Returns the time from which on none has been overwritten, `since` at the earliest.
 */
uint64_t flight_read(Flight *flight, uint64_t since, GArray *samples);
