#include "session/targets.h"

#include <poll.h>
#include <pwd.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "base/cpus.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "process/procfs.h"

/* Further processes get a pidfd as earlier ones exit: the run cannot end before then. */
#define MAX_PIDFDS 64
#define MAX_DESCENDANT_SCANS 16

struct task {
	pid_t id;
	bool is_thread;
	int pidfd; /* or -1 */
	uint64_t start_time;
};

struct Targets {
	GArray *alive;     /* struct task */
	GArray *processes; /* Null unless confined */
	bool includes_children;
	unsigned pidfd_count;
	int epoll;
};

bool target_has_command(const struct target_options *options)
{
	return options->command && *options->command;
}

bool target_traces_command(const struct target_options *options, const Filter *filter)
{
	return target_has_command(options) && !options->all && !options->pids && !options->cgroup &&
	       !filter_requires_task(filter);
}

bool target_is_given(const struct target_options *options)
{
	return target_has_command(options) || options->filters || options->pids || options->tids ||
	       options->cpus || options->cgroup || options->user || options->all ||
	       options->custom_filters;
}

/* Appends the IDs in `lists`, the values of -p or -t, to `tasks` (struct filter_task). */
static bool parse_ids(char **lists, bool are_threads, GArray *tasks, GError **error)
{
	if (!lists)
		return true;

	g_autofree char *joined = g_strjoinv(",", lists);
	g_auto(GStrv) ids = g_strsplit(joined, ",", -1);
	const char *field = are_threads ? "tid" : "pid";
	guint64 number;

	for (char **id = ids; *id || id == ids; id++) {
		if (!*id ||
		    !g_ascii_string_to_unsigned(g_strstrip(*id), 10, 1, G_MAXINT, &number, nullptr))
			return fail_usage(error,
			                  "'%s' is not a list of %ss; write it like -%c 123,456",
			                  joined, field, field[0]);
		g_array_append_vals(tasks, &(struct filter_task){ (int)number, are_threads }, 1);
	}
	return true;
}

/* The tasks (struct filter_task) of -p, then those of -t. The caller owns the array. */
static GArray *parse_tasks(const struct target_options *options, GError **error)
{
	g_autoptr(GArray) tasks = g_array_new(false, false, sizeof(struct filter_task));

	if (!parse_ids(options->pids, false, tasks, error) ||
	    !parse_ids(options->tids, true, tasks, error))
		return nullptr;
	return g_steal_pointer(&tasks);
}

static bool add_task_filter(const struct target_options *options, Filter *filter, GError **error)
{
	g_autoptr(GArray) tasks = parse_tasks(options, error);
	g_autoptr(GString) expression = g_string_new(nullptr);

	if (!tasks)
		return false;
	for (guint i = 0; i < tasks->len; i++) {
		const struct filter_task *task = &g_array_index(tasks, struct filter_task, i);

		if (i && task->is_thread == task[-1].is_thread)
			g_string_append_printf(expression, ",%d", task->id);
		else
			g_string_append_printf(expression, "%s%s=%d", i ? " || " : "",
			                       task->is_thread ? "tid" : "pid", task->id);
	}
	/* With --children, BPF selects by descent, which no expression can. */
	return !tasks->len || options->children || filter_add(filter, expression->str, error);
}

static bool check_children_option(const struct target_options *options, const Filter *filter,
                                  GError **error)
{
	if (!options->children)
		return true;
	if (options->tids)
		return fail_usage(error, "--children applies to processes; replace -t with -p PID");
	return options->pids || target_traces_command(options, filter) ||
	       fail_usage(error, "--children requires -p PID");
}

GArray *target_cpus(const struct target_options *options, GError **error)
{
	g_autoptr(GArray) online = cpus_online(error);

	if (!online || !options->cpus)
		return g_steal_pointer(&online);

	g_autoptr(GArray) cpus = cpus_parse(options->cpus, error);

	for (guint i = 0; cpus && i < cpus->len; i++) {
		if (!cpus_contain(online, g_array_index(cpus, int, i))) {
			(void)fail(error,
			           "CPU %d is not online; choose from those that 'lscpu' shows",
			           g_array_index(cpus, int, i));
			return nullptr;
		}
	}
	return g_steal_pointer(&cpus);
}

static bool add_cpus(const struct target_options *options, Filter *filter, GError **error)
{
	g_autoptr(GArray) cpus = target_cpus(options, error);
	g_autofree char *expression = g_strconcat("cpu=", options->cpus, nullptr);

	return cpus && filter_add(filter, expression, error);
}

static bool add_user(const char *user, Filter *filter, GError **error)
{
	const struct passwd *entry = getpwnam(user);
	guint64 uid = entry ? entry->pw_uid : 0;

	if (!entry && !g_ascii_string_to_unsigned(user, 10, 0, G_MAXUINT32, &uid, nullptr))
		return fail_usage(error, "no such user: '%s'; give a login name or a number", user);

	g_autofree char *expression = g_strdup_printf("uid=%" G_GUINT64_FORMAT, uid);

	return filter_add(filter, expression, error);
}

bool target_add_filters(const struct target_options *options, Filter *filter, GError **error)
{
	if (!add_task_filter(options, filter, error) ||
	    (options->cpus && !add_cpus(options, filter, error)) ||
	    (options->user && !add_user(options->user, filter, error)))
		return false;
	if (options->cgroup) {
		g_autofree char *path = filter_quote(options->cgroup);
		g_autofree char *expression = g_strconcat("cgroup=", path, nullptr);

		if (!filter_add(filter, expression, error))
			return false;
	}
	for (char **expression = options->filters; expression && *expression; expression++) {
		if (!filter_add(filter, *expression, error))
			return false;
	}
	return check_children_option(options, filter, error);
}

static void clear_task(void *task)
{
	descriptor_close(&((struct task *)task)->pidfd);
}

/* Whether task->id still refers to the same task, which may be a zombie. */
static bool read_same_task(const struct task *task, struct task_status *status)
{
	return procfs_read_status(task->id, status) && status->start_time == task->start_time;
}

static void open_pidfd(Targets *targets, struct task *task)
{
	struct task_status status;

	if (task->is_thread || task->pidfd >= 0 || targets->pidfd_count == MAX_PIDFDS)
		return;
	task->pidfd = (int)syscall(SYS_pidfd_open, task->id, 0);
	if (!read_same_task(task, &status))
		descriptor_close(&task->pidfd);
	if (task->pidfd < 0)
		return;
	targets->pidfd_count++;
	epoll_ctl(targets->epoll, EPOLL_CTL_ADD, task->pidfd,
	          &(struct epoll_event){ .events = EPOLLIN });
}

static bool has_process(const Targets *targets, pid_t pid)
{
	for (guint i = 0; i < targets->processes->len; i++) {
		if (g_array_index(targets->processes, pid_t, i) == pid)
			return true;
	}
	return false;
}

static bool add_task(Targets *targets, const struct filter_task *wanted, GError **error)
{
	struct task task = { wanted->id, wanted->is_thread, .pidfd = -1 };
	pid_t process = procfs_process_of(task.id);
	struct task_status status;

	if (!process || !procfs_read_status(task.id, &status))
		return fail(error, "no such %s: %d; find its ID with 'ps %s'",
		            wanted->is_thread ? "thread" : "process", task.id,
		            wanted->is_thread ? "-eL" : "-e");
	if (!wanted->is_thread && process != task.id)
		return fail(error,
		            "%d is a thread, not a process; use -t %d, or -p %d for all threads",
		            task.id, task.id, process);
	task.start_time = status.start_time;
	open_pidfd(targets, &task);
	g_array_append_val(targets->alive, task);
	if (!has_process(targets, process))
		g_array_append_val(targets->processes, process);
	return true;
}

Targets *targets_new(const struct target_options *options, const Filter *filter, GError **error)
{
	bool includes_children = options->children && options->pids;
	g_autoptr(GArray) tasks =
		includes_children ? parse_tasks(options, nullptr) : filter_tasks(filter);
	g_autoptr(Targets) targets = g_new0(Targets, 1);

	targets->includes_children = includes_children;
	targets->epoll = epoll_create1(EPOLL_CLOEXEC);
	targets->alive = g_array_new(false, false, sizeof(struct task));
	g_array_set_clear_func(targets->alive, clear_task);
	if (!tasks)
		return g_steal_pointer(&targets);
	targets->processes = g_array_new(false, false, sizeof(pid_t));
	for (guint i = 0; i < tasks->len; i++) {
		if (!add_task(targets, &g_array_index(tasks, struct filter_task, i), error))
			return nullptr;
	}
	return g_steal_pointer(&targets);
}

/* Appends the children of the processes in `members` to it and to targets->processes. */
static void add_children(Targets *targets, GHashTable *members)
{
	g_autoptr(GArray) pids = procfs_list_ids("/proc");

	for (guint i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);
		struct task_status status;

		/* hybtrace descends from the target when that is the shell which started it. */
		if (pid == getpid() || g_hash_table_contains(members, GINT_TO_POINTER(pid)) ||
		    !procfs_read_status(pid, &status) ||
		    !g_hash_table_contains(members, GINT_TO_POINTER(status.parent)))
			continue;
		g_hash_table_add(members, GINT_TO_POINTER(pid));
		g_array_append_val(targets->processes, pid);
	}
}

/*
 * BPF marks a child that is forked after its parent was marked, and the next scan finds one that
 * was forked before. MAX_DESCENDANT_SCANS bounds the loop for a target that forks without pause.
 */
void targets_follow_descendants(Targets *targets, Kernel *kernel)
{
	if (!targets->includes_children)
		return;

	g_autoptr(GHashTable) members = g_hash_table_new(nullptr, nullptr);
	guint marked_count = 0;

	for (unsigned scan_count = 0; marked_count < targets->processes->len; scan_count++) {
		for (; marked_count < targets->processes->len; marked_count++) {
			pid_t pid = g_array_index(targets->processes, pid_t, marked_count);

			g_hash_table_add(members, GINT_TO_POINTER(pid));
			kernel_follow_process(kernel, pid);
		}
		if (scan_count < MAX_DESCENDANT_SCANS)
			add_children(targets, members);
	}
}

void targets_free(Targets *targets)
{
	g_array_unref(targets->alive);
	g_clear_pointer(&targets->processes, g_array_unref);
	descriptor_close(&targets->epoll);
	g_free(targets);
}

const GArray *targets_processes(const Targets *targets)
{
	return targets->processes;
}

int targets_fd(const Targets *targets)
{
	return targets->epoll;
}

bool targets_need_polling(const Targets *targets)
{
	return targets->alive->len && !targets->pidfd_count;
}

static bool has_exited(const struct task *task)
{
	struct task_status status;

	if (task->pidfd >= 0)
		return poll(&(struct pollfd){ task->pidfd, POLLIN }, 1, 0) > 0;
	return !read_same_task(task, &status) || status.has_exited;
}

bool targets_are_gone(Targets *targets)
{
	/* In order, so that the tasks with a pidfd release theirs before the others need one. */
	for (guint i = 0; i < targets->alive->len;) {
		struct task *task = &g_array_index(targets->alive, struct task, i);

		open_pidfd(targets, task);
		if (task->pidfd < 0 && targets->pidfd_count == MAX_PIDFDS)
			break;
		if (has_exited(task)) {
			targets->pidfd_count -= task->pidfd >= 0;
			g_array_remove_index(targets->alive, i);
		} else {
			i++;
		}
	}
	return targets->processes && !targets->alive->len;
}
