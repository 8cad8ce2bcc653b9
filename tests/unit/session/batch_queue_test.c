#include "unit.h"

#include "session/batch_queue.h"
#include "session/count_table.h"

#define STACK_COUNT 40
#define EVENT_COUNT 2
#define MAX_BATCHES 4

static const struct batch_queue_limits generous_limits = {
	.max_batches = MAX_BATCHES,
	.max_counts = SIZE_MAX,
	.max_stalled_counts = SIZE_MAX,
	.max_merged_bytes = SIZE_MAX,
};

/* Pushes one sample a batch, at times 1, 2, 3..., and checks what is popped. */
struct model {
	BatchQueue *queue;
	uint64_t time, pushed_end, popped_end;
	uint64_t pushed_snapshots, popped_snapshots;
	uint64_t pushed_weight[EVENT_COUNT], popped_weight[EVENT_COUNT];
	uint64_t recorded, lost, seen;
};

static void push_sample(struct model *model, uint64_t stack_number, bool ends_snapshot)
{
	Store *store = store_new();
	const uint64_t frames[] = { stack_number, 7 };
	const Stack stack = { .key.event = stack_number % EVENT_COUNT,
		              .user = { 1, { .frames = frames, .depth = G_N_ELEMENTS(frames) } } };
	Batch *batch = batch_new(stack_counts_new(), EVENT_COUNT);

	stack_counts_add(batch->counts, &(struct stack_count){ store_stack(store, &stack),
	                                                       .amount = { 1, { stack_number } } });
	store_unref(store);
	g_array_index(batch->tallies, struct batch_tally, stack.key.event).seen = 1;
	model->pushed_weight[stack.key.event] += stack_number;
	model->time++;
	if (ends_snapshot) {
		batch->ends_snapshot = true;
		batch->start = model->pushed_end;
		batch->end = model->pushed_end = model->time;
		model->pushed_snapshots++;
	}
	batch_queue_push(model->queue, batch);
}

/* Returns false at the end of a closed queue. */
static bool pop_batch(struct model *model)
{
	Batch *batch = batch_queue_pop(model->queue);

	if (!batch)
		return false;
	for (guint i = 0; i < batch->counts->len; i++) {
		const struct stack_count *count =
			&g_array_index(batch->counts, struct stack_count, i);

		assert_int_equal(count->amount.values[0],
		                 count->amount.samples * count->stack->user.callers.frames[0]);
		model->recorded += count->amount.samples;
		model->popped_weight[count->stack->key.event] += count->amount.values[0];
	}
	for (guint i = 0; i < EVENT_COUNT; i++) {
		const struct batch_tally *event =
			&g_array_index(batch->tallies, struct batch_tally, i);

		model->seen += event->seen;
		model->lost += event->lost.samples;
		model->popped_weight[i] += event->lost.values[0];
	}
	assert_int_equal(model->seen, model->recorded + model->lost);
	if (batch->ends_snapshot) {
		/* The snapshots are contiguous, and each holds just the samples of its time. */
		assert_int_equal(batch->start, model->popped_end);
		assert_int_equal(batch->end, model->seen);
		model->popped_end = batch->end;
		model->popped_snapshots++;
	}
	batch_free(batch);
	return true;
}

/* Checks that all that was pushed comes out, and frees the queue. Returns the batch count. */
static unsigned drain_queue(struct model *model)
{
	struct batch_queue_stats stats = batch_queue_get_stats(model->queue);
	unsigned batch_count = 0;

	batch_queue_close(model->queue);
	while (pop_batch(model))
		batch_count++;
	assert_int_equal(model->seen, model->time);
	assert_int_equal(model->lost, stats.lost_samples);
	assert_int_equal(model->popped_end, model->pushed_end);
	assert_int_equal(model->popped_snapshots + stats.merged_snapshots, model->pushed_snapshots);
	assert_memory_equal(model->popped_weight, model->pushed_weight,
	                    sizeof(model->pushed_weight));
	batch_queue_free(model->queue);
	return batch_count;
}

/* Returns how many samples were lost. */
static uint64_t run_random_operations(size_t max_merged_bytes)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(14);
	struct batch_queue_limits limits = generous_limits;

	limits.max_merged_bytes = max_merged_bytes;

	struct model model = { batch_queue_new(&limits) };

	for (int step = 0; step < 20000; step++) {
		if (model.seen < model.time && g_rand_int_range(random, 0, 4) == 0)
			pop_batch(&model);
		else
			push_sample(&model, g_rand_int_range(random, 1, STACK_COUNT),
			            g_rand_int_range(random, 0, 3) == 0);
	}
	assert_in_range(drain_queue(&model), 0, MAX_BATCHES + 2);
	assert_true(model.popped_snapshots < model.pushed_snapshots);
	return model.lost;
}

static void merging_keeps_every_sample_in_its_snapshot(void **state)
{
	assert_int_equal(run_random_operations(SIZE_MAX), 0);
}

static void samples_past_the_memory_limit_are_lost_samples_of_their_event(void **state)
{
	assert_int_not_equal(run_random_operations(2000), 0);
}

static void the_lower_count_limit_applies_only_to_a_stalled_consumer(void **state)
{
	struct batch_queue_limits limits = { .max_batches = 100,
		                             .max_counts = 10,
		                             .max_stalled_counts = 3,
		                             .max_merged_bytes = SIZE_MAX };

	for (int is_stalled = 0; is_stalled <= 1; is_stalled++) {
		limits.stall_timeout = is_stalled ? 0 : UINT64_MAX;

		struct model model = { batch_queue_new(&limits) };

		for (int i = 0; i < 50; i++)
			push_sample(&model, 1, true);
		assert_int_equal(drain_queue(&model), (is_stalled ? 3 : 10) + 1);
	}
}

static void kernel_times_separate_only_stacks_with_kernel_frames(void **state)
{
	for (uint64_t kernel_leaf = 0; kernel_leaf <= 1; kernel_leaf++) {
		g_autoptr(CountTable) table = count_table_new();

		for (uint64_t time = 1; time <= 3; time++) {
			const Stack stack = { .kernel.leaf = kernel_leaf, .kernel_time = time };

			count_table_add(table,
			                &(struct stack_count){ &stack, .kernel_until = time },
			                SIZE_MAX);
		}
		assert_int_equal(count_table_get_counts(table)->len, kernel_leaf ? 3 : 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(merging_keeps_every_sample_in_its_snapshot),
		cmocka_unit_test(samples_past_the_memory_limit_are_lost_samples_of_their_event),
		cmocka_unit_test(kernel_times_separate_only_stacks_with_kernel_frames),
		cmocka_unit_test(the_lower_count_limit_applies_only_to_a_stalled_consumer),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
