#include "runtime/jit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "binary/file_finder.h"
#include "binary/io_helper.h"
#include "binary/io_task.h"
#include "binary/mount_table.h"
#include "binary/path_lookup.h"
#include "binary/untrusted.h"
#include "process/procfs.h"
#include "runtime/jitdump.h"
#include "runtime/perf_map.h"

/*
 * File times lag by up to a tick, and the rest of a process can outlive its main thread a little.
 */
#define TIME_SLACK (50 * NS_PER_MS)
#define UNKNOWN_MAP_SIZE UINT64_MAX

struct Jit {
	pid_t pid;
	/* These are unknown, and `has_identity` is false, if the process had already gone. */
	bool has_identity;
	pid_t own_pid; /* in its own PID namespace */
	uid_t uid;
	uint64_t start_time; /* since 1970 */

	/* Handles from file_cache_hold_handle(), or -1. A background task may set them later. */
	atomic_int directory; /* its /tmp */
	atomic_int dump;
	atomic_bool is_directory_pending, is_dump_pending;
	atomic_int lookup_error;

	_Atomic uint64_t exit_time; /* 0 while it runs */
};

/* The data of an io_task.h task that looks up `path` under the process's root. */
struct lookup_task {
	Jit *jit;
	atomic_bool *is_pending;
	int root;
	char *path;
};

static char *read_status(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
	char *text = nullptr;

	g_file_get_contents(path, &text, nullptr, nullptr);
	return text;
}

/* The last number on a line of /proc/PID/status: the innermost PID, or the filesystem UID. */
static bool last_number(const char *status, const char *key, uint32_t *number)
{
	const char *line = status ? strstr(status, key) : nullptr;
	const char *end = line ? strchr(line + 1, '\n') : nullptr;

	if (end)
		*number = strtoul(g_strrstr_len(line, end - line, "\t"), nullptr, 10);
	return end;
}

static bool read_start_time(Jit *jit)
{
	struct task_status status;

	if (!procfs_read_status(jit->pid, &status))
		return false;

	uint64_t age = clock_read(CLOCK_BOOTTIME) -
	               status.start_time * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));

	jit->start_time = clock_to_wall(clock_now()) - age;
	return true;
}

static void finish_lookup(void *data, int error)
{
	struct lookup_task *task = data;

	if (error)
		task->jit->lookup_error = error;
	*task->is_pending = false;
	jit_unref(task->jit);
	file_cache_release_handle(task->root);
	g_free(task->path);
	g_free(task);
}

static void start_lookup(Jit *jit, const char *path, io_task_function *function,
                         atomic_bool *is_pending)
{
	struct lookup_task *task = g_new(struct lookup_task, 1);

	*task = (struct lookup_task){
		jit_ref(jit), is_pending,
		file_cache_hold_handle(path_lookup_proc_link(jit->pid, "root")), g_strdup(path)
	};
	*is_pending = true;
	io_task_run(function, finish_lookup, task);
}

/* Takes `handle`. Its mount is classified now, while the process still shows its mount table. */
static int hold_handle(const Jit *jit, int handle)
{
	if (handle >= 0)
		mount_table_is_local(handle, jit->pid);
	return file_cache_hold_handle(handle);
}

static bool look_up_directory(void *data)
{
	const struct lookup_task *task = data;

	task->jit->directory =
		hold_handle(task->jit, path_lookup(task->root, task->path, LOOKUP_IN_ROOT));
	return task->jit->directory >= 0;
}

Jit *jit_new(pid_t pid)
{
	Jit *jit = g_atomic_rc_box_new0(Jit);
	g_autofree char *status = read_status(pid);

	jit->pid = pid;
	jit->directory = -1;
	jit->dump = -1;
	jit->has_identity = last_number(status, "\nNSpid:\t", (uint32_t *)&jit->own_pid) &&
	                    last_number(status, "\nUid:\t", &jit->uid) && read_start_time(jit);
	if (jit->has_identity)
		start_lookup(jit, "/tmp", look_up_directory, &jit->is_directory_pending);
	return jit;
}

Jit *jit_ref(Jit *jit)
{
	return g_atomic_rc_box_acquire(jit);
}

static void jit_clear(void *data)
{
	Jit *jit = data;

	file_cache_release_handle(jit->dump);
	file_cache_release_handle(jit->directory);
}

void jit_unref(Jit *jit)
{
	if (jit)
		g_atomic_rc_box_release_full(jit, jit_clear);
}

pid_t jit_pid(const Jit *jit)
{
	return jit->pid;
}

bool jit_is_dump_path(const char *path)
{
	const char *name = strrchr(path, '/');

	return name && g_str_has_prefix(name, "/jit-") && g_ascii_isdigit(name[5]) &&
	       (g_str_has_suffix(name, ".dump") || g_str_has_suffix(name, ".dump (deleted)"));
}

/*
 * Whether the process could have written the file. If not, it is a link to something of another
 * user's, or was left by an earlier process with the same PID.
 */
static bool is_own_file(const Jit *jit, const struct stat *status)
{
	return status->st_nlink <= 1 && (status->st_uid == jit->uid || status->st_uid == 0) &&
	       status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec + TIME_SLACK >=
	               jit->start_time;
}

static bool look_up_dump(void *data)
{
	const struct lookup_task *task = data;
	Jit *jit = task->jit;
	int handle = path_lookup(task->root, task->path, LOOKUP_IN_ROOT);
	struct stat status;

	if (!untrusted_get_status(handle, jit->pid, &status) || !is_own_file(jit, &status))
		descriptor_close(&handle);
	jit->dump = file_cache_hold_handle(handle);
	return jit->dump >= 0;
}

void jit_add_dump(Jit *jit, const char *path, uint64_t start, uint64_t end)
{
	if (jit->is_dump_pending || jit->dump >= 0)
		return;

	g_autofree char *link =
		g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, jit->pid, start, end);
	g_autofree char *target = g_file_read_link(link, nullptr);

	/* A runtime may map the file before it has written anything to it. */
	if (target && jit_is_dump_path(target))
		jit->dump = hold_handle(jit, open(link, O_PATH | O_CLOEXEC));
	if (jit->dump < 0 && jit->has_identity)
		start_lookup(jit, path, look_up_dump, &jit->is_dump_pending);
}

void jit_exited(Jit *jit, uint64_t time)
{
	jit->exit_time = MIN(time, clock_now());
}

bool jit_names_depend_on_time(const Jit *jit)
{
	return jit->is_dump_pending || jit->dump >= 0;
}

/* A later process with the same PID writes over the files of an earlier one. */
static bool is_overwritten(const Jit *jit, const struct stat *status)
{
	return jit->exit_time && file_written_after(status, jit->exit_time + TIME_SLACK);
}

/* Takes `handle`. */
static FILE *open_stream(const Jit *jit, int handle, bool must_check_owner)
{
	g_autoptr(CachedFile) file = untrusted_open(
		handle, &(struct untrusted_options){ .pid = jit->pid, .is_log = true });
	const struct stat *status = file ? cached_file_get_status(file) : nullptr;

	if (!file || (must_check_owner && !is_own_file(jit, status)) || is_overwritten(jit, status))
		return nullptr;

	int fd = cached_file_duplicate(file);
	FILE *stream = fdopen(fd, "r");

	if (!stream)
		descriptor_close(&fd);
	return stream;
}

static int look_up_map(const Jit *jit)
{
	g_autofree char *name = g_strdup_printf("perf-%d.map", jit->own_pid);

	io_task_wait(&jit->is_directory_pending);
	return jit->directory < 0 ? -1 : path_lookup(jit->directory, name, LOOKUP_NO_FOLLOW);
}

uint64_t jit_map_size(const Jit *jit)
{
	struct stat status;

	io_helper_take_error();

	autoclose int handle = look_up_map(jit);

	if (untrusted_get_status(handle, jit->pid, &status))
		return status.st_size;
	return io_helper_take_error() || jit->is_directory_pending ? UNKNOWN_MAP_SIZE : 0;
}

int jit_name(Jit *jit, struct jit_query *queries, size_t count)
{
	io_task_wait(&jit->is_dump_pending);
	io_helper_take_error();

	g_autoptr(FILE) file = open_stream(jit, fcntl(jit->dump, F_DUPFD_CLOEXEC, 0), false);

	if (file)
		jitdump_search(file, queries, count);
	else if (!io_helper_has_error() && (file = open_stream(jit, look_up_map(jit), true)))
		perf_map_search(file, queries, count);
	for (size_t i = 0; i < count; i++) {
		if (queries[i].time == UNKNOWN_MAP_SIZE)
			g_clear_pointer(&queries[i].name, g_free);
	}
	return file ? 0 : io_helper_take_error() ?: jit->lookup_error;
}
