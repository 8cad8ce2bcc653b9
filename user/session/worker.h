/*
 * The thread that names and writes, so that neither a debug file nor a slow disk holds up sampling.
 */
#pragma once

#include "session/batch_queue.h"
#include "session/profile_builder.h"

typedef struct Worker Worker;

/* Takes a snapshot, on the worker's thread. It gets later ones even after a failure. */
typedef bool profile_handler(Profile *profile, void *data, GError **error);

/* The thread adds 1 to the eventfd `notify` after each snapshot. */
Worker *worker_start(const Plan *plan, Namer *namer, profile_handler *handle, void *data,
                     int notify);

/* Takes the batch without waiting for the thread. Batches merge if it has fallen far behind. */
void worker_add(Worker *worker, Batch *batch);
struct batch_queue_stats worker_get_queue_stats(const Worker *worker);

/* Whether every snapshot that was added has been handled. */
bool worker_is_caught_up(Worker *worker);

/* The handler's first error, or null. The worker owns it. */
const GError *worker_get_error(Worker *worker);

/* Waits for the last batch and frees the worker. Fails with the handler's first error. */
bool worker_finish(Worker *worker, GError **error);
