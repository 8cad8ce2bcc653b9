#include "base/cgroups.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>

#include "base/descriptor.h"

#define FILEID_KERNFS 0xfe
#define MAX_REMEMBERED 4096

struct Cgroups {
	char *mount_point;
	int mount;
	GHashTable *paths; /* by ID, which is never used again */
};

char *cgroups_mount_point(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	char *path = nullptr;

	while (mounts && !path && (mount = getmntent(mounts))) {
		if (strcmp(mount->mnt_type, "cgroup2") == 0)
			path = g_strdup(mount->mnt_dir);
	}
	if (mounts)
		endmntent(mounts);
	return path;
}

Cgroups *cgroups_new(void)
{
	Cgroups *cgroups = g_new(Cgroups, 1);

	cgroups->mount_point = cgroups_mount_point();
	cgroups->mount =
		cgroups->mount_point ? open(cgroups->mount_point, O_RDONLY | O_CLOEXEC) : -1;
	cgroups->paths = g_hash_table_new_full(nullptr, nullptr, nullptr,
	                                       (GDestroyNotify)g_ref_string_release);
	return cgroups;
}

void cgroups_free(Cgroups *cgroups)
{
	g_hash_table_unref(cgroups->paths);
	descriptor_close(&cgroups->mount);
	g_free(cgroups->mount_point);
	g_free(cgroups);
}

/* An ID is also the directory's file handle. */
static char *find_path(const Cgroups *cgroups, uint64_t id)
{
	g_autofree struct file_handle *handle = g_malloc(sizeof(*handle) + sizeof(id));

	*handle = (struct file_handle){ sizeof(id), FILEID_KERNFS };
	memcpy(handle->f_handle, &id, sizeof(id));

	autoclose int fd = cgroups->mount < 0
	                           ? -1
	                           : open_by_handle_at(cgroups->mount, handle, O_PATH | O_CLOEXEC);
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *path = fd < 0 ? nullptr : g_file_read_link(link, nullptr);

	if (!path || !g_str_has_prefix(path, cgroups->mount_point))
		return g_strdup_printf("%" G_GUINT64_FORMAT, id);
	return g_build_filename("/", path + strlen(cgroups->mount_point), nullptr);
}

char *cgroups_path(Cgroups *cgroups, uint64_t id)
{
	char *path = g_hash_table_lookup(cgroups->paths, GSIZE_TO_POINTER(id));

	if (!path) {
		g_autofree char *found = find_path(cgroups, id);

		if (g_hash_table_size(cgroups->paths) >= MAX_REMEMBERED)
			g_hash_table_remove_all(cgroups->paths);
		path = g_ref_string_new_intern(found);
		g_hash_table_insert(cgroups->paths, GSIZE_TO_POINTER(id), path);
	}
	return g_ref_string_acquire(path);
}
