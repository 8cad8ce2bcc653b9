/* The requests of Pyroscope's push API, made to pass the checks of a server with default limits. */
#pragma once

#include "format/view.h"

#define PYROSCOPE_PUSH_PATH "/push.v1.PusherService/Push"

typedef struct Pyroscope Pyroscope;

/* Checks the NAME=VALUE `labels` (may be null). Each key of `by` becomes a label of the samples. */
Pyroscope *pyroscope_new(char **labels, const char *by, GError **error);
void pyroscope_free(Pyroscope *pyroscope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pyroscope, pyroscope_free)

/* The JSON bodies, as GBytes, that hold all of the view's rows. The caller frees the array. */
GPtrArray *pyroscope_encode(Pyroscope *pyroscope, const View *view);
