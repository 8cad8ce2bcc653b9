#include "perf/task_monitor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "perf/ring.h"

#define RING_SIZE ((size_t)256 << 10)
#define MAX_READY_COUNT 64

struct TaskMonitor {
	GMutex rings_mutex;
	GPtrArray *rings; /* PerfRing or null, by CPU */
	GArray *pending;  /* struct task_event: read from a ring, but not yet delivered */
	int epoll_fd, stop_fd;
	gboolean must_stop;
	bool has_stopped;
};

struct fork_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
	struct perf_event_header header;
	uint32_t pid, tid;
};

static void watch_fd(const TaskMonitor *monitor, int fd)
{
	epoll_ctl(monitor->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN | EPOLLET });
}

TaskMonitor *task_monitor_new(void)
{
	TaskMonitor *monitor = g_new0(TaskMonitor, 1);

	g_mutex_init(&monitor->rings_mutex);
	monitor->rings = g_ptr_array_new_with_free_func((GDestroyNotify)perf_ring_free);
	monitor->pending = g_array_new(false, false, sizeof(struct task_event));
	monitor->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	monitor->stop_fd = eventfd(0, EFD_CLOEXEC);
	watch_fd(monitor, monitor->stop_fd);
	return monitor;
}

void task_monitor_free(TaskMonitor *monitor)
{
	descriptor_close(&monitor->stop_fd);
	descriptor_close(&monitor->epoll_fd);
	g_array_unref(monitor->pending);
	g_ptr_array_unref(monitor->rings);
	g_mutex_clear(&monitor->rings_mutex);
	g_free(monitor);
}

static bool append_record(const struct perf_event_header *header, void *data)
{
	const struct fork_record *task = (const void *)header;
	const struct comm_record *comm = (const void *)header;
	struct task_event event;

	if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT)
		event = (struct task_event){
			header->type == PERF_RECORD_FORK ? TASK_EVENT_FORK : TASK_EVENT_EXIT,
			(pid_t)task->pid,
			(pid_t)task->tid,
			(pid_t)task->parent_pid,
			(pid_t)task->parent_tid,
		};
	else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC))
		event = (struct task_event){ TASK_EVENT_EXEC, (pid_t)comm->pid, (pid_t)comm->tid };
	else
		return true;
	event.time = perf_record_time(header);
	g_array_append_val((GArray *)data, event);
	return true;
}

/* The caller holds rings_mutex. */
static void read_rings(TaskMonitor *monitor)
{
	for (guint cpu = 0; cpu < monitor->rings->len; cpu++) {
		PerfRing *ring = monitor->rings->pdata[cpu];
		struct task_event loss = { TASK_EVENT_LOSS };

		if (ring && (loss.time = perf_ring_read(ring, append_record, monitor->pending)))
			g_array_append_val(monitor->pending, loss);
	}
}

bool task_monitor_add_cpu(TaskMonitor *monitor, int cpu, size_t max_size, GError **error)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
		.wakeup_watermark = 1,
	};
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&monitor->rings_mutex);
	int fd;

	read_rings(monitor);
	fd = perf_rings_open(monitor->rings, attr, cpu, MIN(RING_SIZE, max_size), error);
	if (fd >= 0)
		watch_fd(monitor, fd);
	return fd >= 0;
}

void task_monitor_discard(TaskMonitor *monitor)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&monitor->rings_mutex);

	read_rings(monitor);
	g_array_set_size(monitor->pending, 0);
}

static int compare_event_times(const void *first, const void *second)
{
	const struct task_event *a = first, *b = second;

	return (a->time > b->time) - (a->time < b->time);
}

/*
 * Moves events to `ready`, and returns whether any remain. One that is later than the start of the
 * read remains, as its cause may be in a ring that had already been read.
 */
static bool take_ready_events(TaskMonitor *monitor, GArray *ready)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&monitor->rings_mutex);
	uint64_t read_time = clock_now();
	GArray *pending = monitor->pending;
	guint ready_count = 0;

	read_rings(monitor);
	g_array_sort(pending, compare_event_times);
	while (ready_count < pending->len &&
	       g_array_index(pending, struct task_event, ready_count).time <= read_time)
		ready_count++;
	g_array_append_vals(ready, pending->data, ready_count);
	g_array_remove_range(pending, 0, ready_count);
	return pending->len;
}

GArray *task_monitor_wait(TaskMonitor *monitor)
{
	g_autoptr(GArray) ready = g_array_new(false, false, sizeof(struct task_event));
	struct epoll_event wakeups[MAX_READY_COUNT];

	while (!monitor->has_stopped) {
		bool has_pending;

		monitor->has_stopped = g_atomic_int_get(&monitor->must_stop);
		has_pending = take_ready_events(monitor, ready);
		if (ready->len)
			return g_steal_pointer(&ready);
		if (!monitor->has_stopped)
			epoll_wait(monitor->epoll_fd, wakeups, MAX_READY_COUNT,
			           has_pending ? 1 : -1);
	}
	return nullptr;
}

void task_monitor_stop(TaskMonitor *monitor)
{
	g_atomic_int_set(&monitor->must_stop, true);
	eventfd_write(monitor->stop_fd, 1);
}
