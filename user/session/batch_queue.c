#include "session/batch_queue.h"

#include "base/clock.h"
#include "session/count_table.h"

/* A sum of batches; both members are null while it has none. */
struct merged_batch {
	CountTable *table;
	Batch *batch; /* its counts are the table's */
};

struct BatchQueue {
	struct batch_queue_limits limits;
	struct batch_queue_stats stats;
	GMutex lock; /* for all below */
	GCond changed;
	/* In order of age: unmerged batches, those up to the last snapshot's end, those since. */
	GQueue batches;
	struct merged_batch complete, partial;
	size_t queued_counts;   /* in `batches` */
	uint64_t progress_time; /* of the last pop, or of the push that found the queue empty */
	bool is_closed;
};

BatchQueue *batch_queue_new(const struct batch_queue_limits *limits)
{
	BatchQueue *queue = g_new0(BatchQueue, 1);

	queue->limits = *limits;
	g_mutex_init(&queue->lock);
	g_cond_init(&queue->changed);
	return queue;
}

void batch_queue_free(BatchQueue *queue)
{
	batch_queue_close(queue);
	for (Batch *batch; (batch = batch_queue_pop(queue));)
		batch_free(batch);
	g_mutex_clear(&queue->lock);
	g_cond_clear(&queue->changed);
	g_free(queue);
}

/* Empties `merged` and returns its batch, or null if it has none. */
static Batch *take_merged_batch(struct merged_batch *merged)
{
	g_clear_pointer(&merged->table, count_table_free);
	return g_steal_pointer(&merged->batch);
}

static struct batch_tally *get_event_stats(const Batch *batch, unsigned event_index)
{
	return &g_array_index(batch->tallies, struct batch_tally, event_index);
}

static void count_as_lost(BatchQueue *queue, Batch *batch, const struct stack_count *count)
{
	uint64_t samples = count->amount.samples;

	amount_add(&get_event_stats(batch, count->stack->key.event)->lost, &count->amount,
	           MAX_VALUES);
	queue->stats.lost_samples += samples;
	queue->stats.lost_unwound_in_user += count->stack->was_finished_by_us ? samples : 0;
	queue->stats.lost_truncated += count->stack->is_truncated ? samples : 0;
}

/* Adds the samples of `batch` to `merged`, and frees `batch`. */
static void merge_batch(BatchQueue *queue, struct merged_batch *merged, Batch *batch)
{
	if (!merged->table) {
		merged->table = count_table_new();
		merged->batch = batch_new(g_array_ref(count_table_get_counts(merged->table)),
		                          batch->tallies->len);
	}
	for (guint i = 0; i < batch->counts->len; i++) {
		const struct stack_count *count =
			&g_array_index(batch->counts, struct stack_count, i);

		if (!count_table_add(merged->table, count, queue->limits.max_merged_bytes))
			count_as_lost(queue, merged->batch, count);
	}
	for (guint i = 0; i < batch->tallies->len; i++) {
		struct batch_tally *sum = get_event_stats(merged->batch, i);
		const struct batch_tally *part = get_event_stats(batch, i);

		sum->seen += part->seen;
		sum->filtered += part->filtered;
		amount_add(&sum->lost, &part->lost, MAX_VALUES);
	}
	batch_free(batch);
}

static void merge_snapshot_end(BatchQueue *queue, Batch *batch)
{
	uint64_t start = batch->start, end = batch->end;

	if (queue->complete.batch) {
		start = queue->complete.batch->start;
		queue->stats.merged_snapshots++;
		if (queue->partial.batch)
			merge_batch(queue, &queue->complete, take_merged_batch(&queue->partial));
	} else {
		queue->complete = queue->partial;
		queue->partial = (struct merged_batch){};
	}
	merge_batch(queue, &queue->complete, batch);
	queue->complete.batch->ends_snapshot = true;
	queue->complete.batch->start = start;
	queue->complete.batch->end = end;
}

static bool must_merge(const BatchQueue *queue, uint64_t now)
{
	const struct batch_queue_limits *limits = &queue->limits;
	bool is_stalled = now - queue->progress_time >= limits->stall_timeout;

	return queue->complete.batch || queue->partial.batch ||
	       queue->batches.length >= limits->max_batches ||
	       queue->queued_counts >=
	               (is_stalled ? limits->max_stalled_counts : limits->max_counts);
}

void batch_queue_push(BatchQueue *queue, Batch *batch)
{
	g_mutex_lock(&queue->lock);

	uint64_t now = clock_now();

	if (g_queue_is_empty(&queue->batches))
		queue->progress_time = now;
	if (!must_merge(queue, now)) {
		queue->queued_counts += batch->counts->len;
		g_queue_push_tail(&queue->batches, batch);
	} else if (batch->ends_snapshot) {
		merge_snapshot_end(queue, batch);
	} else {
		merge_batch(queue, &queue->partial, batch);
	}
	g_cond_signal(&queue->changed);
	g_mutex_unlock(&queue->lock);
}

struct batch_queue_stats batch_queue_get_stats(const BatchQueue *queue)
{
	return queue->stats;
}

void batch_queue_close(BatchQueue *queue)
{
	g_mutex_lock(&queue->lock);
	queue->is_closed = true;
	g_cond_signal(&queue->changed);
	g_mutex_unlock(&queue->lock);
}

static Batch *take_oldest_batch(BatchQueue *queue)
{
	Batch *batch = g_queue_pop_head(&queue->batches);

	if (!batch)
		return take_merged_batch(&queue->complete) ?: take_merged_batch(&queue->partial);
	queue->queued_counts -= batch->counts->len;
	return batch;
}

Batch *batch_queue_pop(BatchQueue *queue)
{
	Batch *batch;

	g_mutex_lock(&queue->lock);
	while (!(batch = take_oldest_batch(queue)) && !queue->is_closed)
		g_cond_wait(&queue->changed, &queue->lock);
	queue->progress_time = clock_now();
	g_mutex_unlock(&queue->lock);
	return batch;
}
