#include "base/atomic_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/invoker.h"

enum {
	MOST_LINKS = 40,
	BUFFER_SIZE = 64 * 1024
};

struct AtomicFile {
	char *path;
	int directory;    /* with `name`, where the path leads once its links are resolved */
	char *name;       /* Null where the path names a descriptor of ours */
	struct statx old; /* what is there now; stx_mode is 0 if nothing is */
	char *temporary;  /* the contents' name in `directory` until the commit, if they have one */
	int fd;
	int write_errno;
	FILE *stream;
	char buffer[BUFFER_SIZE];
};

static const char *remedy(int cause)
{
	switch (cause) {
	case ENOENT:
		return "create the directory, or choose another path";
	case ENOSPC:
	case EDQUOT:
		return "free some space, or write to another file system";
	case EFBIG:
		return "raise the limit with ulimit -f";
	case EMFILE:
		return "raise the limit with ulimit -n";
	case EPIPE:
		return "its reader went away, so write to a file instead";
	case EINTR:
		return "its reader had stalled, so write to a file instead";
	case EISDIR:
		return "name a file in it";
	default:
		return "choose another path";
	}
}

static bool fail_to_write(const AtomicFile *file, int cause, GError **error)
{
	const char *path = strcmp(file->path, "-") == 0 ? "to standard output" : file->path;

	return fail(error, "cannot write %s: %s; %s", path, g_strerror(cause), remedy(cause));
}

static bool is_trusted(uid_t owner)
{
	uid_t uid;
	gid_t gid;

	return owner == 0 || owner == geteuid() || (invoker_ids(&uid, &gid) && owner == uid);
}

static bool is_in_proc(int fd)
{
	struct statfs file_system;

	return fstatfs(fd, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;
}

static bool enter(AtomicFile *file, int base, const char *name, int flags)
{
	int next = openat(base, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	descriptor_close(&file->directory);
	file->directory = next;
	return next >= 0;
}

/* Takes the first component off the rest of a path, and makes it file->name. */
static void take_component(AtomicFile *file, GString *rest)
{
	size_t start = strspn(rest->str, "/");
	size_t length = strcspn(rest->str + start, "/");

	g_free(file->name);
	file->name = length ? g_strndup(rest->str + start, length) : g_strdup(".");
	g_string_erase(rest, 0, (gssize)(start + length));
}

/* Puts a link's target before the rest of a path. */
static bool expand_link(AtomicFile *file, int link, GString *rest)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(link, "", target, sizeof(target));

	if (length <= 0)
		return false;
	g_string_prepend_len(rest, target, length);
	return target[0] != '/' || enter(file, AT_FDCWD, "/", 0);
}

/* Walks the path as the kernel would, but holds each step open so that none can be swapped. */
static bool resolve(AtomicFile *file, GError **error)
{
	g_autoptr(GString) rest = g_string_new(file->path);
	int links = 0;

	if (!enter(file, AT_FDCWD, rest->str[0] == '/' ? "/" : ".", 0))
		return fail_to_write(file, errno, error);
	for (;;) {
		take_component(file, rest);

		autoclose int entry =
			openat(file->directory, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		bool is_last = rest->len == 0;
		bool stepped;

		file->old.stx_mode = 0;
		if (entry < 0 || statx(entry, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &file->old) < 0)
			return (errno == ENOENT && is_last) || fail_to_write(file, errno, error);

		/* The links in /proc are the kernel's, and only it can follow them. */
		if (!S_ISLNK(file->old.stx_mode) || is_in_proc(entry)) {
			if (is_last)
				return true;
			stepped = enter(file, file->directory, file->name,
			                S_ISLNK(file->old.stx_mode) ? 0 : O_NOFOLLOW);
		} else if (!is_trusted(file->old.stx_uid)) {
			return fail(error,
			            "cannot write %s: %s is a link that user %u made; name its "
			            "target, or choose another path",
			            file->path, file->name, file->old.stx_uid);
		} else {
			errno = ELOOP;
			stepped = ++links <= MOST_LINKS && expand_link(file, entry, rest);
		}
		if (!stepped)
			return fail_to_write(file, errno, error);
	}
}

static bool is_written_in_place(const AtomicFile *file)
{
	/* A file that is mounted on its own, as containers do, cannot be replaced. */
	return !file->name ||
	       (file->old.stx_mode && (!S_ISREG(file->old.stx_mode) ||
	                               (file->old.stx_attributes & STATX_ATTR_MOUNT_ROOT)));
}

/* The descriptor of ours that the resolved path names, or -1. */
static int own_descriptor(const AtomicFile *file)
{
	struct stat ours, theirs;

	if (!S_ISLNK(file->old.stx_mode) || stat("/proc/self/fd", &ours) < 0 ||
	    fstat(file->directory, &theirs) < 0 || ours.st_dev != theirs.st_dev ||
	    ours.st_ino != theirs.st_ino)
		return -1;
	return (int)g_ascii_strtoll(file->name, nullptr, 10);
}

/* Opening the descriptor's name anew would lose its position, and fails for a socket. */
static bool share_descriptor(AtomicFile *file, int fd, GError **error)
{
	g_clear_pointer(&file->name, g_free);
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (file->fd < 0)
		return fail_to_write(file, errno, error);
	return (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY || fail_to_write(file, EBADF, error);
}

static bool may_overwrite(const AtomicFile *file, GError **error)
{
	struct stat directory;

	if (S_ISDIR(file->old.stx_mode))
		return fail_to_write(file, EISDIR, error);
	if (faccessat(file->directory, file->name, W_OK, AT_EACCESS) < 0 ||
	    fstat(file->directory, &directory) < 0)
		return fail_to_write(file, errno, error);

	/* In a directory like /tmp only root replaces another's file, and a FIFO there is bait. */
	bool refused = is_written_in_place(file) ? !is_trusted(file->old.stx_uid)
	                                         : geteuid() != 0 && file->old.stx_uid != geteuid();

	if (refused && (directory.st_mode & S_ISVTX))
		return fail(error, "cannot write %s: it belongs to user %u; choose another path",
		            file->path, file->old.stx_uid);
	return true;
}

static char *temporary_name(void)
{
	return g_strdup_printf(".hybtrace-%08x%08x", g_random_int(), g_random_int());
}

static bool create_contents(AtomicFile *file, GError **error)
{
	mode_t mode = file->old.stx_mode ? file->old.stx_mode & 0666 : 0666;
	uid_t uid;
	gid_t gid;

	/* Without a name, nothing is left even after SIGKILL. NFS and FAT cannot do that. */
	file->fd = openat(file->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (file->fd < 0 && errno == EOPNOTSUPP) {
		g_autofree char *name = temporary_name();

		file->fd = openat(file->directory, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
		                  mode);
		if (file->fd >= 0)
			file->temporary = g_steal_pointer(&name);
	}
	if (file->fd < 0)
		return fail_to_write(file, errno, error);

	/* A file system without owners refuses, and the profile is still worth having. */
	if (invoker_ids(&uid, &gid) && fchown(file->fd, uid, gid) < 0 && errno == EDQUOT)
		return fail_to_write(file, errno, error);
	return true;
}

/* Does all that can be done unseen. A file that is written in place is not opened yet. */
static AtomicFile *prepare(const char *path, GError **error)
{
	g_autoptr(AtomicFile) file = g_new0(AtomicFile, 1);
	int own = STDOUT_FILENO;
	bool ready;

	file->path = g_strdup(path);
	file->directory = file->fd = -1;
	if (strcmp(path, "-") != 0) {
		if (!resolve(file, error))
			return nullptr;
		own = own_descriptor(file);
	}
	if (own >= 0)
		ready = share_descriptor(file, own, error);
	else
		ready = (!file->old.stx_mode || may_overwrite(file, error)) &&
		        (is_written_in_place(file) || create_contents(file, error));
	return ready ? g_steal_pointer(&file) : nullptr;
}

bool atomic_file_check(const char *path, GError **error)
{
	g_autoptr(AtomicFile) file = prepare(path, error);

	return file != nullptr;
}

/* Completes the progress message "Waiting for ...". The caller frees it. */
static char *describe_reader(const AtomicFile *file)
{
	return g_strconcat("a reader of ",
	                   strcmp(file->path, "-") == 0 ? "standard output" : file->path, nullptr);
}

static ssize_t write_stream(void *cookie, const char *data, size_t size)
{
	AtomicFile *file = cookie;
	g_autofree char *reader = describe_reader(file);
	sigset_t fatal, saved;

	if (file->write_errno)
		return (ssize_t)size;
	sigemptyset(&fatal);
	sigaddset(&fatal, SIGPIPE);
	sigaddset(&fatal, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &fatal, &saved);
	file->write_errno = interrupt_write_all(file->fd, data, size, reader);
	if (file->write_errno)
		(void)sigtimedwait(&fatal, nullptr, &(struct timespec){});
	pthread_sigmask(SIG_SETMASK, &saved, nullptr);
	return (ssize_t)size;
}

static bool open_stream(AtomicFile *file, GError **error)
{
	int flags = O_TRUNC | O_NOCTTY | O_CLOEXEC | (S_ISLNK(file->old.stx_mode) ? 0 : O_NOFOLLOW);
	g_autofree char *reader = describe_reader(file);

	if (file->fd < 0)
		file->fd = interrupt_open_for_writing(file->directory, file->name, flags, reader);
	if (file->fd >= 0)
		file->stream =
			fopencookie(file, "w", (cookie_io_functions_t){ .write = write_stream });
	if (!file->stream)
		return fail_to_write(file, errno, error);
	(void)setvbuf(file->stream, file->buffer, _IOFBF, sizeof(file->buffer));
	return true;
}

AtomicFile *atomic_file_open(const char *path, GError **error)
{
	g_autoptr(AtomicFile) file = prepare(path, error);

	return file && open_stream(file, error) ? g_steal_pointer(&file) : nullptr;
}

FILE *atomic_file_stream(AtomicFile *file)
{
	return file->stream;
}

static bool link_contents(const AtomicFile *file, const char *name)
{
	g_autofree char *source = g_strdup_printf("/proc/self/fd/%d", file->fd);

	return linkat(file->fd, "", file->directory, name, AT_EMPTY_PATH) == 0 ||
	       (errno == ENOENT &&
	        linkat(AT_FDCWD, source, file->directory, name, AT_SYMLINK_FOLLOW) == 0);
}

/* False, with errno, on failure. */
static bool publish(AtomicFile *file)
{
	if (file->temporary) {
		/* NFS reports a full disk only when the file is closed. */
		int fd = file->fd;

		file->fd = -1;
		if (close(fd) < 0)
			return false;
	} else {
		if (link_contents(file, file->name))
			return true;

		/* A link cannot replace a file, so that takes a second name for a moment. */
		g_autofree char *name = temporary_name();

		if (!link_contents(file, name))
			return false;
		file->temporary = g_steal_pointer(&name);
	}
	if (renameat(file->directory, file->temporary, file->directory, file->name) < 0)
		return false;
	g_clear_pointer(&file->temporary, g_free);
	return true;
}

bool atomic_file_commit(AtomicFile *file, GError **error)
{
	(void)fflush(file->stream);
	if (file->write_errno)
		return fail_to_write(file, file->write_errno, error);
	return is_written_in_place(file) || publish(file) || fail_to_write(file, errno, error);
}

void atomic_file_free(AtomicFile *file)
{
	if (!file)
		return;
	file->write_errno = ECANCELED;
	if (file->stream)
		(void)fclose(file->stream);
	if (file->temporary)
		(void)unlinkat(file->directory, file->temporary, 0);
	descriptor_close(&file->fd);
	descriptor_close(&file->directory);
	g_free(file->temporary);
	g_free(file->name);
	g_free(file->path);
	g_free(file);
}
