#include "cmd/top_console.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"

enum {
	STREAM_COUNT = 3,
	HELD_BYTES = 64 * 1024,
};

struct TopConsole {
	int former[STREAM_COUNT]; /* -1 for a stream that was left alone */
	int pipe;
	GString *held;
	bool has_dropped;
};

TopConsole *top_console_divert(GError **error)
{
	autoclose int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int ends[2];

	if (nothing < 0 || pipe2(ends, O_CLOEXEC) != 0) {
		(void)fail(error, "cannot hold back output: %s; raise 'ulimit -n'",
		           g_strerror(errno));
		return nullptr;
	}

	TopConsole *console = g_new0(TopConsole, 1);

	console->pipe = ends[0];
	console->held = g_string_new(nullptr);
	fcntl(console->pipe, F_SETFL, O_NONBLOCK);
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		console->former[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STREAM_COUNT) : -1;
		if (console->former[fd] >= 0)
			dup2(fd == STDIN_FILENO ? nothing : ends[1], fd);
	}
	close(ends[1]);
	return console;
}

int top_console_fd(const TopConsole *console)
{
	return console->pipe;
}

void top_console_drain(TopConsole *console)
{
	char block[HELD_BYTES];
	ssize_t size = read(console->pipe, block, sizeof(block));

	g_string_append_len(console->held, block, MAX(size, 0));
	if (console->held->len > HELD_BYTES) {
		g_string_erase(console->held, 0, (gssize)console->held->len - HELD_BYTES);
		console->has_dropped = true;
	}
}

void top_console_restore(TopConsole *console)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		if (console->former[fd] >= 0)
			dup2(console->former[fd], fd);
		descriptor_close(&console->former[fd]);
	}
	top_console_drain(console);
	if (console->has_dropped)
		log_warning(
			"only the end of the command's output was kept; have it write to a file");
	fwrite(console->held->str, 1, console->held->len, stderr);
	descriptor_close(&console->pipe);
	g_string_free(console->held, true);
	g_free(console);
}
