/*
 * Path lookups that never wait without bound for a file system. They return O_PATH descriptors
 * ("handles"), which are safe to hold and to close on any file system; or -1, with errno.
 */
#pragma once

#include <glib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum lookup_flags {
	LOOKUP_IN_ROOT = 1 << 0,     /* `directory` is the root for the path and for its links */
	LOOKUP_NO_FOLLOW = 1 << 1,   /* a final symbolic link is not followed */
	LOOKUP_NONBLOCKING = 1 << 2, /* fails with EWOULDBLOCK instead of using io_helper.h */
};

/* `directory` is a handle or AT_FDCWD. */
int path_lookup(int directory, const char *path, enum lookup_flags flags);

/* Returns the target of the link /proc/`pid`/`name`, such as "root", which takes no lookup. */
int path_lookup_proc_link(pid_t pid, const char *name);

/* The attributes that the kernel has cached. For a remote file they may be out of date. */
bool handle_get_cached_status(int handle, struct statx *status);

static inline dev_t statx_get_device(const struct statx *status)
{
	return makedev(status->stx_dev_major, status->stx_dev_minor);
}

/* Opens the file of a handle with open()'s `flags`. For a remote file, only a helper may call it.
 */
int handle_reopen(int handle, int flags);
