#include "binary/io_task.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "binary/io_helper.h"

#define MAX_THREADS 8
#define MAX_QUEUED_TASKS 4096
#define MAX_WAIT_BUDGET (100 * NS_PER_MS)
#define WAIT_BUDGET_DIVISOR 10
/* Each operation has its own timeout. This one is for a task that is far back in the queue. */
#define PENDING_TIMEOUT (120 * NS_PER_SECOND)

struct task {
	io_task_function *function;
	io_task_callback *callback;
	void *data;
	atomic_bool is_pending;
};

static GMutex mutex;
static GCond task_finished;
static GThreadPool *pool;
static uint64_t wait_budget, refill_time;

static int run_function(io_task_function *function, void *data)
{
	io_helper_take_error();
	return function(data) ? 0 : io_helper_take_error();
}

static void run_in_background(void *data, void *unused)
{
	struct task *task = data;

	/* A pool's threads copy the policy of the draining thread, despite SCHED_RESET_ON_FORK. */
	if ((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_FIFO)
		sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){});
	task->callback(task->data, run_function(task->function, task->data));
	g_mutex_lock(&mutex);
	task->is_pending = false;
	g_cond_broadcast(&task_finished);
	g_mutex_unlock(&mutex);
	g_atomic_rc_box_release(task);
}

/* The caller holds `mutex`. */
static void wait_while_pending(const atomic_bool *is_pending, uint64_t timeout)
{
	gint64 deadline = g_get_monotonic_time() + (gint64)(timeout / NS_PER_US);

	while (*is_pending && g_cond_wait_until(&task_finished, &mutex, deadline))
		continue;
}

/* Returns false if the queue is full. */
static bool submit_and_wait(struct task *task)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	if (!pool)
		pool = g_thread_pool_new(run_in_background, nullptr, MAX_THREADS, false, nullptr);
	if (g_thread_pool_unprocessed(pool) >= MAX_QUEUED_TASKS)
		return false;
	g_thread_pool_push(pool, g_atomic_rc_box_acquire(task), nullptr);

	uint64_t start = clock_now();

	wait_budget =
		MIN(wait_budget + (start - refill_time) / WAIT_BUDGET_DIVISOR, MAX_WAIT_BUDGET);
	wait_while_pending(&task->is_pending, wait_budget);
	refill_time = clock_now();
	wait_budget -= MIN(refill_time - start, wait_budget);
	return true;
}

int io_task_run_locally(io_task_function *function, void *data)
{
	io_helper_set_nonblocking(true);

	int error = run_function(function, data);

	io_helper_set_nonblocking(false);
	return error;
}

void io_task_run(io_task_function *function, io_task_callback *callback, void *data)
{
	int error = io_task_run_locally(function, data);

	if (error != EWOULDBLOCK) {
		callback(data, error);
		return;
	}

	struct task *task = g_atomic_rc_box_new(struct task);

	*task = (struct task){ function, callback, data, true };
	if (!submit_and_wait(task))
		callback(data, ETIMEDOUT);
	g_atomic_rc_box_release(task);
}

void io_task_wait(const atomic_bool *is_pending)
{
	if (!*is_pending)
		return;

	/* The background thread logs what it is waiting for. */
	struct interruptible_wait wait = interrupt_begin_wait(nullptr);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	while (*is_pending && !interrupt_should_abandon_wait(&wait) &&
	       clock_now() - wait.start_time < PENDING_TIMEOUT)
		wait_while_pending(is_pending, INTERRUPT_POLL_INTERVAL_MS * NS_PER_MS);
	interrupt_end_wait(&wait);
}
