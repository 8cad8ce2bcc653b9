/*
 * The executable files that processes map. An Image is one version of one file's content: it is
 * never read from a file that has since been replaced or rewritten.
 */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#include "binary/elf_file.h"
#include "binary/go_table.h"

typedef struct Image Image;
typedef struct ImageSet ImageSet;

/* One executable mapping of a file or of "[vdso]", from an MMAP2 record or /proc/PID/maps. */
struct mapped_file {
	pid_t pid;
	uint64_t start, end;
	const char *path; /* as the kernel gave it, " (deleted)" included */
	dev_t device;
	uint64_t inode;
	uint64_t generation;      /* 0 if unknown */
	struct build_id build_id; /* if its size is not 0, it stands in for the three above */
	uint64_t time;            /* of the record, or of the reading of /proc */
	dev_t volume;             /* for the image set to fill in: see file_volume() */
};

/* A set belongs to one thread, the only one that may call the functions up to image_go_rule(). */
ImageSet *image_set_new(void);
void image_set_free(ImageSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImageSet, image_set_free)

/* Returns a new reference, never null. Opens nothing; costs a look-up and at most a few stats. */
Image *image_set_intern(ImageSet *set, const struct mapped_file *mapping);

/* Frees the images that only the set refers to, with their descriptors. Call it now and then. */
void image_set_retire(ImageSet *set);

/*
 * Opens the file, which the process `pid` (or any thread of it) maps or mapped at [start, end).
 * Returns whether it is open and is ELF. Cheap once it is, and when asked again for the same pid.
 * A file on a remote file system (mount_table.h) may still be being copied when this returns.
 */
bool image_open(Image *image, pid_t pid, uint64_t start, uint64_t end);

/* As image_open(), for a file that has not been sampled: a remote one is left for a later call. */
void image_open_if_local(Image *image, pid_t pid, uint64_t start, uint64_t end);

/* The set's thread's own handle, which the image owns; null until it is open. */
ElfFile *image_file(Image *image);

/* Returns false unless the image is open and the address is in Go code. */
bool image_go_rule(Image *image, uint64_t address, struct go_rule *rule);

/* Any thread may call the rest. */

Image *image_ref(Image *image);
void image_unref(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_unref)

/* Counts up from 1 and is never reused. */
uint32_t image_id(const Image *image);

/* The path in the process's own view, without " (deleted)". */
const char *image_path(const Image *image);

/* Returns true while image_open() continues in the background. */
bool image_is_pending(const Image *image);

/*
 * Returns true, once, if any image has been opened in the background after image_open() returned
 * false for it. Stacks that were unwound without it must then be defined again.
 */
bool image_take_late_open(void);

/* Waits until image_is_pending() is false, a timeout passes or a signal ends the wait. */
void image_wait_until_opened(const Image *image);

/* Why the image is not open or not intact, as io_helper_take_error(); 0 if the file is the cause.
 */
int image_get_error(const Image *image);

/* A handle of the caller's own, to be freed before the image. Null unless the image is open. */
ElfFile *image_new_file(Image *image);

/* The root directory of the process that the open image came from; -1 if it is ours or unknown. */
int image_root(const Image *image);

/* False once the file has been written to: what was just read from it must then be thrown away. */
bool image_is_intact(const Image *image);

/* State that other modules keep for as long as the image lives. Each slot has one thread. */
enum image_slot {
	IMAGE_SLOT_UNWIND,
	IMAGE_SLOT_NAMES,
	IMAGE_SLOT_INTERPRETER,
	IMAGE_SLOT_COUNT,
};

/* `destroy` runs on whichever thread drops the last reference, while the handles still work. */
void image_attach(Image *image, enum image_slot slot, void *data, GDestroyNotify destroy);
void *image_attached(const Image *image, enum image_slot slot);
