#include "binary/path_lookup.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/descriptor.h"
#include "binary/io_helper.h"
#include "binary/mount_table.h"

struct remote_lookup {
	enum lookup_flags flags;
	char path[PATH_MAX];
};

static int open_handle(int directory, const char *path, enum lookup_flags flags, uint64_t resolve)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | (flags & LOOKUP_NO_FOLLOW ? O_NOFOLLOW : 0),
		.resolve = resolve | (flags & LOOKUP_IN_ROOT ? RESOLVE_IN_ROOT : 0),
	};

	return (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

/* Opens the longest proper prefix of `path` that is in the dentry cache, and sets *suffix. */
static int open_cached_prefix(int directory, const char *path, enum lookup_flags flags,
                              const char **suffix)
{
	g_autofree char *prefix = g_strdup(path);
	char *separator;
	int handle;

	do {
		separator = strrchr(prefix, '/');
		*suffix = separator ? path + (separator - prefix) + 1 : path;
		if (separator)
			*separator = '\0';
		handle = open_handle(directory, separator ? (*prefix ? prefix : "/") : ".",
		                     flags & LOOKUP_IN_ROOT, RESOLVE_CACHED);
	} while (handle < 0 && errno == EAGAIN && separator && *prefix);
	return handle;
}

static void look_up_in_helper(int directory, void *data, struct io_result *result)
{
	const struct remote_lookup *lookup = data;

	result->fd = open_handle(directory, lookup->path, lookup->flags, 0);
	result->error = result->fd < 0 ? errno : 0;
}

/* `prefix` is the last directory that could be reached without the helper, or -1. */
static int look_up_remotely(int directory, const char *path, enum lookup_flags flags, int prefix)
{
	struct remote_lookup lookup = { flags };
	struct statx status = {};
	int handle = -1;

	g_strlcpy(lookup.path, path, sizeof(lookup.path));
	handle_get_cached_status(prefix < 0 ? directory : prefix, &status);
	io_helper_call(&(struct io_request){ look_up_in_helper, directory, &lookup, sizeof(lookup),
	                                     path, statx_get_device(&status),
	                                     (uint64_t)g_str_hash(path) << 32 ^ status.stx_ino },
	               &handle);
	return handle;
}

int path_lookup(int directory, const char *path, enum lookup_flags flags)
{
	int handle = open_handle(directory, path, flags, RESOLVE_CACHED);
	const char *suffix;

	if (handle >= 0 || errno != EAGAIN)
		return handle;

	/* Mount points are always cached, so the rest of the path is usually on one file system. */
	autoclose int prefix = open_cached_prefix(directory, path, flags, &suffix);

	if (prefix < 0 && errno != EAGAIN)
		return -1;
	if (prefix >= 0 && mount_table_is_local(prefix, 0)) {
		handle = open_handle(prefix, suffix, flags & LOOKUP_NO_FOLLOW,
		                     RESOLVE_BENEATH | RESOLVE_NO_XDEV);
		if (handle >= 0 || (errno != EXDEV && errno != EAGAIN))
			return handle;
	}
	errno = EWOULDBLOCK;
	return flags & LOOKUP_NONBLOCKING ? -1 : look_up_remotely(directory, path, flags, prefix);
}

int path_lookup_proc_link(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

	return open(path, O_PATH | O_CLOEXEC);
}

bool handle_get_cached_status(int handle, struct statx *status)
{
	return statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
	             STATX_BASIC_STATS | STATX_MNT_ID, status) == 0;
}

int handle_reopen(int handle, int flags)
{
	char path[32];

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	/* Without O_NONBLOCK, a lease on the file would hold us for 45 seconds. */
	return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}
