/*
 * File descriptors that close at the end of their scope (`autoclose int fd = open(...)`), and the
 * reserve that keeps outputs writable however many files a target has.
 */
#pragma once

#include <errno.h>
#include <glib.h>
#include <unistd.h>

/* Closes *fd unless it is negative, and makes it so. Leaves errno alone. */
static inline void descriptor_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

#define autoclose __attribute__((cleanup(descriptor_close)))

/*
 * Returns true if `fd` is among the highest numbers that RLIMIT_NOFILE allows. They are for outputs
 * and short-lived descriptors, so a descriptor that is held for a target must not have one.
 */
bool descriptor_is_reserved(int fd);

/* Fails unless enough descriptors are free to symbolize a profile and write it. */
bool descriptor_check_reserve(GError **error);
