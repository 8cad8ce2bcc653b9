/* A line of /proc/PID/mountinfo, whose paths and options a container's user controls. */
#include <stdint.h>

#include "binary/mount_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *line = g_strndup((const char *)data, size);
	g_autoptr(GPtrArray) remote_mount_points = g_ptr_array_new();
	struct mount_entry entry;

	if (line && mount_entry_parse(line, &entry)) {
		g_ptr_array_add(remote_mount_points, "/mnt/fuse");
		g_ptr_array_add(remote_mount_points, (char *)entry.mount_point);
		mount_entry_is_local(&entry, remote_mount_points);
	}
	return 0;
}
