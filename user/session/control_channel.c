#include "session/control_channel.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"

/* Room for an event that is a path and a symbol. */
#define MAX_LINE 8192

struct ControlChannel {
	int commands, answers;
	GString *line;
	char *argument;
};

static int open_fifo(const char *path, GError **error)
{
	/* O_PATH opens no device, and pins the file so that `path` cannot be swapped. */
	autoclose int pinned = open(path, O_PATH | O_CLOEXEC);
	g_autofree char *pinned_path = g_strdup_printf("/proc/self/fd/%d", pinned);
	struct stat status;
	int fd;

	if (pinned >= 0 && (fstat(pinned, &status) != 0 || !S_ISFIFO(status.st_mode))) {
		(void)fail(error, "%s is not a FIFO; make one with mkfifo", path);
		return -1;
	}
	/* As a writer too, so that neither this call nor the last writer's leaving is felt. */
	fd = pinned >= 0 ? open(pinned_path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
	if (fd < 0)
		(void)fail(error, "cannot open %s: %s; make it with mkfifo", path,
		           g_strerror(errno));
	return fd;
}

static int adopt_descriptor(const char *number, GError **error)
{
	guint64 given;
	int fd = -1;

	if (g_ascii_string_to_unsigned(number, 10, 0, G_MAXINT, &given, nullptr))
		fd = fcntl((int)given, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		(void)fail_usage(error,
		                 "'%s' is not an open descriptor; open one with exec {fd}<>FIFO",
		                 number);
	return fd;
}

ControlChannel *control_channel_open(const char *spec, GError **error)
{
	bool is_fifo = g_str_has_prefix(spec, "fifo:");
	bool is_known = is_fifo || g_str_has_prefix(spec, "fd:");
	int (*open_end)(const char *, GError **) = is_fifo ? open_fifo : adopt_descriptor;
	g_auto(GStrv) ends = g_strsplit(is_known ? strchr(spec, ':') + 1 : "", ",", 2);
	g_autoptr(ControlChannel) channel = g_new(ControlChannel, 1);

	*channel = (ControlChannel){ -1, -1, g_string_new(nullptr) };
	if (!ends[0]) {
		(void)fail_usage(error,
		                 "--control '%s' is unknown; use fifo:CTL[,ACK] or fd:CTL[,ACK]",
		                 spec);
		return nullptr;
	}
	channel->commands = open_end(ends[0], error);
	if (channel->commands < 0)
		return nullptr;
	channel->answers = ends[1] ? open_end(ends[1], error) : -1;
	return ends[1] && channel->answers < 0 ? nullptr : g_steal_pointer(&channel);
}

void control_channel_free(ControlChannel *channel)
{
	descriptor_close(&channel->commands);
	descriptor_close(&channel->answers);
	g_string_free(channel->line, true);
	g_free(channel->argument);
	g_free(channel);
}

int control_channel_fd(const ControlChannel *channel)
{
	return channel->commands;
}

/* A descriptor that we were given may block, and its mode is not ours to change. */
static bool is_ready(int fd, short event)
{
	struct pollfd request = { fd, event };

	return poll(&request, 1, 0) > 0 && (request.revents & event);
}

/* Sets channel->argument. */
static enum request parse(ControlChannel *channel, const char *line)
{
	static const char *const names[] = {
		[REQUEST_NONE] = "",
		[REQUEST_ENABLE] = "enable",
		[REQUEST_DISABLE] = "disable",
		[REQUEST_SNAPSHOT] = "snapshot",
		[REQUEST_STOP] = "stop",
		[REQUEST_PING] = "ping",
		[REQUEST_LIST_EVENTS] = "evlist",
	};
	g_autofree char *name = g_strndup(line, strcspn(line, " \t"));

	g_free(channel->argument);
	channel->argument = g_strchug(g_strdup(line + strlen(name)));
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (strcmp(name, names[i]) == 0)
			return i;
	}
	log_warning("unknown control command '%s'; use enable [EVENT], disable [EVENT], snapshot, "
	            "evlist, stop or ping",
	            line);
	return REQUEST_NONE;
}

enum request control_channel_next(ControlChannel *channel, const char **argument)
{
	enum request request = REQUEST_NONE;

	while (!request) {
		char byte = '\0';
		bool has_byte = is_ready(channel->commands, POLLIN) &&
		                read(channel->commands, &byte, 1) == 1;

		if (byte && byte != '\n') {
			if (channel->line->len < MAX_LINE)
				g_string_append_c(channel->line, byte);
			continue;
		}
		/* As for perf, a command also ends with a NUL, or where its write did. */
		request = parse(channel, g_strstrip(channel->line->str));
		g_string_truncate(channel->line, 0);
		if (!has_byte)
			break;
	}
	*argument = channel->argument;
	return request;
}

void control_channel_acknowledge(ControlChannel *channel)
{
	/* perf sends the NUL too, and programs that were written for it read five bytes. */
	static const char answer[] = "ack\n";

	if (channel->answers >= 0 && (!is_ready(channel->answers, POLLOUT) ||
	                              write(channel->answers, answer, sizeof(answer)) < 0))
		log_warning("cannot answer a control command; read the answers as they come");
}
