#include "perf/uprobe_events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "event/tracepoint.h"
#include "perf/open.h"

#define NAME_FORMAT "hybtrace_%016" PRIx64 "/site_%u"
#define NAME_PATTERN "hybtrace_[0-9a-f]{16}/site_[0-9]+"
#define MAX_NAME_SIZE 64
/* Without "hybtrace" in it, so that `pkill -9 hybtrace` leaves the process to do its job. */
#define CLEANUP_PROCESS_NAME "uprobe-cleanup"

#define FIRST_RETRY_DELAY_US 1000
#define MAX_RETRY_DELAY_US 500000
/* The kernel takes about 0.1 s to release a uprobe, so more are deleted after hybtrace exits. */
#define MAX_AWAITED_DEFINITIONS 16
#define CLEANUP_TIMEOUT_MS 1500

struct UprobeEvents {
	int root_fd;
	int control_fd; /* uprobe_events; O_TRUNC would delete every tool's definitions */
	uint64_t group_id;
	unsigned *definition_count; /* shared with the cleanup process */
	pid_t cleanup_pid;
	int cleanup_socket; /* carries one byte when that process is ready, then only end-of-file */
};

/*
 * Returns false while a perf event still refers to the definition. The kernel checks that only for
 * a name's last probe, so each site must have a name of its own.
 */
static bool delete_definition(int control_fd, const char *name)
{
	char command[MAX_NAME_SIZE + sizeof("-:\n")];
	int length = snprintf(command, sizeof(command), "-:%s\n", name);

	return write(control_fd, command, length) >= 0 || errno != EBUSY;
}

static char *read_tracefs_file(const UprobeEvents *definitions, const char *relative_path)
{
	g_autofree char *path =
		g_strdup_printf("/proc/self/fd/%d/%s", definitions->root_fd, relative_path);
	char *text = nullptr;

	g_file_get_contents(path, &text, nullptr, nullptr);
	return text;
}

/*
 * A live run's definition is busy, and the kernel refuses to delete it, except between its creation
 * and its first perf event. The run holds a shared lock for that time.
 */
static void delete_stale_definitions(const UprobeEvents *definitions)
{
	if (flock(definitions->control_fd, LOCK_EX | LOCK_NB) < 0)
		return;

	g_autofree char *text = read_tracefs_file(definitions, "uprobe_events");
	g_autoptr(GRegex) pattern = g_regex_new("(?<=^p:)" NAME_PATTERN "(?= )",
	                                        G_REGEX_MULTILINE | G_REGEX_RAW, 0, nullptr);
	g_autoptr(GMatchInfo) match = nullptr;

	g_regex_match(pattern, text ?: "", 0, &match);
	for (; g_match_info_matches(match); g_match_info_next(match, nullptr)) {
		g_autofree char *name = g_match_info_fetch(match, 0);

		if (strlen(name) < MAX_NAME_SIZE)
			delete_definition(definitions->control_fd, name);
	}
	flock(definitions->control_fd, LOCK_UN);
}

/* Sets both the comm and the command line, whose size is `command_line_size`. */
static void rename_process(size_t command_line_size)
{
	prctl(PR_SET_NAME, CLEANUP_PROCESS_NAME);
	memset(program_invocation_name, 0, command_line_size);
	g_strlcpy(program_invocation_name, CLEANUP_PROCESS_NAME, command_line_size);
}

[[noreturn]] static void run_cleanup_process(const UprobeEvents *definitions, int socket_fd,
                                             size_t command_line_size)
{
	int kept_fds[] = { MIN(socket_fd, definitions->control_fd),
		           MAX(socket_fd, definitions->control_fd) };
	sigset_t all_signals;
	char byte;

	sigfillset(&all_signals);
	sigprocmask(SIG_BLOCK, &all_signals, nullptr);
	setsid();
	rename_process(command_line_size);
	perf_close_all_except(kept_fds, G_N_ELEMENTS(kept_fds));
	if (chdir("/") < 0 || cap_set_proc(cap_init()) < 0 || write(socket_fd, "", 1) != 1)
		_exit(ERROR_FAILURE);
	while (read(socket_fd, &byte, 1) < 0 && errno == EINTR)
		;
	for (unsigned i = 0; i < *definitions->definition_count; i++) {
		unsigned delay_us = FIRST_RETRY_DELAY_US;
		char name[MAX_NAME_SIZE];

		(void)snprintf(name, sizeof(name), NAME_FORMAT, definitions->group_id, i);
		while (!delete_definition(definitions->control_fd, name)) {
			usleep(delay_us);
			delay_us = MIN(delay_us + delay_us / 4, MAX_RETRY_DELAY_US);
		}
	}
	_exit(0);
}

static bool start_cleanup_process(UprobeEvents *definitions)
{
	void *shared = mmap(nullptr, sizeof(*definitions->definition_count), PROT_READ | PROT_WRITE,
	                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	g_autofree char *command_line = nullptr;
	size_t command_line_size = 0;
	int sockets[2];
	char byte;

	if (shared == MAP_FAILED)
		return false;
	definitions->definition_count = shared;
	g_file_get_contents("/proc/self/cmdline", &command_line, &command_line_size, nullptr);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
		return false;
	definitions->cleanup_pid = fork();
	if (definitions->cleanup_pid == 0)
		run_cleanup_process(definitions, sockets[1], command_line_size);
	definitions->cleanup_socket = sockets[0];
	descriptor_close(&sockets[1]);
	return definitions->cleanup_pid > 0 && read(sockets[0], &byte, 1) == 1;
}

UprobeEvents *uprobe_events_new(void)
{
	UprobeEvents *definitions = g_new(UprobeEvents, 1);
	int saved_errno;

	*definitions = (UprobeEvents){
		.root_fd = tracefs_open_writable_root(),
		.control_fd = -1,
		.group_id = (uint64_t)g_random_int() << 32 | g_random_int(),
		.cleanup_socket = -1,
	};
	if (definitions->root_fd >= 0)
		definitions->control_fd = openat(definitions->root_fd, "uprobe_events",
		                                 O_WRONLY | O_APPEND | O_CLOEXEC);
	if (definitions->control_fd >= 0 && start_cleanup_process(definitions)) {
		delete_stale_definitions(definitions);
		return definitions;
	}
	saved_errno = errno;
	uprobe_events_free(definitions);
	errno = saved_errno;
	return nullptr;
}

void uprobe_events_free(UprobeEvents *definitions)
{
	if (definitions->cleanup_pid > 0) {
		struct pollfd exit_poll = { definitions->cleanup_socket, POLLIN };

		shutdown(definitions->cleanup_socket, SHUT_WR);
		if (*definitions->definition_count <= MAX_AWAITED_DEFINITIONS &&
		    poll(&exit_poll, 1, CLEANUP_TIMEOUT_MS) > 0)
			waitpid(definitions->cleanup_pid, nullptr, 0);
	}
	if (definitions->definition_count)
		munmap(definitions->definition_count, sizeof(*definitions->definition_count));
	descriptor_close(&definitions->cleanup_socket);
	descriptor_close(&definitions->control_fd);
	descriptor_close(&definitions->root_fd);
	g_free(definitions);
}

/* Returns the tracepoint ID, or 0 with errno set. */
static uint64_t write_definition(UprobeEvents *definitions, const struct event_site *site)
{
	/* The syntax has no quoting, so the file is named by its descriptor. */
	autoclose int file_fd = open(site->event->probed, O_PATH | O_CLOEXEC);
	g_autofree char *name = g_strdup_printf(NAME_FORMAT, definitions->group_id,
	                                        (*definitions->definition_count)++);
	g_autofree char *id_path = g_strdup_printf("events/%s/id", name);
	g_autofree char *command =
		g_strdup_printf("p:%s /proc/self/fd/%d:%#" PRIx64 "(%#" PRIx64 ")\n", name, file_fd,
	                        site->offset, site->semaphore);

	if (file_fd < 0 || write(definitions->control_fd, command, strlen(command)) < 0)
		return 0;

	g_autofree char *id_text = read_tracefs_file(definitions, id_path);

	return id_text ? g_ascii_strtoull(id_text, nullptr, 10) : 0;
}

int uprobe_events_define(UprobeEvents *definitions, const struct event_site *site, uint64_t *id,
                         GError **error)
{
	/* enable_on_exec spares the kernel a pass over every process that maps the file. */
	struct event_encoding encoding = { .attr = { .type = PERF_TYPE_TRACEPOINT,
		                                     .size = sizeof(encoding.attr),
		                                     .enable_on_exec = true } };
	struct perf_request request = { site->event, &encoding, .pid = definitions->cleanup_pid,
		                        .cpu = -1, .group_fd = -1 };
	int fd = -1;

	flock(definitions->control_fd, LOCK_SH);
	*id = encoding.attr.config = write_definition(definitions, site);
	if (*id)
		fd = perf_open(&request);
	if (fd < 0)
		perf_explain(&request, errno, error);
	flock(definitions->control_fd, LOCK_UN);
	return fd;
}
