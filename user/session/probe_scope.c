#include "session/probe_scope.h"

#include <semaphore.h>
#include <signal.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "perf/open.h"
#include "perf/task_monitor.h"
#include "process/procfs.h"
#include "session/priority.h"

/* A fork inherits events at its start and is reported at its end. */
#define MAX_FORK_DURATION (100 * NS_PER_MS)
/* How long a process without threads is kept, in case its exit was a set-user-ID exec. */
#define EXPIRY_DELAY NS_PER_SECOND
/* Limits the wake-ups that other processes' forks cause. */
#define UNRELATED_EVENT_DELAY_US 250
/* Without descendants, inherited events only bridge a change of anchor, so some threads suffice. */
#define MAX_BRIDGING_EVENTS 1024
/*
 * The kernel takes about 30 us to create each event, under a lock that the targets' forks need.
 * With more sites than this, a scope uses either anchors or inheritance where one of them can do.
 */
#define MAX_SITES_FOR_REDUNDANCY 32

/* Why hits may be missing, as bits. Each is reported once. */
enum gap_cause {
	GAP_NO_INHERITANCE = 1 << 0,
	GAP_PRIVILEGED_EXEC = 1 << 1,
	GAP_SWAPPED_EVENTS = 1 << 2,
	GAP_LOST_EVENTS = 1 << 3,
	GAP_OPEN_FAILURE = 1 << 4,
	GAP_ANCHOR_CHANGE = 1 << 5,
};

struct process {
	pid_t pid;
	GHashTable *threads;   /* TID to whether the thread is known to be exiting */
	uint64_t listing_time; /* `threads` reflects all earlier events */
	uint64_t exit_time;    /* when `threads` became empty, or 0 */

	GArray *anchor_fds;
	pid_t anchor_tid;                        /* 0 if that thread has exited */
	uint64_t first_anchor_time, anchor_time; /* UINT64_MAX for never */
	bool may_have_swapped; /* its inherited events may target other tasks than its threads */
	bool may_lack_probes;  /* such a process lost a thread while it had no anchor */

	/* The originals of the events that it inherits and passes on; shared with its relatives. */
	GArray *inheritable_fds;
	uint64_t inheritable_time; /* when its threads got them; 0 if they were born with them */
};

struct ProbeScope {
	bool includes_descendants;
	bool uses_anchors, uses_inheritance;
	TaskProbes *probes;
	TaskMonitor *monitor;
	GThread *thread;
	sem_t thread_is_ready;

	GHashTable *processes; /* struct process, by PID */
	uint64_t start_time, next_expiry_time;
	/* The latest interval in which a process without an anchor could swap its events. */
	uint64_t swap_start_time, swap_end_time;
	unsigned reported_gaps;
};

static void close_array_element(void *fd)
{
	descriptor_close(fd);
}

static GArray *new_fd_array(void)
{
	GArray *fds = g_array_new(false, false, sizeof(int));

	g_array_set_clear_func(fds, close_array_element);
	return fds;
}

static void free_process(void *data)
{
	struct process *process = data;

	g_array_unref(process->inheritable_fds);
	g_array_unref(process->anchor_fds);
	g_hash_table_unref(process->threads);
	g_free(process);
}

/* Replaces any earlier process with this PID. Takes the reference to `inheritable_fds`. */
static struct process *add_process(ProbeScope *scope, pid_t pid, GArray *inheritable_fds)
{
	struct process *process = g_new(struct process, 1);

	*process = (struct process){
		.pid = pid,
		.threads = g_hash_table_new(nullptr, nullptr),
		.anchor_fds = new_fd_array(),
		.first_anchor_time = UINT64_MAX,
		.anchor_time = UINT64_MAX,
		.inheritable_fds = inheritable_fds,
	};
	g_hash_table_insert(scope->processes, GINT_TO_POINTER(pid), process);
	return process;
}

static struct process *find_process(const ProbeScope *scope, pid_t pid)
{
	return g_hash_table_lookup(scope->processes, GINT_TO_POINTER(pid));
}

static void add_thread(struct process *process, pid_t tid)
{
	g_hash_table_insert(process->threads, GINT_TO_POINTER(tid), GINT_TO_POINTER(false));
	process->exit_time = 0;
}

static bool has_tracefs(const ProbeScope *scope)
{
	return task_probes_get_inheritance_support(scope->probes) != INHERITANCE_UNAVAILABLE;
}

static void report_gap(ProbeScope *scope, enum gap_cause cause, const char *explanation)
{
	if (!(scope->reported_gaps & cause))
		log_warning("some uprobe hits may be missing: %s", explanation);
	scope->reported_gaps |= cause;
}

/* For a process that has run with neither an anchor nor inherited events. */
static void report_late_attach(ProbeScope *scope)
{
	if (!has_tracefs(scope))
		report_gap(scope, GAP_NO_INHERITANCE,
		           "new processes and threads get the probes late, as tracefs is not "
		           "writable; run as root, or grant CAP_DAC_OVERRIDE");
	else if (scope->uses_inheritance)
		report_gap(scope, GAP_PRIVILEGED_EXEC,
		           "a set-user-ID program lost the probes, and ran before they were back; "
		           "run it as its owner, or use --as-root");
	else
		report_gap(
			scope, GAP_ANCHOR_CHANGE,
			"the thread that held the probes exited, and they were moved to another; "
			"add --children, or probe fewer functions");
}

static void report_swap(ProbeScope *scope)
{
	report_gap(scope, GAP_SWAPPED_EVENTS,
	           "a task exited after a fork, at which this kernel can drop the probes of "
	           "another; Linux 6.12 and later do not");
}

static bool is_being_killed(pid_t tid)
{
	struct task_status status;

	return procfs_read_status(tid, &status) && status.is_being_killed;
}

/* Gives `process` an anchor unless it has one, or all of its threads are exiting. */
static bool anchor_process(ProbeScope *scope, struct process *process, GError **error)
{
	guint old_fd_count = process->anchor_fds->len;
	GHashTableIter threads;
	void *tid, *is_exiting;

	/* At exit_group(), other threads can outlive the anchor's, but they run no more code. */
	if (!scope->uses_anchors || process->anchor_tid ||
	    (old_fd_count && is_being_killed(process->pid)))
		return true;
	g_hash_table_iter_init(&threads, process->threads);
	while (!process->anchor_tid && g_hash_table_iter_next(&threads, &tid, &is_exiting)) {
		if (is_exiting || (old_fd_count && is_being_killed(GPOINTER_TO_INT(tid))))
			continue;
		if (task_probes_open(scope->probes, GPOINTER_TO_INT(tid), INHERIT_NONE,
		                     process->anchor_fds, error)) {
			process->anchor_tid = GPOINTER_TO_INT(tid);
			process->anchor_time = clock_now();
			process->first_anchor_time =
				MIN(process->first_anchor_time, process->anchor_time);
			g_array_remove_range(process->anchor_fds, 0, old_fd_count);
		} else if (*error) {
			return false;
		} else {
			g_hash_table_iter_replace(&threads, GINT_TO_POINTER(true));
		}
	}
	return true;
}

/* Succeeds also if the thread has exited. */
static bool open_inheritable_events(ProbeScope *scope, struct process *process, pid_t tid,
                                    GError **error)
{
	if (scope->uses_inheritance)
		task_probes_open(scope->probes, tid,
		                 scope->includes_descendants ? INHERIT_DESCENDANTS
		                                             : INHERIT_THREADS,
		                 process->inheritable_fds, error);
	return !*error;
}

/* Call once a process that was forked at `fork_time`, and could swap events, has its anchor. */
static void extend_swap_interval(ProbeScope *scope, uint64_t fork_time)
{
	if (fork_time > scope->swap_end_time)
		scope->swap_start_time = fork_time;
	scope->swap_end_time = clock_now();
}

/* Whether `tid` had the anchor of `process` at `time`. Such a thread swaps events with no other. */
static bool was_anchor_thread(const struct process *process, pid_t tid, uint64_t time)
{
	return process->anchor_tid == tid && process->anchor_time < time;
}

/* Gives the new task inheritable events, unless it certainly has inherited them from `parent`. */
static bool complete_inheritance(ProbeScope *scope, const struct process *parent,
                                 struct process *process, const struct task_event *fork,
                                 GError **error)
{
	bool is_late = !scope->uses_inheritance || fork->time < parent->inheritable_time;
	bool may_be_late = parent->inheritable_time &&
	                   fork->time < parent->inheritable_time + MAX_FORK_DURATION;

	if (is_late && process != parent && fork->time > scope->start_time)
		report_late_attach(scope);
	if (!scope->includes_descendants || (!is_late && !may_be_late))
		return true;
	if (!open_inheritable_events(scope, process, fork->tid, error))
		return false;
	if (is_late)
		process->inheritable_time = clock_now();
	return true;
}

static void handle_fork(ProbeScope *scope, struct process *parent, const struct task_event *fork,
                        GError **error)
{
	bool can_swap =
		task_probes_get_inheritance_support(scope->probes) == INHERITANCE_SWAPPABLE &&
		!was_anchor_thread(parent, fork->parent_tid, fork->time);
	struct process *process = find_process(scope, fork->pid);

	if (process && fork->time < process->listing_time)
		return;
	if (process != parent && !scope->includes_descendants)
		return;
	parent->may_have_swapped |= can_swap && scope->uses_inheritance;
	if (process != parent)
		process = add_process(scope, fork->pid, g_array_ref(parent->inheritable_fds));
	add_thread(process, fork->tid);
	if (anchor_process(scope, process, error) &&
	    complete_inheritance(scope, parent, process, fork, error) && process != parent &&
	    can_swap)
		extend_swap_interval(scope, fork->time);
}

/*
 * The last thread's exit record also comes at a set-user-ID exec. The process then keeps its
 * anchor, but has no events to pass on.
 */
static void handle_last_exit(ProbeScope *scope, struct process *process, uint64_t time,
                             GError **error)
{
	g_array_unref(process->inheritable_fds);
	process->inheritable_fds = new_fd_array();
	if (perf_is_task_exiting(process->pid)) {
		/* If it was such an exec, the process's later forks and real exit are yet to be
		 * read. */
		process->exit_time = time;
		process->anchor_tid = 0;
		g_array_set_size(process->anchor_fds, 0);
	} else {
		add_thread(process, process->pid);
		open_inheritable_events(scope, process, process->pid, error);
		if (process->first_anchor_time > time)
			report_late_attach(scope);
	}
	process->inheritable_time = clock_now();
}

/* Call when the anchor's thread may have exited. */
static void move_anchor(ProbeScope *scope, struct process *process, GError **error)
{
	if (!process->anchor_tid && anchor_process(scope, process, error) && process->anchor_tid &&
	    !scope->uses_inheritance)
		report_late_attach(scope);
}

static void handle_exit(ProbeScope *scope, struct process *process, const struct task_event *exit,
                        GError **error)
{
	if (exit->time > scope->swap_start_time && exit->time < scope->swap_end_time &&
	    !was_anchor_thread(process, exit->tid, scope->swap_start_time))
		report_swap(scope);
	if (!g_hash_table_remove(process->threads, GINT_TO_POINTER(exit->tid)))
		return;
	if (!g_hash_table_size(process->threads)) {
		handle_last_exit(scope, process, exit->time, error);
		return;
	}
	if (exit->tid == process->anchor_tid) {
		process->anchor_tid = 0;
		move_anchor(scope, process, error);
	}
	if (process->may_have_swapped &&
	    (!process->anchor_tid || process->anchor_time > exit->time))
		process->may_lack_probes = true;
}

/* The thread that runs exec takes over the TID of the first. All others have exited by then. */
static void handle_exec(ProbeScope *scope, struct process *process, GError **error)
{
	g_hash_table_remove_all(process->threads);
	add_thread(process, process->pid);
	if (process->anchor_tid)
		process->anchor_tid = process->pid;
	move_anchor(scope, process, error);
}

/* Returns whether the event concerns a target. */
static bool handle_event(ProbeScope *scope, const struct task_event *event)
{
	bool is_fork = event->kind == TASK_EVENT_FORK;
	struct process *process = find_process(scope, is_fork ? event->parent_pid : event->pid);
	g_autoptr(GError) error = nullptr;

	if (event->kind == TASK_EVENT_LOSS) {
		report_gap(
			scope, GAP_LOST_EVENTS,
			"hybtrace fell behind the machine's forks; run it without nice, and with "
			"CAP_SYS_NICE");
		return false;
	}
	if (is_fork && event->pid == event->tid) {
		const struct process *former = find_process(scope, event->pid);

		/* The PID has been reused. */
		if (former && event->time > former->listing_time)
			g_hash_table_remove(scope->processes, GINT_TO_POINTER(event->pid));
	}
	if (!process)
		return false;
	/* It has run on after its last exit record, so that was a set-user-ID exec. */
	if (process->exit_time && process->first_anchor_time > process->exit_time)
		report_late_attach(scope);
	if (is_fork)
		handle_fork(scope, process, event, &error);
	else if (event->time < process->listing_time)
		return true;
	else if (event->kind == TASK_EVENT_EXIT)
		handle_exit(scope, process, event, &error);
	else
		handle_exec(scope, process, &error);
	/* A fork, an exec or a new anchor shows that the process has run on. */
	if (process->may_lack_probes && (event->kind != TASK_EVENT_EXIT || process->anchor_tid))
		report_swap(scope);
	if (error)
		report_gap(scope, GAP_OPEN_FAILURE, error->message);
	return true;
}

static gboolean is_process_expired(void *pid, void *value, void *data)
{
	const struct process *process = value;
	const ProbeScope *scope = data;

	if (process->exit_time)
		return process->exit_time + 2 * EXPIRY_DELAY < scope->next_expiry_time;
	return (scope->reported_gaps & GAP_LOST_EVENTS) && kill(process->pid, 0) < 0 &&
	       errno == ESRCH;
}

static void *follow_tasks(void *data)
{
	ProbeScope *scope = data;
	/* The sooner a new process has its anchor, the less can go wrong before. */
	struct priority priority = priority_raise(true);

	sem_post(&scope->thread_is_ready);
	for (GArray *events; (events = task_monitor_wait(scope->monitor)); g_array_unref(events)) {
		uint64_t last_time = 0;
		bool concerns_target = false;

		for (guint i = 0; i < events->len; i++) {
			const struct task_event *event =
				&g_array_index(events, struct task_event, i);

			concerns_target |= handle_event(scope, event);
			last_time = event->time;
		}
		if (last_time > scope->next_expiry_time) {
			scope->next_expiry_time = last_time + EXPIRY_DELAY;
			g_hash_table_foreach_remove(scope->processes, is_process_expired, scope);
		}
		if (!concerns_target)
			g_usleep(UNRELATED_EVENT_DELAY_US);
	}
	priority_restore(priority);
	return nullptr;
}

static bool add_running_process(ProbeScope *scope, pid_t pid, bool is_blocked, GError **error)
{
	struct process *process = add_process(scope, pid, new_fd_array());
	g_autofree char *directory = g_strdup_printf("/proc/%d/task", pid);
	uint64_t listing_time = clock_now();
	g_autoptr(GArray) tids = procfs_list_ids(directory);

	process->listing_time = listing_time;
	for (guint i = 0; i < tids->len; i++) {
		pid_t tid = g_array_index(tids, pid_t, i);

		if (perf_is_task_exiting(tid))
			continue;
		add_thread(process, tid);
		if ((scope->includes_descendants ||
		     process->inheritable_fds->len < MAX_BRIDGING_EVENTS) &&
		    !open_inheritable_events(scope, process, tid, error))
			return false;
	}
	if (!is_blocked)
		process->inheritable_time = clock_now();
	return anchor_process(scope, process, error);
}

static void choose_mechanisms(ProbeScope *scope)
{
	enum inheritance_support support = task_probes_get_inheritance_support(scope->probes);
	bool has_few_sites = task_probes_get_site_count(scope->probes) <= MAX_SITES_FOR_REDUNDANCY;

	scope->uses_inheritance =
		has_tracefs(scope) && (scope->includes_descendants || has_few_sites);
	scope->uses_anchors =
		has_few_sites || !scope->uses_inheritance || support != INHERITANCE_RELIABLE;
}

bool probe_scope_start(ProbeScope *scope, const pid_t *pids, unsigned pid_count, bool are_blocked,
                       GError **error)
{
	g_autoptr(GError) cause = nullptr;

	if (!task_probes_get_site_count(scope->probes))
		return true;
	choose_mechanisms(scope);
	for (unsigned i = 0; i < pid_count; i++) {
		if (!add_running_process(scope, pids[i], are_blocked, &cause))
			return fail(error, "%s", cause->message);
	}
	scope->start_time = clock_now();
	scope->thread = g_thread_try_new("probe-scope", follow_tasks, scope, &cause);
	if (!scope->thread)
		return fail(error, "cannot start a thread: %s; raise 'ulimit -u'", cause->message);
	while (sem_wait(&scope->thread_is_ready) < 0)
		;
	return true;
}

ProbeScope *probe_scope_new(bool includes_descendants)
{
	ProbeScope *scope = g_new0(ProbeScope, 1);

	scope->includes_descendants = includes_descendants;
	scope->probes = task_probes_new();
	scope->monitor = task_monitor_new();
	scope->processes = g_hash_table_new_full(nullptr, nullptr, nullptr, free_process);
	sem_init(&scope->thread_is_ready, false, 0);
	return scope;
}

void probe_scope_free(ProbeScope *scope)
{
	task_monitor_stop(scope->monitor);
	g_clear_pointer(&scope->thread, g_thread_join);
	g_hash_table_unref(scope->processes);
	task_monitor_free(scope->monitor);
	task_probes_free(scope->probes);
	sem_destroy(&scope->thread_is_ready);
	g_free(scope);
}

TaskProbes *probe_scope_get_probes(const ProbeScope *scope)
{
	return scope->probes;
}

bool probe_scope_add_cpu(ProbeScope *scope, int cpu, size_t max_ring_size, GError **error)
{
	return task_monitor_add_cpu(scope->monitor, cpu, max_ring_size, error);
}

void probe_scope_discard_events(ProbeScope *scope)
{
	task_monitor_discard(scope->monitor);
}
