#include "process/procfs.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/clock.h"

/* Counted from the state, which follows the name. */
#define STAT_PARENT 1
#define STAT_FLAGS 6
#define STAT_START_TIME 19
#define STAT_START_STACK 25
#define STAT_PENDING_SIGNALS 28
#define PF_SIGNALED 0x400

/* Reads a number and the one character that ends it. */
static bool take_number(char **text, int base, char end, uint64_t *number)
{
	char *start = *text;

	*number = strtoull(start, text, base);
	if (*text == start || **text != end)
		return false;
	++*text;
	return true;
}

bool procfs_parse_mapping(char *line, struct announced_mapping *mapping)
{
	struct mapped_file *file = &mapping->file;
	uint64_t major, minor;

	if (!take_number(&line, 16, '-', &file->start) ||
	    !take_number(&line, 16, ' ', &file->end) || strnlen(line, 5) < 5)
		return false;
	mapping->is_code = line[2] == 'x';
	mapping->is_shared = line[3] == 's';
	line += 5;
	if (!take_number(&line, 16, ' ', &mapping->offset) ||
	    !take_number(&line, 16, ':', &major) || !take_number(&line, 16, ' ', &minor) ||
	    !take_number(&line, 10, ' ', &file->inode))
		return false;
	file->device = makedev(major, minor);
	line[strcspn(line, "\n")] = '\0';
	file->path = line + strspn(line, " ");
	return true;
}

static bool read_thread_mappings(pid_t pid, pid_t tid, procfs_mapping_handler *handle, void *data)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", tid);
	struct announced_mapping mapping = { .file = { .pid = pid, .time = clock_now() } };
	FILE *maps = fopen(path, "re");
	g_autofree char *line = nullptr;
	bool has_any = false;
	size_t room = 0;

	if (!maps)
		return false;
	while (getline(&line, &room, maps) > 0) {
		has_any = true;
		if (procfs_parse_mapping(line, &mapping))
			handle(&mapping, data);
	}
	(void)fclose(maps);
	return has_any;
}

pid_t procfs_read_mappings(pid_t pid, procfs_mapping_handler *handle, void *data)
{
	if (read_thread_mappings(pid, pid, handle, data))
		return pid;

	g_autofree char *directory = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GArray) threads = procfs_list_ids(directory);

	for (guint i = 0; i < threads->len; i++) {
		pid_t tid = g_array_index(threads, pid_t, i);

		if (tid != pid && read_thread_mappings(pid, tid, handle, data))
			return tid;
	}
	return 0;
}

bool procfs_read_status(pid_t id, struct task_status *status)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/stat", id);
	g_autofree char *text = nullptr;

	if (!g_file_get_contents(path, &text, nullptr, nullptr) || !strrchr(text, ')'))
		return false;

	g_auto(GStrv) fields = g_strsplit(g_strchug(strrchr(text, ')') + 1), " ", -1);

	if (g_strv_length(fields) <= STAT_PENDING_SIGNALS)
		return false;
	status->has_exited = fields[0][0] == 'Z' || fields[0][0] == 'X';
	status->is_being_killed =
		(strtoull(fields[STAT_PENDING_SIGNALS], nullptr, 10) & 1ULL << (SIGKILL - 1)) ||
		(strtoull(fields[STAT_FLAGS], nullptr, 10) & PF_SIGNALED);
	status->parent = (pid_t)strtol(fields[STAT_PARENT], nullptr, 10);
	status->start_time = strtoull(fields[STAT_START_TIME], nullptr, 10);
	status->first_stack = strtoull(fields[STAT_START_STACK], nullptr, 10);
	return true;
}

pid_t procfs_process_of(pid_t tid)
{
	static const char label[] = "\nTgid:";
	g_autofree char *path = g_strdup_printf("/proc/%d/status", tid);
	g_autofree char *text = nullptr;
	const char *line =
		g_file_get_contents(path, &text, nullptr, nullptr) ? strstr(text, label) : nullptr;

	return line ? (pid_t)strtol(line + strlen(label), nullptr, 10) : 0;
}

GArray *procfs_list_ids(const char *directory)
{
	GArray *ids = g_array_new(false, false, sizeof(pid_t));
	g_autoptr(GDir) entries = g_dir_open(directory, 0, nullptr);
	const char *name;

	while (entries && (name = g_dir_read_name(entries))) {
		pid_t id = (pid_t)strtol(name, nullptr, 10);

		if (id > 0)
			g_array_append_val(ids, id);
	}
	return ids;
}
