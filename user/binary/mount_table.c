#include "binary/mount_table.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/descriptor.h"

/* The kernel reuses mount IDs and anonymous device numbers, so a classification expires. */
#define MAX_AGE NS_PER_SECOND
/* Sets the keys of mount IDs apart from those of devices. */
#define MOUNT_KEY_FLAG (UINT64_C(1) << 63)

struct classification {
	uint64_t time;
	bool is_local;
};

static GMutex mutex;
static GHashTable *classifications; /* by device, and by mount ID with MOUNT_KEY_FLAG */
static GPtrArray *own_remote_mount_points;

static bool is_local_type(const char *type)
{
	static const char *const types[] = {
		"ext4",      "ext3",     "ext2",  "xfs",    "btrfs",   "tmpfs",    "zfs",  "f2fs",
		"bcachefs",  "squashfs", "erofs", "rootfs", "ramfs",   "devtmpfs", "proc", "sysfs",
		"hugetlbfs", "vfat",     "exfat", "ntfs3",  "iso9660", "udf",      "jfs",  "nilfs2",
		"reiserfs",  "ubifs",    "jffs2", "cramfs", nullptr,
	};

	return g_strv_contains(types, type);
}

static bool is_server_type(const char *type)
{
	static const char *const prefixes[] = { "fuse",     "nfs",  "cifs",   "smb", "9p",
		                                "virtiofs", "ceph", "lustre", "afs" };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
		if (g_str_has_prefix(type, prefixes[i]))
			return strcmp(type, "fusectl") != 0 && strcmp(type, "nfsd") != 0;
	}
	return false;
}

bool mount_entry_parse(char *line, struct mount_entry *entry)
{
	char *fields[5], *end;

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		fields[i] = strsep(&line, " ");
	line = line ? strstr(line, " - ") : nullptr;
	if (!line)
		return false;
	line += strlen(" - ");
	entry->mount_point = fields[4];
	entry->type = strsep(&line, " ");
	strsep(&line, " ");
	entry->options = line;
	entry->id = strtoul(fields[0], nullptr, 10);

	unsigned int major_number = strtoul(fields[2], &end, 10);

	if (*end != ':')
		return false;
	entry->device = makedev(major_number, strtoul(end + 1, nullptr, 10));
	return entry->options != nullptr;
}

/* A relative `path` could be under any of them. */
static bool may_be_under(const char *path, const GPtrArray *mount_points)
{
	for (guint i = 0; i < mount_points->len; i++) {
		const char *mount_point = mount_points->pdata[i];
		size_t length = strlen(mount_point);

		if (*path != '/' || (strncmp(path, mount_point, length) == 0 &&
		                     (length == 1 || path[length] == '/' || !path[length])))
			return true;
	}
	return false;
}

static bool has_local_layers(const char *options, const GPtrArray *remote_mount_points)
{
	static const char *const keys[] = { "lowerdir", "lowerdir+", "datadir+", "upperdir",
		                            nullptr };
	g_autofree char *copy = g_strdup(options);

	for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
		if (!g_strv_contains(keys, strsep(&value, "=")))
			continue;
		for (const char *layer; (layer = strsep(&value, ":"));) {
			if (*layer && may_be_under(layer, remote_mount_points))
				return false;
		}
	}
	return true;
}

bool mount_entry_is_local(const struct mount_entry *entry, const GPtrArray *remote_mount_points)
{
	return strcmp(entry->type, "overlay") == 0
	               ? has_local_layers(entry->options, remote_mount_points)
	               : is_local_type(entry->type);
}

static struct classification *find_classification(uint64_t key)
{
	return g_hash_table_lookup(classifications, GSIZE_TO_POINTER(key));
}

static void set_classification(uint64_t key, bool is_local)
{
	struct classification classification = { clock_now(), is_local };

	g_hash_table_insert(classifications, GSIZE_TO_POINTER(key),
	                    g_memdup2(&classification, sizeof(classification)));
}

/* Classifies the mounts of process `pid`, or our own if that is 0. */
static void read_mountinfo(pid_t pid)
{
	g_autofree char *path =
		pid ? g_strdup_printf("/proc/%d/mountinfo", pid) : g_strdup("/proc/self/mountinfo");
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct mount_entry));
	g_autoptr(GPtrArray) remote_mount_points = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *text = nullptr;
	struct mount_entry entry;

	if (!g_file_get_contents(path, &text, nullptr, nullptr))
		return;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (!mount_entry_parse(line, &entry))
			continue;
		g_array_append_val(entries, entry);
		if (is_server_type(entry.type))
			g_ptr_array_add(remote_mount_points, g_strdup(entry.mount_point));
	}
	if (!pid) {
		g_ptr_array_unref(own_remote_mount_points);
		own_remote_mount_points = g_ptr_array_ref(remote_mount_points);
	}
	for (guint i = 0; i < entries->len; i++) {
		entry = g_array_index(entries, struct mount_entry, i);

		/* A container's root has its layers in the namespace of the container runtime. */
		bool is_local = mount_entry_is_local(&entry, remote_mount_points) &&
		                mount_entry_is_local(&entry, own_remote_mount_points);

		set_classification(entry.id | MOUNT_KEY_FLAG, is_local);
		set_classification(entry.device, is_local);
	}
}

/* The kernel's internal tmpfs, which holds every memfd, is in no mount table. */
static void classify_memfd_device(void)
{
	autoclose int fd = memfd_create("probe", MFD_CLOEXEC);
	struct stat status;

	if (fstat(fd, &status) == 0)
		set_classification(status.st_dev, true);
}

static bool is_current(uint64_t key)
{
	const struct classification *classification = find_classification(key);

	return classification && clock_now() - classification->time < MAX_AGE;
}

/*
 * FUSE and NFS register their anonymous device in sysfs. This catches one that has taken over the
 * numbers of a local mount whose classification is still cached.
 */
static bool is_server_device(const struct statx *status)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "/sys/class/bdi/0:%u", status->stx_dev_minor);
	return status->stx_dev_major == 0 && access(path, F_OK) == 0;
}

/* ext4, XFS, btrfs and tmpfs support the no-dump flag. FUSE and network file systems do not. */
static bool has_disk_attributes(const struct statx *status)
{
	return status->stx_attributes_mask & STATX_ATTR_NODUMP;
}

bool mount_table_is_local(int handle, pid_t pid)
{
	static uint64_t own_read_time;
	struct statx status;

	if (statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) != 0 ||
	    is_server_device(&status))
		return false;

	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	uint64_t key = status.stx_mnt_id | MOUNT_KEY_FLAG;

	if (!classifications) {
		classifications = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
		own_remote_mount_points = g_ptr_array_new();
	}
	if (is_current(key))
		return find_classification(key)->is_local;
	if (!find_classification(key) || clock_now() - own_read_time >= MAX_AGE) {
		read_mountinfo(0);
		own_read_time = clock_now();
	}
	if (!is_current(key) && pid)
		read_mountinfo(pid);
	if (!is_current(key)) {
		classify_memfd_device();

		/* The mount is detached, outside a chroot, or in a namespace that was read earlier.
		 */
		const struct classification *previous =
			find_classification(makedev(status.stx_dev_major, status.stx_dev_minor))
				?: find_classification(key);

		set_classification(key,
		                   previous ? previous->is_local : has_disk_attributes(&status));
	}
	return find_classification(key)->is_local;
}
