/*
 * The writer's end of the ring in ring_format.h. The kernel's own ring buffer takes a spinlock for
 * each record: a program in an NMI then fails with space to spare, and one on a probe inside the
 * critical section deadlocks. Here that ring buffer only wakes the reader.
 */
#pragma once

#include "maps.h"

/* An attempt fails only if another writer's succeeds. */
#define RING_MAX_ATTEMPTS 65536
#define RING_FULL (-1L)

/* User space sets the value size to settings.ring_size + RING_PADDING. */
ARRAY(ring_data, __u8, 1)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PAGE_SIZE);
} ring_wakeups SEC(".maps");

struct ring_reservation {
	__u64 stride;
	__s64 position;
};

static long ring_try_reserve(__u32 attempt, struct ring_reservation *reservation)
{
	__u64 start = READ_ONCE(control.ring.producer), end = start + reservation->stride;

	if ((__s64)(end - READ_ONCE(control.ring.consumer)) > (__s64)settings.ring_size)
		return 1;
	if (__sync_val_compare_and_swap(&control.ring.producer, start, end) != start)
		return 0;
	reservation->position = (__s64)start;
	return 1;
}

/* Returns the position reserved for a record of `size` bytes, or RING_FULL. */
VERIFIED_ONCE long ring_reserve(__u64 size)
{
	struct ring_reservation reservation = { ring_get_stride(size), RING_FULL };

	bpf_loop(RING_MAX_ATTEMPTS, ring_try_reserve, &reservation, 0);
	return reservation.position;
}

/*
 * A wake-up costs an interrupt, so only an urgent record or a filling ring causes one. The guard
 * admits one program at a time to the ring buffer's lock, which is therefore never contended.
 */
VERIFIED_ONCE long ring_wake_reader(__u32 is_urgent)
{
	struct ring_state *state = &control.ring;

	if (!READ_ONCE(state->is_wakeup_requested) ||
	    (!is_urgent &&
	     READ_ONCE(state->producer) - READ_ONCE(state->consumer) <= settings.ring_size / 8) ||
	    __sync_lock_test_and_set(&state->wakeup_guard, 1))
		return 0;

	void *wakeup = bpf_ringbuf_reserve(&ring_wakeups, sizeof(__u64), 0);

	/* Both come before the wake-up, at which the reader may preempt this program. */
	STORE_RELEASE(state->wakeup_guard, 0);
	if (!wakeup)
		return 0;
	WRITE_ONCE(state->is_wakeup_requested, 0);
	/* The kernel defers the wake-up to an irq_work, so no scheduler lock is taken here. */
	bpf_ringbuf_submit(wakeup, BPF_RB_FORCE_WAKEUP);
	return 0;
}

/* Returns false if the ring is full. Safe in any context. */
SHARED_INLINE bool ring_send(const void *record, __u64 size, bool is_urgent)
{
	__u8 *data = ring_data_at(0);
	__s64 position = data ? ring_reserve(size) : RING_FULL;

	if (position == RING_FULL)
		return false;
	data += bounded(position, settings.ring_size) & ~7ULL;
	bpf_probe_read_kernel(data + RING_COMMIT_SIZE, size, record);
	STORE_RELEASE(*words_at(data), ring_make_commit_word(&control.ring, position, size));
	ring_wake_reader(is_urgent);
	return true;
}
