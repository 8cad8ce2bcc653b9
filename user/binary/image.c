#include "binary/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "binary/file_finder.h"
#include "binary/io_task.h"
#include "binary/path_lookup.h"
#include "binary/untrusted.h"

#define DELETED_SUFFIX " (deleted)"
#define VDSO_PATH "[vdso]"
#define PAGE_BYTES 4096
/* A file up to this size is copied, so that its names outlast a rewrite in place. */
#define MAX_COPIED_SIZE (128 << 10)
#define MAX_WIDE_SEARCHES 3
/* After a failure that was not the fault of the file. */
#define RETRY_DELAY (10 * NS_PER_SECOND)

struct Image {
	atomic_uint references;
	uint32_t id;
	struct mapped_file first; /* the earliest mapping; owns the path */

	/* Of the tries to open it. While `is_pending` is set, they belong to the task. */
	unsigned int failures;
	pid_t failed_pid;
	uint64_t failure_time;
	atomic_int error;
	atomic_bool is_pending;
	atomic_bool was_missed; /* image_open() has returned while `is_pending` was set */

	/* Set once, before `is_open`, which is what other threads look at first. */
	CachedFile *source; /* null for the vDSO */
	int root;
	GBytes *head; /* the first page, or all of a small file */
	ElfFile *file;
	GoTable *go_table;
	uint64_t unchanged_at; /* when the open file was last seen to be as it was */
	atomic_bool is_open;

	struct {
		void *data;
		GDestroyNotify destroy;
	} slots[IMAGE_SLOT_COUNT];
};

struct ImageSet {
	GHashTable *newest; /* identity -> the Image of the latest content that had it */
	GPtrArray *superseded;
	uint32_t last_id;
};

static atomic_bool has_late_open;

Image *image_ref(Image *image)
{
	atomic_fetch_add(&image->references, 1);
	return image;
}

void image_unref(Image *image)
{
	if (!image || atomic_fetch_sub(&image->references, 1) != 1)
		return;
	for (int slot = 0; slot < IMAGE_SLOT_COUNT; slot++) {
		if (image->slots[slot].data)
			image->slots[slot].destroy(image->slots[slot].data);
	}
	go_table_free(image->go_table);
	elf_file_free(image->file);
	g_bytes_unref(image->head);
	cached_file_unref(image->source);
	file_cache_release_handle(image->root);
	g_free((char *)image->first.path);
	g_free(image);
}

uint32_t image_id(const Image *image)
{
	return image->id;
}

const char *image_path(const Image *image)
{
	return image->first.path;
}

int image_root(const Image *image)
{
	return image->is_open ? image->root : -1;
}

ElfFile *image_file(Image *image)
{
	return image->is_open ? image->file : nullptr;
}

bool image_go_rule(Image *image, uint64_t address, struct go_rule *rule)
{
	return image->is_open && image->go_table && go_table_rule(image->go_table, address, rule);
}

void image_attach(Image *image, enum image_slot slot, void *data, GDestroyNotify destroy)
{
	image->slots[slot].data = data;
	image->slots[slot].destroy = destroy;
}

void *image_attached(const Image *image, enum image_slot slot)
{
	return image->slots[slot].data;
}

static bool is_copied(const Image *image)
{
	return !image->source || g_bytes_get_size(image->head) >=
	                                 (size_t)cached_file_get_status(image->source)->st_size;
}

static GBytes *read_head(CachedFile *source, size_t size)
{
	void *bytes = g_malloc(size);

	return g_bytes_new_take(bytes, cached_file_read(source, 0, bytes, size));
}

static bool has_same_ctime(const struct stat *a, const struct stat *b)
{
	return memcmp(&a->st_ctim, &b->st_ctim, sizeof(a->st_ctim)) == 0;
}

static bool file_is_unchanged(const Image *image)
{
	const struct stat *status = cached_file_get_status(image->source);
	struct stat now;

	if (!cached_file_get_current_status(image->source, &now) ||
	    !has_same_size_and_mtime(&now, status))
		return false;
	if (has_same_ctime(&now, status))
		return true;

	/*
	 * Renamed, deleted, or rewritten with its mtime put back. The first page has the build ID.
	 */
	g_autoptr(GBytes) head = read_head(image->source, g_bytes_get_size(image->head));

	return g_bytes_equal(head, image->head);
}

bool image_is_intact(const Image *image)
{
	return image->is_open && (is_copied(image) || file_is_unchanged(image));
}

static ElfFile *new_handle(const Image *image)
{
	size_t size;
	const void *bytes = g_bytes_get_data(image->head, &size);

	/* libelf may write to the memory that it is given. */
	return is_copied(image) ? elf_file_from_memory(g_memdup2(bytes, size), size)
	                        : elf_file_new(image->source);
}

ElfFile *image_new_file(Image *image)
{
	return image->is_open ? new_handle(image) : nullptr;
}

/* Every 64-bit process has the same vDSO as we do. A 32-bit process has another, below 4 GB. */
static bool is_our_vdso(const struct mapped_file *mapping)
{
	return strcmp(mapping->path, VDSO_PATH) == 0 && mapping->start > UINT32_MAX;
}

static bool load_vdso(Image *image)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!header)
		return false;
	image->head =
		g_bytes_new_static(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	return true;
}

static int open_foreign_root(pid_t pid)
{
	int root = path_lookup_proc_link(pid, "root");
	struct statx theirs, ours;

	if (!handle_get_cached_status(root, &theirs) ||
	    statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_MNT_ID | STATX_INO, &ours) ||
	    (theirs.stx_mnt_id == ours.stx_mnt_id && theirs.stx_ino == ours.stx_ino))
		descriptor_close(&root);
	return file_cache_hold_handle(root);
}

static bool load_file(Image *image, const struct mapped_file *mapping)
{
	image->unchanged_at = clock_now();
	image->source = file_find(mapping, image->failures < MAX_WIDE_SEARCHES);
	if (!image->source)
		return false;

	const struct stat *status = cached_file_get_status(image->source);

	image->head = read_head(image->source,
	                        status->st_size <= MAX_COPIED_SIZE ? status->st_size : PAGE_BYTES);
	return !file_written_after(status, mapping->time) && file_is_unchanged(image);
}

/* The data of an io_task.h task on an image. */
struct image_task {
	Image *image;
	struct mapped_file mapping; /* its path is the image's */
	atomic_bool is_unchanged;   /* the result of check_original() */
};

static struct image_task *create_task(Image *image, pid_t pid, uint64_t start, uint64_t end)
{
	struct image_task *task = g_atomic_rc_box_new0(struct image_task);

	task->image = image_ref(image);
	task->mapping = image->first;
	task->mapping.pid = pid;
	task->mapping.start = start;
	task->mapping.end = end;
	return task;
}

static void clear_task(void *task)
{
	image_unref(((struct image_task *)task)->image);
}

static void release_task(void *task, int error)
{
	g_atomic_rc_box_release_full(task, clear_task);
}

static bool try_open(void *data)
{
	const struct mapped_file *mapping = &((struct image_task *)data)->mapping;
	Image *image = ((struct image_task *)data)->image;

	if (is_our_vdso(&image->first) ? load_vdso(image)
	                               : mapping->path[0] == '/' && load_file(image, mapping))
		image->file = new_handle(image);
	if (!image->file) {
		g_clear_pointer(&image->source, cached_file_unref);
		g_clear_pointer(&image->head, g_bytes_unref);
		return false;
	}
	if (image->source)
		image->root = open_foreign_root(mapping->pid);
	image->go_table = go_table_new(image->file);
	image->is_open = true;
	return true;
}

static void finish_open(void *data, int error)
{
	struct image_task *task = data;
	Image *image = task->image;

	if (!image->is_open) {
		image->failures++;
		image->failed_pid = task->mapping.pid;
		image->failure_time = clock_now();
	} else if (image->was_missed) {
		has_late_open = true;
	}
	image->error = error;
	image->is_pending = false;
	release_task(task, error);
}

static bool should_try_open(const Image *image, pid_t pid)
{
	if (image->is_pending || image->is_open)
		return false;
	return !image->failures || pid != image->failed_pid ||
	       (image->error && clock_now() - image->failure_time >= RETRY_DELAY);
}

bool image_open(Image *image, pid_t pid, uint64_t start, uint64_t end)
{
	if (should_try_open(image, pid)) {
		image->is_pending = true;
		io_task_run(try_open, finish_open, create_task(image, pid, start, end));
	}
	if (image->is_pending)
		image->was_missed = true;
	return image->is_open;
}

void image_open_if_local(Image *image, pid_t pid, uint64_t start, uint64_t end)
{
	if (!should_try_open(image, pid))
		return;

	struct image_task *task = create_task(image, pid, start, end);
	int error = io_task_run_locally(try_open, task);

	(error == EWOULDBLOCK ? release_task : finish_open)(task, error);
}

bool image_is_pending(const Image *image)
{
	return image->is_pending;
}

bool image_take_late_open(void)
{
	return atomic_exchange(&has_late_open, false);
}

void image_wait_until_opened(const Image *image)
{
	io_task_wait(&image->is_pending);
}

int image_get_error(const Image *image)
{
	if (image->is_open)
		return image->source && cached_file_is_lost(image->source) ? EMFILE : 0;
	return image->is_pending ? ETIMEDOUT : image->error;
}

ImageSet *image_set_new(void)
{
	ImageSet *set = g_new0(ImageSet, 1);

	set->newest =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)image_unref);
	set->superseded = g_ptr_array_new_with_free_func((GDestroyNotify)image_unref);
	return set;
}

void image_set_free(ImageSet *set)
{
	if (!set)
		return;
	g_hash_table_unref(set->newest);
	g_ptr_array_unref(set->superseded);
	g_free(set);
}

/* The path is part of it because frames with no name show it. */
static char *identity_of(const struct mapped_file *mapping)
{
	g_autofree char *build_id = build_id_format(&mapping->build_id);

	return g_strdup_printf("%d %s %" PRIx64 " %" PRIx64 " %" PRIx64 " %s", is_our_vdso(mapping),
	                       build_id, (uint64_t)mapping->device, (uint64_t)mapping->volume,
	                       mapping->inode, mapping->path);
}

static bool check_original(void *data)
{
	struct image_task *task = data;
	const struct stat *status = cached_file_get_status(task->image->source);
	struct stat now;

	if (!file_get_mapped_status(&task->mapping, &now))
		return false;
	task->is_unchanged = now.st_ino == status->st_ino &&
	                     has_same_size_and_mtime(&now, status) && has_same_ctime(&now, status);
	return true;
}

/* For an image that is a copy of a remote file. Returns false also if the answer comes late. */
static bool is_original_unchanged(Image *image, const struct mapped_file *mapping)
{
	struct image_task *task = create_task(image, mapping->pid, mapping->start, mapping->end);

	io_task_run(check_original, release_task, g_atomic_rc_box_acquire(task));

	bool is_unchanged = task->is_unchanged;

	release_task(task, 0);
	return is_unchanged;
}

/* Whether a mapping with the image's identity also has its content. */
static bool has_same_content(Image *image, const struct mapped_file *mapping)
{
	if (mapping->generation && image->first.generation &&
	    mapping->generation != image->first.generation)
		return false;
	if (mapping->path[0] != '/')
		return true;
	if (!image->is_open)
		return !file_changed_since(mapping, MIN(mapping->time, image->first.time));
	if (file_written_after(cached_file_get_status(image->source), mapping->time))
		return false;
	if (mapping->time > image->unchanged_at) {
		uint64_t now = clock_now();

		if (!(cached_file_is_copy(image->source) ? is_original_unchanged(image, mapping)
		                                         : file_is_unchanged(image)))
			return false;
		image->unchanged_at = now;
	}
	return true;
}

Image *image_set_intern(ImageSet *set, const struct mapped_file *mapping)
{
	struct mapped_file tidy = *mapping;
	g_autofree char *path = g_strdup(mapping->path);

	if (g_str_has_suffix(path, DELETED_SUFFIX))
		path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
	tidy.path = path;
	tidy.volume = file_volume(&tidy);
	tidy.time = mapping->time ?: clock_now();

	g_autofree char *identity = identity_of(&tidy);
	Image *image = g_hash_table_lookup(set->newest, identity);

	if (image && has_same_content(image, &tidy)) {
		image->first.generation = image->first.generation ?: tidy.generation;
		return image_ref(image);
	}
	if (image)
		g_ptr_array_add(set->superseded, image_ref(image));
	image = g_new(Image, 1);
	*image = (Image){ .references = 2, .id = ++set->last_id, .first = tidy, .root = -1 };
	image->first.path = g_steal_pointer(&path);
	g_hash_table_replace(set->newest, g_steal_pointer(&identity), image);
	return image;
}

static gboolean is_unused(void *identity, void *image, void *unused)
{
	return ((Image *)image)->references == 1;
}

void image_set_retire(ImageSet *set)
{
	g_hash_table_foreach_remove(set->newest, is_unused, nullptr);
	for (guint i = set->superseded->len; i-- > 0;) {
		if (is_unused(nullptr, set->superseded->pdata[i], nullptr))
			g_ptr_array_remove_index_fast(set->superseded, i);
	}
}
