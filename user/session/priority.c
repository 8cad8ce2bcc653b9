#include "session/priority.h"

#include <glib.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/privileges.h"

#define NICE_BOOST 10
#define READER_PRIORITY 1
#define GOVERNOR_PRIORITY 2
/* The reader's CPU time between two checks. The kernel rounds it up to a scheduler tick. */
#define CHECK_INTERVAL (4 * NS_PER_MS)
#define GOVERNOR_SIGNAL SIGRTMIN

/*
 * A thread that keeps the real-time reader from starving other tasks. The reader cannot do that
 * itself: one record can take it long, and once demoted it may not get the CPU to promote itself.
 */
typedef struct PriorityGovernor {
	pthread_t thread;
	pid_t reader_tid;
	clockid_t reader_clock;
	gboolean must_stop;
} PriorityGovernor;

static bool set_policy(pid_t tid, int policy, int priority)
{
	return sched_setscheduler(tid, policy | SCHED_RESET_ON_FORK,
	                          &(struct sched_param){ priority }) == 0;
}

static sigset_t make_governor_signal_set(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, GOVERNOR_SIGNAL);
	return signals;
}

/* Whenever the reader has used over half of a CPU, it is an ordinary thread for as long again. */
static void govern_reader(PriorityGovernor *governor, timer_t timer)
{
	const struct itimerspec interval = { .it_value.tv_nsec = CHECK_INTERVAL };
	const sigset_t signals = make_governor_signal_set();

	set_policy(governor->reader_tid, SCHED_FIFO, READER_PRIORITY);
	while (!g_atomic_int_get(&governor->must_stop)) {
		uint64_t start = clock_now(), cpu_start = clock_read(governor->reader_clock);

		timer_settime(timer, 0, &interval, nullptr);
		sigwaitinfo(&signals, nullptr);

		uint64_t cpu_time = clock_read(governor->reader_clock) - cpu_start;

		if (2 * cpu_time > clock_now() - start && !g_atomic_int_get(&governor->must_stop)) {
			set_policy(governor->reader_tid, SCHED_OTHER, 0);
			g_usleep(cpu_time / NS_PER_US);
			set_policy(governor->reader_tid, SCHED_FIFO, READER_PRIORITY);
		}
	}
	set_policy(governor->reader_tid, SCHED_OTHER, 0);
}

static void *run_governor(void *data)
{
	PriorityGovernor *governor = data;
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = GOVERNOR_SIGNAL };
	timer_t timer;

	event._sigev_un._tid = gettid();
	if (timer_create(governor->reader_clock, &event, &timer) != 0)
		return nullptr;
	govern_reader(governor, timer);
	timer_delete(timer);
	return nullptr;
}

/* Returns null if real-time priorities are not permitted. */
static PriorityGovernor *governor_start(void)
{
	g_autofree PriorityGovernor *governor = g_new0(PriorityGovernor, 1);
	pthread_attr_t attributes;
	sigset_t all_signals;
	int result;

	governor->reader_tid = gettid();
	pthread_getcpuclockid(pthread_self(), &governor->reader_clock);
	sigfillset(&all_signals);
	sigdelset(&all_signals, PRIVILEGES_SIGNAL);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all_signals);
	pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
	pthread_attr_setschedparam(&attributes, &(struct sched_param){ GOVERNOR_PRIORITY });
	result = pthread_create(&governor->thread, &attributes, run_governor, governor);
	pthread_attr_destroy(&attributes);
	return result == 0 ? g_steal_pointer(&governor) : nullptr;
}

static void governor_stop(PriorityGovernor *governor)
{
	g_atomic_int_set(&governor->must_stop, true);
	pthread_kill(governor->thread, GOVERNOR_SIGNAL);
	pthread_join(governor->thread, nullptr);
	g_free(governor);
}

/*
 * Among thousands of runnable threads no nice value gets a turn before a flood fills the ring. But
 * a real-time thread takes a busy CPU even when another is idle, so mere sampling does without.
 */
struct priority priority_raise(bool can_be_flooded)
{
	struct priority before = { getpriority(PRIO_PROCESS, 0) };

	/* Whoever starts us with a low priority, or a policy of their own, means it. */
	if (can_be_flooded && before.nice <= 0 && sched_getscheduler(0) == SCHED_OTHER)
		before.governor = governor_start();
	if (!before.governor)
		setpriority(PRIO_PROCESS, 0, before.nice - NICE_BOOST);
	return before;
}

void priority_restore(struct priority before)
{
	if (before.governor)
		governor_stop(before.governor);
	setpriority(PRIO_PROCESS, 0, before.nice);
}
