/*
 * Runs in a test guest, and does there what harness/guest.py asks over a serial port.
 * A request is a header and `size` bytes. The reply's `number` is the result, or -errno.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum operation {
	START,
	WAIT,
	SIGNAL,
	WRITE,
	READ
};

struct header {
	int32_t operation;
	int32_t number;
	int32_t extra;
	uint32_t size;
};

static char *after(char *string)
{
	return string + strlen(string) + 1;
}

static char **take_strings(char **cursor, int count)
{
	char **strings = calloc((size_t)count + 1, sizeof(*strings));

	for (int i = 0; strings && i < count; i++, *cursor = after(*cursor))
		strings[i] = *cursor;
	return strings;
}

/* The data: directory, stdin, stdout, stderr, `number` arguments and `extra` variables. */
static int start(const struct header *request, char *data)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	pid_t pid;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, data);
	for (int fd = 0; fd < 3; fd++) {
		data = after(data);
		posix_spawn_file_actions_addopen(&actions, fd, data,
		                                 fd ? O_WRONLY | O_APPEND : O_RDONLY, 0);
	}
	data = after(data);

	char **arguments = take_strings(&data, request->number);
	char **environment = take_strings(&data, request->extra);
	int error = arguments && arguments[0] ? posix_spawnp(&pid, arguments[0], &actions,
	                                                     &attributes, arguments, environment)
	                                      : EINVAL;

	posix_spawn_file_actions_destroy(&actions);
	free(arguments);
	free(environment);
	return error ? -error : pid;
}

static int wait_for(pid_t pid, int milliseconds)
{
	struct pollfd ended = { .fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN };
	int status = -ETIMEDOUT;

	if (poll(&ended, 1, milliseconds) > 0)
		waitpid(pid, &status, 0);
	close(ended.fd);
	return status;
}

/* The data: the path, then the contents. `number` is the mode. */
static int write_file(const struct header *request, char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}

	ssize_t size = path + request->size - after(path);
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, request->number);
	int result = fd >= 0 && write(fd, after(path), (size_t)size) == size ? 0 : -errno;

	close(fd);
	return result;
}

static int read_file(const char *path, FILE *reply)
{
	char buffer[65536];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = -1;

	while (fd >= 0 && (size = read(fd, buffer, sizeof(buffer))) > 0)
		(void)fwrite(buffer, 1, (size_t)size, reply);

	int result = size < 0 ? -errno : 0;

	close(fd);
	return result;
}

static int serve(const struct header *request, char *data, FILE *reply)
{
	switch (request->operation) {
	case START:
		return start(request, data);
	case WAIT:
		return wait_for(request->number, request->extra);
	case SIGNAL:
		return kill(request->number, request->extra) < 0 ? -errno : 0;
	case WRITE:
		return write_file(request, data);
	case READ:
		return read_file(data, reply);
	default:
		return -ENOSYS;
	}
}

static bool transfer(int port, void *data, size_t size, bool sending)
{
	for (size_t done = 0; done < size;) {
		char *rest = (char *)data + done;
		ssize_t count =
			sending ? write(port, rest, size - done) : read(port, rest, size - done);

		if (count <= 0)
			return false;
		done += (size_t)count;
	}
	return true;
}

int main(int argc, char **argv)
{
	int port = open(argv[1], O_RDWR | O_CLOEXEC);
	struct header header = { 0 };
	/* The first reply answers no request: it says that the guest is up. */
	bool connected = transfer(port, &header, sizeof(header), true);

	while (connected && transfer(port, &header, sizeof(header), false)) {
		char *data = calloc((size_t)header.size + 1, 1);
		char *contents = NULL;
		size_t size = 0;
		FILE *reply = open_memstream(&contents, &size);

		if (!data || !reply || !transfer(port, data, header.size, false))
			abort();
		header.number = serve(&header, data, reply);
		(void)fclose(reply);
		header.size = (uint32_t)size;
		connected = transfer(port, &header, sizeof(header), true) &&
		            transfer(port, contents, size, true);
		free(contents);
		free(data);
	}
	return 0;
}
