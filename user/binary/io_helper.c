#include "binary/io_helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/interrupt.h"
#include "base/log.h"

/* The timeouts between two messages: normally, after a stall on the device, and for close(). */
#define STALL_TIMEOUT (5 * NS_PER_SECOND)
#define REPEATED_STALL_TIMEOUT (500 * NS_PER_MS)
#define CLOSE_TIMEOUT (500 * NS_PER_MS)
/* For a device that has stalled, once a signal has asked us to exit. */
#define INTERRUPTED_STALL_TIMEOUT (100 * NS_PER_MS)
#define OPERATION_TIMEOUT (60 * NS_PER_SECOND)
/* A stall lasts until its helper has died, and at least this long. */
#define MIN_STALL_DURATION (30 * NS_PER_SECOND)
#define MAX_STALLS_PER_DEVICE 6
#define MAX_STALLS 64

enum message_type {
	MESSAGE_REQUEST,
	MESSAGE_PROGRESS,
	MESSAGE_REPLY,
	MESSAGE_IDLE, /* the descriptors of the request are closed */
};

struct message {
	enum message_type type;
	int error;
	io_operation *operation;
	size_t data_size;
	alignas(max_align_t) char data[IO_HELPER_MAX_DATA_SIZE];
};

struct helper {
	pid_t pid;
	int socket;
	cap_t capabilities; /* those that it inherited */
};

/* A helper that was killed. */
struct killed_helper {
	pid_t pid; /* 0 once it is reaped */
	dev_t device;
	uint64_t file_id;
	uint64_t stall_time; /* 0 if it did not stall */
};

static GMutex mutex;
static GArray *killed_helpers;
static thread_local bool is_thread_nonblocking;
static thread_local int last_error;

/* The transport */

union descriptor_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static bool send_message(int socket, struct message *message, int fd)
{
	struct iovec vector = { message, offsetof(struct message, data) + message->data_size };
	struct msghdr header = { .msg_iov = &vector, .msg_iovlen = 1 };
	union descriptor_control control = { .bytes = {} };

	if (fd >= 0) {
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
			                           .cmsg_level = SOL_SOCKET,
			                           .cmsg_type = SCM_RIGHTS };
		memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) > 0;
}

static bool receive_message(int socket, struct message *message, int *fd)
{
	union descriptor_control control;
	struct iovec vector = { message, sizeof(*message) };
	struct msghdr header = { .msg_iov = &vector,
		                 .msg_iovlen = 1,
		                 .msg_control = &control,
		                 .msg_controllen = sizeof(control) };

	if (TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC)) <= 0)
		return false;
	if (header.msg_flags & MSG_CTRUNC)
		message->error = EMFILE;
	else if (CMSG_FIRSTHDR(&header))
		memcpy(fd, control.bytes + CMSG_LEN(0), sizeof(*fd));
	return true;
}

/* The helper's side. Its socket is its standard input. */

static void send_notification(enum message_type type)
{
	if (!send_message(STDIN_FILENO, &(struct message){ type }, -1))
		_exit(0);
}

void io_helper_report_progress(void)
{
	send_notification(MESSAGE_PROGRESS);
}

/* A helper that outlives us must not keep our BPF maps or our copies of files alive. */
static void unmap_kernel_objects(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX + 128];

	if (!maps)
		return;
	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16);

		if (strstr(line, " anon_inode:") || strstr(line, " /memfd:hybtrace-copy"))
			munmap((void *)start, strtoul(rest + 1, nullptr, 16) - start);
	}
	(void)fclose(maps);
}

[[noreturn]] static void run_helper(int socket, pid_t parent)
{
	struct message message;
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, nullptr);
	prctl(PR_SET_NAME, "hybtrace-io");
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent ||
	    dup2(socket, STDIN_FILENO) < 0 || close_range(STDIN_FILENO + 1, ~0U, 0) != 0)
		_exit(1);
	unmap_kernel_objects();
	for (int handle = AT_FDCWD; receive_message(STDIN_FILENO, &message, &handle);
	     handle = AT_FDCWD) {
		struct io_result result = { .fd = -1, .scratch_fd = -1 };

		message.operation(handle, message.data, &result);
		message.type = MESSAGE_REPLY;
		message.error = result.error;
		if (!send_message(STDIN_FILENO, &message, result.fd))
			break;
		descriptor_close(&result.fd);
		descriptor_close(&result.scratch_fd);
		descriptor_close(&handle);
		send_notification(MESSAGE_IDLE);
	}
	_exit(0);
}

/* The caller's side */

/* `stalled_request` is null if the helper is merely not needed. */
static void kill_helper(struct helper *helper, const struct io_request *stalled_request)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	struct killed_helper killed = { helper->pid };

	if (stalled_request)
		killed = (struct killed_helper){ helper->pid, stalled_request->device,
			                         stalled_request->file_id, clock_now() };
	kill(helper->pid, SIGKILL);
	g_array_append_val(killed_helpers, killed);
	descriptor_close(&helper->socket);
	g_clear_pointer(&helper->capabilities, cap_free);
	helper->pid = 0;
}

static void free_helper(void *data)
{
	struct helper *helper = data;

	if (helper->pid)
		kill_helper(helper, nullptr);
	g_free(helper);
}

static bool start_helper(struct helper *helper)
{
	pid_t parent = getpid(), pid;
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
		return false;
	pid = fork();
	if (pid == 0)
		run_helper(sockets[1], parent);
	descriptor_close(&sockets[1]);
	if (pid < 0)
		descriptor_close(&sockets[0]);
	*helper = (struct helper){ MAX(pid, 0), sockets[0], pid > 0 ? cap_get_proc() : nullptr };
	return pid > 0;
}

static bool has_our_capabilities(const struct helper *helper)
{
	cap_t capabilities = cap_get_proc();
	bool are_equal = cap_compare(capabilities, helper->capabilities) == 0;

	cap_free(capabilities);
	return are_equal;
}

/* Returns null, with errno, if this thread has no helper and cannot fork one. */
static struct helper *get_helper(void)
{
	static GPrivate key = G_PRIVATE_INIT(free_helper);
	struct helper *helper = g_private_get(&key);

	if (!helper) {
		helper = g_new0(struct helper, 1);
		g_private_set(&key, helper);
	}
	/* A helper from before privileges_drop() must not act with the old privileges. */
	if (helper->pid && !has_our_capabilities(helper))
		kill_helper(helper, nullptr);
	return helper->pid || start_helper(helper) ? helper : nullptr;
}

static void reap_helpers(void)
{
	for (guint i = killed_helpers->len; i-- > 0;) {
		struct killed_helper *killed =
			&g_array_index(killed_helpers, struct killed_helper, i);

		if (killed->pid && waitpid(killed->pid, nullptr, WNOHANG) != 0)
			killed->pid = 0;
		if (!killed->pid &&
		    (!killed->stall_time || clock_now() - killed->stall_time >= MIN_STALL_DURATION))
			g_array_remove_index_fast(killed_helpers, i);
	}
}

/* Returns the timeout between two messages, or 0 if `request` is not to be tried. */
static uint64_t choose_timeout(const struct io_request *request)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	unsigned int stall_count = 0, device_stall_count = 0;

	if (!killed_helpers)
		killed_helpers = g_array_new(false, false, sizeof(struct killed_helper));
	reap_helpers();
	for (guint i = 0; i < killed_helpers->len; i++) {
		const struct killed_helper *killed =
			&g_array_index(killed_helpers, struct killed_helper, i);

		stall_count += killed->stall_time != 0;
		if (!killed->stall_time || killed->device != request->device)
			continue;
		if (killed->file_id == request->file_id)
			return 0;
		device_stall_count++;
	}
	if (stall_count >= MAX_STALLS || device_stall_count >= MAX_STALLS_PER_DEVICE)
		return 0;
	if (!device_stall_count)
		return STALL_TIMEOUT;
	return interrupt_is_requested() ? INTERRUPTED_STALL_TIMEOUT : REPEATED_STALL_TIMEOUT;
}

/* Skips progress messages. Returns 0, ETIMEDOUT, or EPIPE if the helper has died. */
static int wait_for_message(const struct helper *helper, const char *description, uint64_t timeout,
                            struct message *message, int *fd)
{
	struct interruptible_wait wait = interrupt_begin_wait(description);
	uint64_t progress_time = wait.start_time;
	int error = ETIMEDOUT;

	/* The time is read before each poll, so a stop of this process is no timeout. */
	for (bool is_late = false;;) {
		if (poll(&(struct pollfd){ helper->socket, POLLIN }, 1,
		         is_late ? 0 : INTERRUPT_POLL_INTERVAL_MS) > 0) {
			bool is_alive = receive_message(helper->socket, message, fd);

			if (!is_alive || message->type != MESSAGE_PROGRESS) {
				error = is_alive ? 0 : EPIPE;
				break;
			}
			progress_time = clock_now();
		} else if (is_late) {
			break;
		}
		is_late = interrupt_should_abandon_wait(&wait) ||
		          clock_now() - progress_time >= timeout ||
		          clock_now() - wait.start_time >= OPERATION_TIMEOUT;
	}
	interrupt_end_wait(&wait);
	return error;
}

bool io_helper_fail(int error)
{
	errno = last_error = error;
	return false;
}

/* Returns 0 with the reply in `message`, or an error as wait_for_message() does. */
static int exchange_messages(struct helper *helper, const struct io_request *request,
                             uint64_t timeout, struct message *message, int *fd)
{
	struct message idle;
	int error, unused_fd = -1;

	*message = (struct message){ MESSAGE_REQUEST, .operation = request->operation,
		                     .data_size = request->data_size };
	memcpy(message->data, request->data, request->data_size);
	error = send_message(helper->socket, message, request->handle)
	                ? wait_for_message(helper, request->path, timeout, message, fd)
	                : EPIPE;
	if (error == ETIMEDOUT)
		log_warning("the file system of %s does not respond; continuing without that file",
		            request->path);
	if (error ||
	    wait_for_message(helper, nullptr, MIN(timeout, CLOSE_TIMEOUT), &idle, &unused_fd) != 0)
		kill_helper(helper, error == EPIPE ? nullptr : request);
	return error;
}

bool io_helper_call(const struct io_request *request, int *fd)
{
	g_assert(request->data_size <= IO_HELPER_MAX_DATA_SIZE);
	if (is_thread_nonblocking)
		return io_helper_fail(EWOULDBLOCK);

	uint64_t timeout = choose_timeout(request);

	if (!timeout)
		return io_helper_fail(ETIMEDOUT);

	struct helper *helper = get_helper();

	if (!helper) {
		int cause = errno;

		log_warning("cannot start a process to read %s: %s; raise 'ulimit -%c'",
		            request->path, g_strerror(cause), cause == EMFILE ? 'n' : 'u');
		return io_helper_fail(EMFILE);
	}

	struct message message;
	autoclose int result_fd = -1;
	int error = exchange_messages(helper, request, timeout, &message, &result_fd);

	if (error || message.error == EMFILE)
		return io_helper_fail(error ? ETIMEDOUT : EMFILE);
	errno = message.error;
	if (message.error)
		return false;
	memcpy(request->data, message.data, request->data_size);
	if (fd) {
		*fd = result_fd;
		result_fd = -1;
	}
	return true;
}

void io_helper_set_nonblocking(bool is_nonblocking)
{
	is_thread_nonblocking = is_nonblocking;
}

int io_helper_take_error(void)
{
	int error = last_error;

	last_error = 0;
	return error;
}

bool io_helper_has_error(void)
{
	return last_error != 0;
}
