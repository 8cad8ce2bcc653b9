/* Sends profiles to a Pyroscope server, from a thread of its own, so that tracing never waits. */
#pragma once

#include "format/view.h"

/* A token, or USER:PASSWORD. */
#define PUSH_AUTH_VARIABLE "HYBTRACE_PUSH_AUTH"

/* Keeps that variable for pusher_new(), so that no child inherits it. Call it first in main(). */
void push_remove_secret_from_environment(void);

struct push_options {
	char *url;
	char **labels; /* NAME=VALUE */
	char *tenant;
	char *auth_file;
	char *ca_file;
};

typedef struct Pusher Pusher;

/*
 * Checks the options and loads libcurl, but makes no request. *pusher is null if there is no URL.
 * The keys of `by` become labels too. Call it while there is only one thread.
 */
bool pusher_new(const struct push_options *options, const char *by, Pusher **pusher,
                GError **error);
void pusher_free(Pusher *pusher);

/* Queues the view's events. If the queue is full, its oldest requests are dropped and counted. */
void pusher_add(Pusher *pusher, const View *view);

/*
 * Waits for the queue to empty, until the server stalls or an interrupt abandons the wait. Reports
 * what was dropped: as a failure, if that is all.
 */
bool pusher_finish(Pusher *pusher, GError **error);
