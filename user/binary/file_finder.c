#include "binary/file_finder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "binary/io_helper.h"
#include "binary/mount_table.h"
#include "binary/path_lookup.h"
#include "binary/untrusted.h"

/* The kernel's FILEID_INO32_GEN: a handle that is an inode's number and generation, as in ext4. */
#define HANDLE_INODE_AND_GENERATION 1

static bool is_after(struct timespec stamp, uint64_t time)
{
	uint64_t wall = clock_to_wall(time);
	time_t seconds = (time_t)(wall / NS_PER_SECOND);

	return stamp.tv_sec > seconds ||
	       (stamp.tv_sec == seconds && (uint64_t)stamp.tv_nsec > wall % NS_PER_SECOND);
}

/* A stamp in the future comes from another clock, and says nothing. */
static bool is_between_then_and_now(struct timespec stamp, uint64_t time)
{
	return is_after(stamp, time) && !is_after(stamp, clock_now());
}

bool file_written_after(const struct stat *status, uint64_t time)
{
	/* The ctime alone also moves when the file is renamed or deleted. */
	return is_after(status->st_mtim, time) && is_between_then_and_now(status->st_ctim, time);
}

static int look_up_live_mapping(const struct mapped_file *mapping)
{
	g_autofree char *name =
		g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);

	return path_lookup_proc_link(mapping->pid, name);
}

static int look_up_in_root_of(pid_t pid, const char *path, enum lookup_flags flags)
{
	autoclose int root = path_lookup_proc_link(pid, "root");

	return root < 0 ? -1 : path_lookup(root, path, flags | LOOKUP_IN_ROOT);
}

/* Closes `handle`, which may be -1. */
static bool take_cached_status(int handle, struct statx *status)
{
	autoclose int owned = handle;

	return owned >= 0 && handle_get_cached_status(owned, status);
}

static bool stat_in_own_view(const struct mapped_file *mapping, struct statx *status)
{
	return take_cached_status(
		look_up_in_root_of(mapping->pid, mapping->path, LOOKUP_NONBLOCKING), status);
}

dev_t file_volume(const struct mapped_file *mapping)
{
	struct statx status;

	if (!mapping->inode || major(mapping->device) ||
	    !(take_cached_status(look_up_live_mapping(mapping), &status) ||
	      stat_in_own_view(mapping, &status)))
		return 0;
	return status.stx_ino == mapping->inode ? statx_get_device(&status) : 0;
}

bool file_changed_since(const struct mapped_file *mapping, uint64_t time)
{
	struct statx ours, theirs;
	bool is_visible =
		take_cached_status(path_lookup(AT_FDCWD, mapping->path, LOOKUP_NONBLOCKING), &ours);
	bool is_same_file = is_visible && ours.stx_ino == mapping->inode &&
	                    statx_get_device(&ours) == mapping->device;
	const struct statx *status = !is_same_file && stat_in_own_view(mapping, &theirs) ? &theirs
	                             : is_visible                                        ? &ours
	                                                                                 : nullptr;

	return status && is_between_then_and_now((struct timespec){ status->stx_ctime.tv_sec,
	                                                            status->stx_ctime.tv_nsec },
	                                         time);
}

bool file_get_mapped_status(const struct mapped_file *mapping, struct stat *status)
{
	autoclose int handle = look_up_live_mapping(mapping);

	if (handle < 0)
		handle = look_up_in_root_of(mapping->pid, mapping->path, 0);
	if (handle < 0)
		handle = path_lookup(AT_FDCWD, mapping->path, 0);
	return untrusted_get_status(handle, mapping->pid, status);
}

/* On btrfs and overlayfs, stat() gives other numbers than a mapping has. So map it, and look. */
static bool maps_with_identity(int fd, const struct mapped_file *mapping)
{
	void *page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fd, 0);

	if (page == MAP_FAILED)
		return false;

	g_autoptr(FILE) maps = fopen("/proc/self/maps", "re");
	g_autofree char *line = nullptr;
	char expected[64];
	size_t capacity = 0;
	bool is_found = false;

	while (maps && !is_found && getline(&line, &capacity, maps) > 0)
		is_found = strtoul(line, nullptr, 16) == (uintptr_t)page;
	munmap(page, 1);
	(void)snprintf(expected, sizeof(expected), " %02x:%02x %" PRIu64 " ",
	               major(mapping->device), minor(mapping->device), mapping->inode);

	/* The first colon of a line is the device's. */
	const char *match = is_found ? strstr(line, expected) : nullptr;

	return match && match < strchr(line, ':');
}

/* Some kernels report the underlying file in a mapping record; only its inode number shows. */
static bool is_overlay_of(int fd, const struct stat *status, const struct mapped_file *mapping)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC &&
	       (uint32_t)status->st_ino == (uint32_t)mapping->inode;
}

static bool has_generation(int fd, uint64_t generation)
{
	unsigned long actual = 0;

	return !generation || ioctl(fd, FS_IOC_GETVERSION, &actual) ||
	       (uint32_t)actual == (uint32_t)generation;
}

enum route {
	ROUTE_LIVE_MAPPING,
	ROUTE_OWN_VIEW, /* the path, as the process itself sees it */
	ROUTE_OTHER,
};

struct expected_file {
	struct mapped_file mapping; /* without its path */
	enum route route;
};

static bool is_mapped_file(int fd, const struct stat *status, const void *data)
{
	const struct mapped_file *mapping = &((const struct expected_file *)data)->mapping;
	enum route route = ((const struct expected_file *)data)->route;

	if (file_written_after(status, mapping->time))
		return false;
	/* checked() compares it. */
	if (mapping->build_id.size)
		return true;
	/* A new file may have taken the inode's number, or `cp -p` may have set the mtime back. */
	if (route != ROUTE_LIVE_MAPPING && is_between_then_and_now(status->st_ctim, mapping->time))
		return false;
	if (!has_generation(fd, mapping->generation) ||
	    (mapping->volume && mapping->volume != status->st_dev))
		return false;
	if (status->st_dev == mapping->device && status->st_ino == mapping->inode)
		return true;
	/* Only a filesystem with no device of its own makes up the numbers that stat() gives. */
	return major(status->st_dev) == 0 &&
	       ((route != ROUTE_OTHER && is_overlay_of(fd, status, mapping)) ||
	        maps_with_identity(fd, mapping));
}

/* Opens the file of `handle`, which process `pid` can see, if it is the right one. Takes `handle`.
 */
static CachedFile *checked(int handle, pid_t pid, const struct mapped_file *mapping,
                           enum route route)
{
	struct expected_file expected = { *mapping, route };
	g_autoptr(CachedFile) source = untrusted_open(
		handle, &(struct untrusted_options){ .pid = pid,
	                                             .check = is_mapped_file,
	                                             .check_data = &expected,
	                                             .check_data_size = sizeof(expected) });

	if (mapping->build_id.size) {
		g_autoptr(ElfFile) file = elf_file_new(source);

		if (!file || !build_id_equal(elf_file_build_id(file), &mapping->build_id))
			return nullptr;
	}
	return g_steal_pointer(&source);
}

static CachedFile *through_mapping(const struct mapped_file *mapping)
{
	return checked(look_up_live_mapping(mapping), mapping->pid, mapping, ROUTE_LIVE_MAPPING);
}

/* This needs less privilege than map_files, and also reaches a program that has been deleted. */
static CachedFile *through_program(const struct mapped_file *mapping)
{
	return checked(path_lookup_proc_link(mapping->pid, "exe"), mapping->pid, mapping,
	               ROUTE_LIVE_MAPPING);
}

static CachedFile *through_root_of(pid_t pid, const struct mapped_file *mapping)
{
	return checked(look_up_in_root_of(pid, mapping->path, 0), pid, mapping, ROUTE_OWN_VIEW);
}

static CachedFile *through_own_root(const struct mapped_file *mapping)
{
	return through_root_of(mapping->pid, mapping);
}

static CachedFile *through_our_root(const struct mapped_file *mapping)
{
	return checked(path_lookup(AT_FDCWD, mapping->path, 0), 0, mapping, ROUTE_OWN_VIEW);
}

/* Returns an O_PATH descriptor if `root`, the root of an ext4 mount, has the mapping's inode. */
static int through_handle(int root, const struct mapped_file *mapping)
{
	uint32_t words[] = { 2 * sizeof(uint32_t), HANDLE_INODE_AND_GENERATION, mapping->inode,
		             mapping->generation };
	struct statx status;

	if (!handle_get_cached_status(root, &status) ||
	    statx_get_device(&status) != mapping->device)
		return -1;

	autoclose int mount =
		mount_table_is_local(root, 0) ? handle_reopen(root, O_RDONLY | O_DIRECTORY) : -1;

	return open_by_handle_at(mount, (struct file_handle *)words, O_PATH | O_CLOEXEC);
}

/* A container that has exited may have left its root mounted, or have lived on one of our disks. */
static CachedFile *through_mounts(const struct mapped_file *mapping)
{
	g_autoptr(FILE) mounts = fopen("/proc/self/mounts", "re");
	struct mntent mount;
	char buffer[3 * PATH_MAX];
	CachedFile *file = nullptr;

	while (!file && mounts && getmntent_r(mounts, &mount, buffer, sizeof(buffer))) {
		bool is_overlay = strcmp(mount.mnt_type, "overlay") == 0;

		if (!is_overlay && !g_str_has_prefix(mount.mnt_type, "ext"))
			continue;

		autoclose int root = path_lookup(AT_FDCWD, mount.mnt_dir, 0);

		if (root >= 0)
			file = checked(is_overlay ? path_lookup(root, mapping->path, LOOKUP_IN_ROOT)
			                          : through_handle(root, mapping),
			               0, mapping, ROUTE_OTHER);
	}
	return file;
}

/* A short-lived process in a container is survived by others that see the same files. */
static CachedFile *through_neighbours(const struct mapped_file *mapping)
{
	g_autoptr(GDir) processes = g_dir_open("/proc", 0, nullptr);
	g_autoptr(GHashTable) tried =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	const char *name;
	CachedFile *file = nullptr;

	while (!file && processes && (name = g_dir_read_name(processes))) {
		g_autofree char *root = g_strdup_printf("/proc/%s/root", name);
		struct statx status;

		if (!g_ascii_isdigit(*name) ||
		    statx(AT_FDCWD, root, AT_STATX_DONT_SYNC, STATX_MNT_ID | STATX_INO, &status) ||
		    !g_hash_table_add(
			    tried, g_strdup_printf("%llu:%llu", status.stx_mnt_id, status.stx_ino)))
			continue;
		file = through_root_of((pid_t)strtol(name, nullptr, 10), mapping);
	}
	return file;
}

CachedFile *file_find(const struct mapped_file *mapping, bool search_widely)
{
	CachedFile *file = through_mapping(mapping);

	/* The live mapping is the file itself, so any other route would stall on it as well. */
	if (file || io_helper_has_error())
		return file;
	file = through_own_root(mapping) ?: through_our_root(mapping) ?: through_program(mapping);
	if (!file && search_widely)
		file = through_mounts(mapping) ?: through_neighbours(mapping);
	return file;
}
