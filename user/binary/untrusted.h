/*
 * Opening files that other users control. Only a regular file is ever really opened, so a FIFO
 * cannot block us and a device's driver never runs. A file on a remote file system is copied into
 * memory by a helper process (io_helper.h), so no later read, page fault or close can stall.
 */
#pragma once

#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>

#include "binary/file_cache.h"

#define UNTRUSTED_MAX_CHECK_DATA_SIZE 256

/* For a remote file it runs in the helper, under the rules of io_operation. */
typedef bool file_check(int fd, const struct stat *status, const void *data);

struct untrusted_options {
	pid_t pid;         /* a process whose mount namespace has the file, or 0 */
	bool is_log;       /* if not, a copy must be ELF and must not change while it is made */
	file_check *check; /* may be null */
	const void *check_data;
	size_t check_data_size;
};

/*
 * Opens the file of `handle`, an O_PATH descriptor or -1, and closes `handle`. Returns null unless
 * it is a regular file that passes the check.
 */
CachedFile *untrusted_open(int handle, const struct untrusted_options *options);

/* As fstat() on `handle`, but with a timeout. `pid` is as in untrusted_options. */
bool untrusted_get_status(int handle, pid_t pid, struct stat *status);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

bool has_same_size_and_mtime(const struct stat *a, const struct stat *b);
