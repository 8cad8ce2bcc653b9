/* The grammar of one -e option. */
#pragma once

#include "event/event.h"

/*
 * Appends the spec's events to `events`, with their groups, modifiers and own rates. `position`
 * counts the events as typed, across calls.
 */
bool spec_parse(const char *spec, GPtrArray *events, unsigned *position, GError **error);
