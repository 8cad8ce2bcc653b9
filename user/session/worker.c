#include "session/worker.h"

#include <sys/eventfd.h>

#include "base/clock.h"

/* Merging delays the draining thread, so a worker that is only busy may fall further behind. */
static const struct batch_queue_limits queue_limits = {
	.max_batches = 256,
	.max_counts = 1 << 20,
	.max_stalled_counts = 1 << 16,
	.stall_timeout = 2 * NS_PER_SECOND,
	.max_merged_bytes = (size_t)128 << 20,
};

struct Worker {
	ProfileBuilder *builder;
	profile_handler *handle;
	void *data;
	int notify;
	GThread *thread;
	BatchQueue *batches;
	int snapshots_due; /* includes those that have merged into another */
	GError *error;
};

static void hand_over(Worker *worker, Profile *profile)
{
	g_autoptr(GError) error = nullptr;

	if (!worker->handle(profile, worker->data, &error) && !worker->error)
		g_atomic_pointer_set(&worker->error, g_steal_pointer(&error));
	g_atomic_int_add(&worker->snapshots_due, -1);
	eventfd_write(worker->notify, 1);
}

static void *work(void *data)
{
	Worker *worker = data;
	Batch *batch;

	while ((batch = batch_queue_pop(worker->batches))) {
		g_autoptr(Profile) profile = profile_builder_add(worker->builder, batch);

		batch_free(batch);
		if (profile)
			hand_over(worker, profile);
	}
	return nullptr;
}

Worker *worker_start(const Plan *plan, Namer *namer, profile_handler *handle, void *data,
                     int notify)
{
	Worker *worker = g_new(Worker, 1);

	*worker = (Worker){ profile_builder_new(plan, namer), handle, data, notify,
		            .batches = batch_queue_new(&queue_limits) };
	worker->thread = g_thread_new("hybtrace-names", work, worker);
	return worker;
}

void worker_add(Worker *worker, Batch *batch)
{
	if (batch->ends_snapshot)
		g_atomic_int_inc(&worker->snapshots_due);
	batch_queue_push(worker->batches, batch);
}

struct batch_queue_stats worker_get_queue_stats(const Worker *worker)
{
	return batch_queue_get_stats(worker->batches);
}

bool worker_is_caught_up(Worker *worker)
{
	return (uint64_t)g_atomic_int_get(&worker->snapshots_due) ==
	       worker_get_queue_stats(worker).merged_snapshots;
}

const GError *worker_get_error(Worker *worker)
{
	return g_atomic_pointer_get(&worker->error);
}

bool worker_finish(Worker *worker, GError **error)
{
	bool succeeded;

	batch_queue_close(worker->batches);
	g_thread_join(worker->thread);
	succeeded = !worker->error;
	if (!succeeded)
		g_propagate_error(error, worker->error);
	batch_queue_free(worker->batches);
	profile_builder_free(worker->builder);
	g_free(worker);
	return succeeded;
}
