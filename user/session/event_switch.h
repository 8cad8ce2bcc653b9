/* The control channel's commands about events: `enable [EVENT]`, `disable [EVENT]` and `evlist`. */
#pragma once

#include "session/recorder.h"

/*
 * Switches the event called `name`, or all of them if that is "". Enabling one event of a paused
 * run leaves the others disabled. A name that cannot be switched gets a warning.
 */
void event_switch_set(Recorder *recorder, Kernel *kernel, const EventList *events, const char *name,
                      bool enabled);

/* Logs the names of the events, one a line. */
void event_switch_list(const EventList *events);
