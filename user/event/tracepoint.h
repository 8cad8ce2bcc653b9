/* Tracepoints and their fields, from tracefs. */
#pragma once

#include "event/event.h"

typedef struct Tracefs Tracefs;

/* Uses the host's tracefs, or else a mount that is attached nowhere, so that no one can see it. */
Tracefs *tracefs_open(GError **error);
void tracefs_free(Tracefs *tracefs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracefs, tracefs_free)

/* Returns a directory descriptor for a writable mount, chosen as above, or -1 with errno set. */
int tracefs_open_writable_root(void);

/* The names (SYSTEM:NAME) that match a glob, sorted. The caller owns the array. */
GPtrArray *tracefs_match(Tracefs *tracefs, const char *glob);

/* Fills an event in from a name that tracefs_match() gave. */
bool tracepoint_resolve(Event *event, Tracefs *tracefs, const char *name, GError **error);
