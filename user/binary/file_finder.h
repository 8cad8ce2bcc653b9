/* Finds the very file that a process mapped, wherever it can still be reached. */
#pragma once

#include <sys/stat.h>

#include "binary/image.h"

/*
 * Returns a file that has the mapping's identity and has not been written to since the mapping's
 * time, or null. The mapping's path must not end in " (deleted)". A wide search also
 * goes through every mount and every process, which takes milliseconds.
 */
CachedFile *file_find(const struct mapped_file *mapping, bool search_widely);

/*
 * The subvolumes of a btrfs share a device in mappings, and repeat each other's inode numbers. This
 * is the device that stat() gives, which tells them apart; 0 if it is not needed or not known.
 */
dev_t file_volume(const struct mapped_file *mapping);

/* Without opening anything: whether the mapping's file changed after an earlier time. */
bool file_changed_since(const struct mapped_file *mapping, uint64_t time);

/* Gets the up-to-date status of the file that is mapped, or else of the one at the mapping's path.
 */
bool file_get_mapped_status(const struct mapped_file *mapping, struct stat *status);

/* Whether a file's content was written after a clock_now() time. */
bool file_written_after(const struct stat *status, uint64_t time);
