#include "binary/file_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/log.h"
#include "binary/path_lookup.h"

#define COPY_MEMORY_DIVISOR 8

struct CachedFile {
	struct stat status;
	bool is_copy;
	atomic_bool is_lost;

	/* These are guarded by `mutex`. */
	int fd; /* -1 while it is closed */
	unsigned int user_count;
	GList link;      /* in `idle_files` while it is open and has no user */
	void *pin_page;  /* null until it is first closed */
	char *last_path; /* at that time; may be null */
};

struct shared_handle {
	int fd;
	unsigned int holder_count;
	char *identity;
};

static GMutex mutex;
static GQueue idle_files; /* least recently used first */
static GHashTable *handles_by_identity, *handles_by_fd;
static size_t copied_size;

static void warn_of_limit(void)
{
	static atomic_bool has_warned;

	if (!atomic_exchange(&has_warned, true))
		log_warning("too many files are open, so some code will have no name; raise "
		            "'ulimit -n'");
}

static void close_file(CachedFile *file)
{
	if (!file->pin_page) {
		g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file->fd);
		void *page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file->fd, 0);

		if (page != MAP_FAILED) {
			file->pin_page = page;
			file->last_path = g_file_read_link(link, nullptr);
		}
	}
	descriptor_close(&file->fd);
}

/* Moves *fd to a number that is not reserved, closing idle files for it. Returns false if none. */
static bool leave_reserve(int *fd)
{
	while (descriptor_is_reserved(*fd)) {
		int lowest = fcntl(*fd, F_DUPFD_CLOEXEC, 0);

		if (lowest >= 0 && !descriptor_is_reserved(lowest)) {
			descriptor_close(fd);
			*fd = lowest;
			break;
		}
		descriptor_close(&lowest);
		if (!idle_files.length)
			return false;
		close_file(g_queue_pop_head_link(&idle_files)->data);
	}
	return true;
}

static void make_idle(CachedFile *file)
{
	if (leave_reserve(&file->fd))
		g_queue_push_tail_link(&idle_files, &file->link);
	else
		close_file(file);
}

static CachedFile *create_file(int fd, const struct stat *status, bool is_copy)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	CachedFile *file = g_atomic_rc_box_new(CachedFile);

	*file = (CachedFile){ *status, is_copy, .fd = fd, .link.data = file };
	make_idle(file);
	return file;
}

CachedFile *cached_file_new(int fd)
{
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0)
		return create_file(fd, &status, false);
	descriptor_close(&fd);
	return nullptr;
}

CachedFile *cached_file_new_copy(int fd, const struct stat *status)
{
	return create_file(fd, status, true);
}

CachedFile *cached_file_ref(CachedFile *file)
{
	return g_atomic_rc_box_acquire(file);
}

static void clear_file(void *data)
{
	CachedFile *file = data;

	g_mutex_lock(&mutex);
	if (file->fd >= 0)
		g_queue_unlink(&idle_files, &file->link);
	g_mutex_unlock(&mutex);
	descriptor_close(&file->fd);
	if (file->pin_page)
		munmap(file->pin_page, 1);
	if (file->is_copy)
		file_cache_release_copy(file->status.st_size);
	g_free(file->last_path);
}

void cached_file_unref(CachedFile *file)
{
	if (file)
		g_atomic_rc_box_release_full(file, clear_file);
}

const struct stat *cached_file_get_status(const CachedFile *file)
{
	return &file->status;
}

bool cached_file_is_copy(const CachedFile *file)
{
	return file->is_copy;
}

/* The inode is pinned, so no other file can have taken its number. */
static int reopen_by_path(const CachedFile *file)
{
	autoclose int handle = path_lookup(AT_FDCWD, file->last_path, LOOKUP_NONBLOCKING);
	struct statx status;

	if (!handle_get_cached_status(handle, &status) || status.stx_ino != file->status.st_ino ||
	    statx_get_device(&status) != file->status.st_dev)
		return -1;
	return handle_reopen(handle, O_RDONLY);
}

static int reopen_file(const CachedFile *file)
{
	uintptr_t start = (uintptr_t)file->pin_page;
	g_autofree char *link = g_strdup_printf("/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR,
	                                        start, start + getpagesize());
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 && file->last_path && !file->is_copy ? reopen_by_path(file) : fd;
}

int cached_file_acquire(CachedFile *file)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	/* A reader that saw a failure has wrong data, so a lost file stays lost. */
	if (file->fd < 0)
		file->fd = file->is_lost ? -1 : reopen_file(file);
	else if (!file->user_count)
		g_queue_unlink(&idle_files, &file->link);
	file->user_count++;
	if (file->fd < 0) {
		file->is_lost = true;
		warn_of_limit();
	}
	return file->fd;
}

void cached_file_release(CachedFile *file)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	if (--file->user_count == 0 && file->fd >= 0)
		make_idle(file);
}

bool cached_file_is_lost(const CachedFile *file)
{
	return file->is_lost;
}

size_t cached_file_read(CachedFile *file, uint64_t offset, void *buffer, size_t size)
{
	ssize_t count = pread(cached_file_acquire(file), buffer, size, (off_t)offset);

	cached_file_release(file);
	return MAX(count, 0);
}

bool cached_file_get_current_status(CachedFile *file, struct stat *status)
{
	*status = file->status;
	if (file->is_copy)
		return !file->is_lost;

	bool succeeded = fstat(cached_file_acquire(file), status) == 0;

	cached_file_release(file);
	return succeeded;
}

int cached_file_duplicate(CachedFile *file)
{
	int fd = fcntl(cached_file_acquire(file), F_DUPFD_CLOEXEC, 0);

	cached_file_release(file);
	return fd;
}

bool file_cache_reserve_copy(size_t size)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	size_t limit = sysconf(_SC_PHYS_PAGES) / COPY_MEMORY_DIVISOR * getpagesize();

	if (size > limit || copied_size > limit - size)
		return false;
	copied_size += size;
	return true;
}

void file_cache_release_copy(size_t size)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	copied_size -= size;
}

int file_cache_hold_handle(int handle)
{
	autoclose int fd = handle;
	struct statx status;

	if (!handle_get_cached_status(fd, &status))
		return -1;

	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	g_autofree char *identity =
		g_strdup_printf("%llx %jx %llx", status.stx_mnt_id,
	                        (uintmax_t)statx_get_device(&status), status.stx_ino);

	if (!handles_by_fd) {
		handles_by_fd = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
		handles_by_identity =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	}

	struct shared_handle *shared = g_hash_table_lookup(handles_by_identity, identity);

	if (!shared) {
		if (!leave_reserve(&fd)) {
			warn_of_limit();
			return -1;
		}
		shared = g_new(struct shared_handle, 1);
		*shared = (struct shared_handle){ fd, .identity = g_steal_pointer(&identity) };
		g_hash_table_insert(handles_by_identity, shared->identity, shared);
		g_hash_table_insert(handles_by_fd, GINT_TO_POINTER(fd), shared);
		fd = -1;
	}
	shared->holder_count++;
	return shared->fd;
}

void file_cache_release_handle(int handle)
{
	if (handle < 0)
		return;

	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	struct shared_handle *shared = g_hash_table_lookup(handles_by_fd, GINT_TO_POINTER(handle));

	if (--shared->holder_count > 0)
		return;
	g_hash_table_remove(handles_by_identity, shared->identity);
	g_hash_table_remove(handles_by_fd, GINT_TO_POINTER(handle));
	descriptor_close(&handle);
}
