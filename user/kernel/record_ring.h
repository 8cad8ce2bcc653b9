/* The reader's end of the ring in ring_format.h. */
#pragma once

#include <stdint.h>

#include "kernel/object.h"
#include "ring_format.h"

struct record_ring {
	struct ring_state *state;
	const char *data;
	size_t size;
	/* The positions of the kernel's ring buffer that carries wake-ups. */
	unsigned long *wakeup_consumer;
	const unsigned long *wakeup_producer;
};

typedef void record_handler(const struct record_header *record, size_t size, void *data);

/* Before loading. `size` is a power of two. */
void record_ring_resize(struct record_ring *ring, Object *object, size_t size);

/* After loading. The object keeps the memory mapped. */
bool record_ring_map(struct record_ring *ring, Object *object, struct ring_state *state,
                     GError **error);

/* A position that lies past every record sent so far. It is also the number of bytes sent. */
uint64_t record_ring_end(const struct record_ring *ring);

/* Hands over each record up to `end`, waiting for those that are still being written. */
void record_ring_read(struct record_ring *ring, uint64_t end, record_handler *handle, void *data);

/* Requests one wake-up, at the next urgent record or when the ring fills. */
void record_ring_request_wakeup(struct record_ring *ring);
