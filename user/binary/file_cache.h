/*
 * The descriptors that are held for targets. None takes a reserved number (base/descriptor.h):
 * instead the least recently used file is closed. A one-page mapping then pins its inode, so it can
 * be reopened even if it is deleted or replaced. All functions are thread-safe.
 */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/stat.h>

/* A regular file that is open for reading: a local file, or a copy in memory of a remote one. */
typedef struct CachedFile CachedFile;

/* Takes `fd`, which is of a local file. Returns null if it is negative. */
CachedFile *cached_file_new(int fd);

/* Takes `fd`, a copy of a file that had `status`, and file_cache_reserve_copy() of its size. */
CachedFile *cached_file_new_copy(int fd, const struct stat *status);

CachedFile *cached_file_ref(CachedFile *file);
void cached_file_unref(CachedFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CachedFile, cached_file_unref)

/* The status at the time of opening. For a copy, it is that of the original. */
const struct stat *cached_file_get_status(const CachedFile *file);
bool cached_file_is_copy(const CachedFile *file);

/*
 * Returns a descriptor that is valid until cached_file_release(), which must follow in any case.
 * Returns -1 if the file was closed and cannot be reopened: that takes CAP_CHECKPOINT_RESTORE or a
 * path that still leads to it.
 */
int cached_file_acquire(CachedFile *file);
void cached_file_release(CachedFile *file);

/* Returns true if cached_file_acquire() has ever returned -1. */
bool cached_file_is_lost(const CachedFile *file);

/* As pread(), but a failure reads 0 bytes. */
size_t cached_file_read(CachedFile *file, uint64_t offset, void *buffer, size_t size);

/* As fstat(). A copy never changes, so it keeps the status that it was made with. */
bool cached_file_get_current_status(CachedFile *file, struct stat *status);

/* Returns a new descriptor of the file, or -1. */
int cached_file_duplicate(CachedFile *file);

/* Copies may take an eighth of physical memory in all. Returns false if `size` does not fit. */
bool file_cache_reserve_copy(size_t size);
void file_cache_release_copy(size_t size);

/*
 * Takes an O_PATH descriptor that is to be held for long, and returns one that is shared by all
 * holders of the same file on the same mount. Returns -1 if `handle` is -1 or no number is free.
 */
int file_cache_hold_handle(int handle);
/* Accepts -1. */
void file_cache_release_handle(int handle);
