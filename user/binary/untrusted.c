#include "binary/untrusted.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "binary/io_helper.h"
#include "binary/mount_table.h"
#include "binary/path_lookup.h"

#define COPY_CHUNK_SIZE (128 << 10)

struct copy_request {
	struct untrusted_options options;
	alignas(max_align_t) char check_data[UNTRUSTED_MAX_CHECK_DATA_SIZE];
	off_t size;         /* to copy */
	struct stat status; /* set by the helper */
};

/* The files of procfs, some of which block or lose data when read, have no size. */
static bool is_readable_file(const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_size > 0;
}

static bool passes_check(int fd, const struct untrusted_options *options, struct stat *status)
{
	return fd >= 0 && fstat(fd, status) == 0 &&
	       (!options->check || options->check(fd, status, options->check_data));
}

static bool has_elf_magic(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static bool copy_content(int source, int destination, off_t size)
{
	/* Each helper is a process with one thread. */
	static char chunk[COPY_CHUNK_SIZE];

	for (off_t offset = 0; offset < size;) {
		ssize_t count = pread(source, chunk, MIN(size - offset, COPY_CHUNK_SIZE), offset);

		if (count <= 0 || pwrite(destination, chunk, count, offset) != count)
			return false;
		offset += count;
		io_helper_report_progress();
	}
	return true;
}

static bool is_unmodified(int fd, const struct copy_request *request)
{
	struct stat status;

	return passes_check(fd, &request->options, &status) && status.st_size == request->size &&
	       has_same_size_and_mtime(&status, &request->status);
}

static void copy_in_helper(int handle, void *data, struct io_result *result)
{
	struct copy_request *request = data;
	bool is_log = request->options.is_log;
	int source = result->scratch_fd = handle_reopen(handle, O_RDONLY);

	request->options.check_data = request->check_data;
	result->error = EINVAL;
	if (!passes_check(source, &request->options, &request->status) ||
	    !(is_log || has_elf_magic(source)))
		return;
	result->fd = memfd_create("hybtrace-copy", MFD_CLOEXEC);
	if (copy_content(source, result->fd, request->size) &&
	    (is_log || is_unmodified(source, request)))
		result->error = 0;
}

static void get_status_in_helper(int handle, void *status, struct io_result *result)
{
	result->error = fstat(handle, status) == 0 ? 0 : errno;
}

static char *get_handle_path(int handle)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);

	return g_file_read_link(link, nullptr) ?: g_strdup("a file");
}

static bool call_helper(io_operation *operation, int handle, void *data, size_t data_size, int *fd)
{
	g_autofree char *path = get_handle_path(handle);
	struct statx status;

	return handle_get_cached_status(handle, &status) &&
	       io_helper_call(&(struct io_request){ operation, handle, data, data_size, path,
	                                            statx_get_device(&status), status.stx_ino },
	                      fd);
}

static bool get_remote_status(int handle, struct stat *status)
{
	*status = (struct stat){};
	return call_helper(get_status_in_helper, handle, status, sizeof(*status), nullptr);
}

static CachedFile *copy_remote_file(int handle, const struct untrusted_options *options)
{
	struct copy_request request = { *options };
	int fd;

	if (!get_remote_status(handle, &request.status) || !is_readable_file(&request.status))
		return nullptr;
	request.size = request.status.st_size;
	if (!file_cache_reserve_copy(request.size)) {
		io_helper_fail(EFBIG);
		return nullptr;
	}
	g_assert(options->check_data_size <= sizeof(request.check_data));
	if (options->check_data)
		memcpy(request.check_data, options->check_data, options->check_data_size);
	if (!call_helper(copy_in_helper, handle, &request, sizeof(request), &fd)) {
		file_cache_release_copy(request.size);
		return nullptr;
	}
	request.status.st_size = request.size;
	return cached_file_new_copy(fd, &request.status);
}

static CachedFile *open_local_file(int handle, const struct untrusted_options *options)
{
	struct stat status;

	if (fstat(handle, &status) != 0 || !is_readable_file(&status))
		return nullptr;

	int fd = handle_reopen(handle, O_RDONLY);

	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		io_helper_fail(EMFILE);
	else if (!passes_check(fd, options, &status))
		descriptor_close(&fd);
	return cached_file_new(fd);
}

CachedFile *untrusted_open(int handle, const struct untrusted_options *options)
{
	autoclose int owned = handle;

	if (owned < 0)
		return nullptr;
	return mount_table_is_local(owned, options->pid) ? open_local_file(owned, options)
	                                                 : copy_remote_file(owned, options);
}

bool untrusted_get_status(int handle, pid_t pid, struct stat *status)
{
	if (handle < 0)
		return false;
	return mount_table_is_local(handle, pid) ? fstat(handle, status) == 0
	                                         : get_remote_status(handle, status);
}

bool has_same_size_and_mtime(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
	       a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}
