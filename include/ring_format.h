/*
 * The ring that carries records from BPF to user space: many writers, one reader, and no lock.
 *
 * A writer reserves bytes by advancing `producer`, copies its record, and then stores the commit
 * word that precedes it. A record that passes the end of the ring continues into the padding, so
 * none is split.
 */
#pragma once

#include "records.h"

#define RING_COMMIT_SIZE 8
#define RING_SIZE_BITS 20
/* Room for the largest record. */
#define RING_PADDING (RING_COMMIT_SIZE + sizeof(struct user_chain_record))

/* Positions count bytes from the start of the run. */
struct ring_state {
	/* Random, so that a target cannot put a valid commit word into its stack. */
	__u64 secret;
	alignas(64) __u64 producer;
	alignas(64) __u64 consumer;
	alignas(64) __u32 is_wakeup_requested;
	__u32 wakeup_guard; /* 1 while a program may hold the lock of the wake-up ring buffer */
};

/* How far a record of `size` bytes advances the position. */
SHARED_INLINE __u64 ring_get_stride(__u64 size)
{
	return (RING_COMMIT_SIZE + size + 7) & ~7ULL;
}

/* It includes the position, so that bytes left from an earlier pass are not a commit word. */
SHARED_INLINE __u64 ring_make_commit_word(const struct ring_state *state, __u64 position,
                                          __u64 size)
{
	return (position + state->secret) << RING_SIZE_BITS | size;
}
