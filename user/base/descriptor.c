#include "base/descriptor.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/error.h"

#define MIN_RESERVE 16
#define MAX_RESERVE 128

static int get_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (int)MIN(limit.rlim_cur, INT_MAX) : INT_MAX;
}

bool descriptor_is_reserved(int fd)
{
	int limit = get_limit();

	return fd >= limit - CLAMP(limit / 4, MIN_RESERVE, MAX_RESERVE);
}

bool descriptor_check_reserve(GError **error)
{
	int probes[MIN_RESERVE];
	int free_count = 0;

	while (free_count < MIN_RESERVE && (probes[free_count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		free_count++;
	for (int i = 0; i < free_count; i++)
		descriptor_close(&probes[i]);
	return free_count == MIN_RESERVE ||
	       fail(error,
	            "only %d file descriptors are free, and symbols and outputs need %d; raise "
	            "'ulimit -n' to %d or more",
	            free_count, MIN_RESERVE, get_limit() + MIN_RESERVE - free_count);
}
