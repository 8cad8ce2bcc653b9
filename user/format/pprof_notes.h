/*
 * What a saved profile holds that pprof has no field for: which sample types belong to which event,
 * the accounting, and the view. It is JSON, in a comment that pprof keeps but does not show.
 */
#pragma once

#include "format/view.h"

/* The comment for a view. Its events' columns are the file's sample types, in order. */
char *pprof_notes_format(const View *view);

bool pprof_notes_match(const char *comment);

/*
 * Adds the events and the view to the profile. An event that it has already only gains the
 * accounting, for pprof keeps the comments of all the files that it merges.
 */
bool pprof_notes_apply(const char *comment, Profile *profile, GError **error);
