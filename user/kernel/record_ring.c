#include "kernel/record_ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include "kernel/wait.h"

void record_ring_resize(struct record_ring *ring, Object *object, size_t size)
{
	ring->size = size;
	object_set_value_size(object, "ring_data", size + RING_PADDING);
	object_resize(object, "ring_wakeups", (unsigned)sysconf(_SC_PAGESIZE));
}

bool record_ring_map(struct record_ring *ring, Object *object, struct ring_state *state,
                     GError **error)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	ring->state = state;
	state->secret = (uint64_t)g_random_int() << 32 | g_random_int();
	ring->data = object_map_memory(object, "ring_data", error);
	if (!ring->data)
		return false;
	ring->wakeup_consumer =
		object_map_pages(object, "ring_wakeups", 0, page, PROT_READ | PROT_WRITE, error);
	if (!ring->wakeup_consumer)
		return false;
	ring->wakeup_producer =
		object_map_pages(object, "ring_wakeups", page, page, PROT_READ, error);
	return ring->wakeup_producer;
}

uint64_t record_ring_end(const struct record_ring *ring)
{
	return __atomic_load_n(&ring->state->producer, __ATOMIC_ACQUIRE);
}

void record_ring_read(struct record_ring *ring, uint64_t end, record_handler *handle, void *data)
{
	unsigned tries = 0;

	for (uint64_t position = ring->state->consumer; position < end;) {
		const char *start = ring->data + (position & (ring->size - 1));
		/* Pairs with the commit, so that the record's bytes are all there. */
		uint64_t commit_word = __atomic_load_n((const uint64_t *)start, __ATOMIC_ACQUIRE);
		size_t size = commit_word & ((1U << RING_SIZE_BITS) - 1);

		if (commit_word != ring_make_commit_word(ring->state, position, size)) {
			wait_for_program(&tries);
			continue;
		}
		tries = 0;
		handle((const struct record_header *)(start + RING_COMMIT_SIZE), size, data);
		position += ring_get_stride(size);
		/* A writer may overwrite the record only once it has been read. */
		__atomic_store_n(&ring->state->consumer, position, __ATOMIC_RELEASE);
	}
}

void record_ring_request_wakeup(struct record_ring *ring)
{
	__atomic_store_n(ring->wakeup_consumer,
	                 __atomic_load_n(ring->wakeup_producer, __ATOMIC_ACQUIRE),
	                 __ATOMIC_RELEASE);
	__atomic_store_n(&ring->state->is_wakeup_requested, 1, __ATOMIC_SEQ_CST);
}
