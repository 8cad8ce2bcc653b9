/*
 * Tells local file systems from remote ones without sending a request to either. A file system is
 * remote if an operation on it can wait for a server: FUSE, a network file system, an overlay with
 * a layer on one of those, or a type that is not known. All functions are thread-safe.
 */
#pragma once

#include <glib.h>
#include <sys/types.h>

/*
 * Returns true if the descriptor `handle` is on a local file system. Its mount is looked up in the
 * mount namespace of process `pid`, unless that is 0, and in ours.
 */
bool mount_table_is_local(int handle, pid_t pid);

/* One line of /proc/PID/mountinfo. The strings keep the kernel's octal escapes. */
struct mount_entry {
	unsigned int id;
	dev_t device;
	const char *mount_point, *type, *options;
};

/* Splits `line` in place. Returns false if it is malformed. */
bool mount_entry_parse(char *line, struct mount_entry *entry);

/* `remote_mount_points` lists the strings that an overlay's layers must not be under. */
bool mount_entry_is_local(const struct mount_entry *entry, const GPtrArray *remote_mount_points);
