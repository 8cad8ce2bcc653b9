/*
 * The bounded queue from the draining thread to the worker. A push never waits for the worker: past
 * the limits, batches merge, and so do the snapshots that they end. If the merged batch is full
 * too, the samples of new stacks become lost samples of their event.
 */
#pragma once

#include "session/stack.h"

typedef struct BatchQueue BatchQueue;

struct batch_queue_limits {
	unsigned max_batches; /* unmerged ones, as for the next two */
	size_t max_counts;
	/* Replaces max_counts once the oldest batch has waited for stall_timeout without a pop. */
	size_t max_stalled_counts;
	uint64_t stall_timeout;
	size_t max_merged_bytes;
};

/* Totals since the queue was made. */
struct batch_queue_stats {
	uint64_t merged_snapshots; /* those that were joined to the one before */
	uint64_t lost_samples;
	uint64_t lost_unwound_in_user, lost_truncated; /* subsets of lost_samples */
};

BatchQueue *batch_queue_new(const struct batch_queue_limits *limits);
void batch_queue_free(BatchQueue *queue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BatchQueue, batch_queue_free)

/* Takes the batch. Only one thread may call this and batch_queue_get_stats(). */
void batch_queue_push(BatchQueue *queue, Batch *batch);
struct batch_queue_stats batch_queue_get_stats(const BatchQueue *queue);

/* Marks the end of the batches. */
void batch_queue_close(BatchQueue *queue);

/* Waits for the oldest batch, which the caller frees. Returns null once closed and empty. */
Batch *batch_queue_pop(BatchQueue *queue);
