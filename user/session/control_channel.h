/*
 * perf's --control protocol: a command a line, each answered by "ack\n" once it has taken effect.
 */
#pragma once

#include <glib.h>

typedef struct ControlChannel ControlChannel;

enum request {
	REQUEST_NONE,
	REQUEST_ENABLE,
	REQUEST_DISABLE,
	REQUEST_SNAPSHOT,
	REQUEST_STOP,
	REQUEST_PING,
	REQUEST_LIST_EVENTS,
};

/* `spec` is fifo:CTL[,ACK] or fd:CTL[,ACK]. */
ControlChannel *control_channel_open(const char *spec, GError **error);
void control_channel_free(ControlChannel *channel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ControlChannel, control_channel_free)

/* For edge-triggered polling. */
int control_channel_fd(const ControlChannel *channel);

/*
 * The next whole command, without waiting for one. An unknown one gets a warning, and no answer.
 * *argument is what follows its first word, possibly "", and is valid until the next call.
 */
enum request control_channel_next(ControlChannel *channel, const char **argument);

void control_channel_acknowledge(ControlChannel *channel);
