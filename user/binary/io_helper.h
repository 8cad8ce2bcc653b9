/*
 * Runs operations on remote file systems (mount_table.h) in a child process, with a timeout.
 *
 * A thread will not do: once a FUSE server has read a request, not even SIGKILL ends the wait for
 * the reply, and the waiting thread keeps its process from being reaped. Even close() sends such a
 * request, so this process holds only O_PATH descriptors of remote files. Each thread forks its
 * helper on first use. The helper holds none of our descriptors, and is abandoned if it stalls.
 */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#define IO_HELPER_MAX_DATA_SIZE 8192

struct io_result {
	int error;      /* an errno value, or 0 */
	int fd;         /* to pass back, or -1 */
	int scratch_fd; /* to close after the reply, in case that stalls; or -1 */
};

/*
 * Runs in the helper, which is a fork of a multithreaded process: it may use the C library, but no
 * GLib container or lock. `data` is copied there and back, so its pointers to data are invalid.
 */
typedef void io_operation(int handle, void *data, struct io_result *result);

struct io_request {
	io_operation *operation;
	int handle; /* an O_PATH descriptor or AT_FDCWD; the operation gets a duplicate */
	void *data;
	size_t data_size;
	const char *path; /* for messages */
	/* A `file_id` that stalled on `device` is not tried again while the stall lasts. */
	dev_t device;
	uint64_t file_id;
};

/* Returns false, with errno, on failure. Sets *fd to the operation's result unless `fd` is null. */
bool io_helper_call(const struct io_request *request, int *fd);

/* For an operation that takes long: restarts the caller's timeout. */
void io_helper_report_progress(void);

/* While `is_nonblocking` is set, this thread's calls fail with EWOULDBLOCK. */
void io_helper_set_nonblocking(bool is_nonblocking);

/*
 * Returns and clears the last failure on this thread that says nothing about the file itself:
 * EWOULDBLOCK, ETIMEDOUT, EFBIG (too large to copy) or EMFILE. Returns 0 if there was none.
 */
int io_helper_take_error(void);
bool io_helper_has_error(void);

/* Records such a failure and sets errno. Returns false. */
bool io_helper_fail(int error);
