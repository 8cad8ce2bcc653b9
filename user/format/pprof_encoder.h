/*
 * Streams one gzip'ed pprof message. It holds only the locations, functions and strings that its
 * samples use, so a profile can be written in part or in pieces.
 */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

typedef struct PprofEncoder PprofEncoder;

/*
 * `start_time` is the message's timestamp, in nanoseconds since 1970. A stack deeper than
 * `max_depth` keeps its innermost frames under MARKER_TRUNCATED.
 */
PprofEncoder *pprof_encoder_new(const Profile *profile, uint64_t start_time, size_t max_depth,
                                FILE *out);

void pprof_encoder_add_type(PprofEncoder *encoder, const char *name, const char *unit,
                            bool is_default);
void pprof_encoder_set_period(PprofEncoder *encoder, const char *name, const char *unit,
                              uint64_t period);
void pprof_encoder_add_comment(PprofEncoder *encoder, const char *text);

/* Labels the next sample with `text` or, if that is null, with `number`. */
void pprof_encoder_add_label(PprofEncoder *encoder, const char *key, const char *text,
                             int64_t number);
/* `values` has one entry for each type. */
void pprof_encoder_add_sample(PprofEncoder *encoder, uint32_t stack, const int64_t *values);

/* The bytes so far, before compression. */
size_t pprof_encoder_size(const PprofEncoder *encoder);

/* Ends the message and frees the encoder. Returns the size after compression. */
size_t pprof_encoder_finish(PprofEncoder *encoder);
