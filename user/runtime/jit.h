/* Names for the code that one process generates, from its perf map or its jitdump. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#include "runtime/jit_query.h"

typedef struct Jit Jit;

/*
 * Call it when a process is first sampled in anonymous code, or maps a jitdump. It takes hold of
 * the process's /tmp, so the names outlive the process and its container. Never returns null.
 * Make a new one after an exec.
 */
Jit *jit_new(pid_t pid);

/* Any thread may call these three. */
pid_t jit_pid(const Jit *jit);
Jit *jit_ref(Jit *jit);
void jit_unref(Jit *jit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Jit, jit_unref)

/* Whether an executable mapping of this path announces a jitdump: ".../jit-PID.dump". */
bool jit_is_dump_path(const char *path);

/* Tells the handle of such a mapping. For the thread that made the handle, as are the next two. */
void jit_add_dump(Jit *jit, const char *path, uint64_t start, uint64_t end);

/* The process exited or ran exec: a map that is written later is another program's. */
void jit_exited(Jit *jit, uint64_t time);

/* If so, one address at two times may be two functions, and frames must keep their time. */
bool jit_names_depend_on_time(const Jit *jit);

/*
 * A perf map has no times, so its size stands in for one: give it as the time of the frames that
 * have run so far, and lines that come later will not rename them. If the size cannot be
 * read, frames with the result as their time get no name. It may wait for a remote file system.
 */
uint64_t jit_map_size(const Jit *jit);

/*
 * Answers queries that are sorted by address. For one thread, which need not be the maker. Returns
 * 0, or why a file could not be read, as io_helper_take_error() does.
 */
int jit_name(Jit *jit, struct jit_query *queries, size_t count);
