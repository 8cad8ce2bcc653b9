/*
 * File operations for the draining thread, which cannot afford to wait for a file system. A task
 * runs on the calling thread if it touches only local files, and on a background thread if not.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

/* Returns true on success. It may run twice: it must have no effect when it fails. */
typedef bool io_task_function(void *data);

/* Runs once, after the last try. `error` is 0 on success, and else as io_helper_take_error(). */
typedef void io_task_callback(void *data, int error);

/*
 * Runs a task. If it moves to the background, waits for it for as long as a budget allows: 100 ms
 * at once and a tenth of the time overall. So `callback` may run later, on another thread.
 */
void io_task_run(io_task_function *function, io_task_callback *callback, void *data);

/* Runs a task only as far as it touches local files. Returns 0 or an error, as the callback gets.
 */
int io_task_run_locally(io_task_function *function, void *data);

/* For other threads: waits until a callback clears *is_pending. A signal or a timeout ends it. */
void io_task_wait(const atomic_bool *is_pending);
