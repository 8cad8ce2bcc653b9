/* The formats behind reader.h. Each *_parse() fills an empty profile. */
#pragma once

#include "format/input.h"
#include "profile/profile.h"

/* The name of the one event that folded text gives. */
#define FOLDED_EVENT COLUMN_SAMPLES

bool folded_is_line(const char *line);
bool folded_parse(Input *input, Profile *profile, GError **error);

bool perf_script_is_header(const char *line);
bool perf_script_parse(Input *input, Profile *profile, GError **error);

bool pprof_parse(Input *input, Profile *profile, GError **error);
