/* A ring that belongs to a software perf event on one CPU, and the records in it. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdint.h>

typedef struct PerfRing PerfRing;

#define MIN_PERF_RING_SIZE ((size_t)16 << 10)
#define MAX_PERF_RING_SIZE ((size_t)64 << 20)

/*
 * Opens the event for all tasks on `cpu`, with a ring of `size` bytes (a power of two) at that
 * index of `rings`, which owns it. It first frees the ring that was there. With
 * attr.write_backward, new records overwrite the oldest. Returns the event's descriptor, or -1.
 */
int perf_rings_open(GPtrArray *rings, struct perf_event_attr attr, int cpu, size_t size,
                    GError **error);

/* Takes null too. */
void perf_ring_free(PerfRing *ring);

int perf_ring_fd(const PerfRing *ring);

/* Returns false to be given no more records. */
typedef bool perf_record_handler(const struct perf_event_header *record, void *data);

/*
 * Hands over and frees all records, oldest first. If the kernel has dropped any, returns a time
 * before the first of those; else 0. Each record must end with its time.
 */
uint64_t perf_ring_read(PerfRing *ring, perf_record_handler *handle, void *data);

static inline uint64_t perf_record_time(const struct perf_event_header *record)
{
	return ((const uint64_t *)record)[record->size / 8 - 1];
}

/* For a ring that overwrites. A paused one drops what is written to it. */
void perf_ring_pause(PerfRing *ring);

/* Marks where the ring stands, for perf_ring_read_marked(). No writer may be in flight. */
void perf_ring_resume(PerfRing *ring);

/*
 * Hands over the records between the last two marks, newest first, while the kernel goes on
 * writing. Returns false if it ran out of them because older ones have been overwritten.
 */
bool perf_ring_read_marked(PerfRing *ring, perf_record_handler *handle, void *data);
