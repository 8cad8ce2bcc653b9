/*
 * An output file that appears whole or not at all, and belongs to whoever called sudo. A link that
 * another user made is never followed. Devices, FIFOs, /dev/stdout and "-" are written in place.
 */
#pragma once

#include <glib.h>
#include <stdio.h>

typedef struct AtomicFile AtomicFile;

/* Whether path could be written now. Changes nothing, and does not open a FIFO. */
bool atomic_file_check(const char *path, GError **error);

/* Starts the file's new contents. For a FIFO, waits for a reader. */
AtomicFile *atomic_file_open(const char *path, GError **error);

/*
 * Where to write; the file owns it, and it has no fileno(). Writes need no checks and raise no
 * signal: atomic_file_commit() reports the first that failed.
 */
FILE *atomic_file_stream(AtomicFile *file);

/* Puts the contents under their name. On failure, what was there before stays. Call it once. */
bool atomic_file_commit(AtomicFile *file, GError **error);

/* Discards the contents, unless they were committed. */
void atomic_file_free(AtomicFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtomicFile, atomic_file_free)
