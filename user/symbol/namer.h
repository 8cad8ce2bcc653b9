/*
 * Turns raw frames into a profile's locations. A name is the right one or is left out. A Namer is
 * for one thread. What it has learned of an image goes when the image does.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "binary/image.h"
#include "profile/profile.h"
#include "runtime/jit.h"
#include "runtime/script.h"
#include "symbol/kernel_names.h"

typedef struct Namer Namer;

/* All zeros is the default. */
struct namer_options {
	char **debug_directories;
	gboolean debuginfod;
	gboolean no_demangle;
	/* These two follow from the outputs. */
	gboolean no_inline;
	gboolean lines;
};

/* Adds --debug-dir, --debuginfod and --no-demangle, which write to `options`. */
void namer_options_register(struct namer_options *options, GOptionGroup *group);
void namer_options_clear(struct namer_options *options);

/* Copies the options. Fails if one cannot work, such as a directory that does not exist. */
Namer *namer_new(const struct namer_options *options, GError **error);
void namer_free(Namer *namer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Namer, namer_free)

enum raw_frame_kind {
	RAW_FRAME_UNMAPPED, /* no mapping holds the address */
	RAW_FRAME_FILE,
	RAW_FRAME_KERNEL,
	RAW_FRAME_ANONYMOUS,
	RAW_FRAME_INTERPRETED,
};

struct raw_frame {
	enum raw_frame_kind kind;
	union {
		Image *image;           /* RAW_FRAME_FILE */
		Jit *jit;               /* RAW_FRAME_ANONYMOUS */
		const ScriptCode *code; /* RAW_FRAME_INTERPRETED, whose `address` is a line */
		uint64_t until;         /* RAW_FRAME_KERNEL, which may have run again until then */
	};
	/* An offset for a file, else an address. One less than the return address in a caller. */
	uint64_t address;
	/* When the frame ran, for the kernel and for a JIT whose names depend on time. */
	uint64_t time;
	/* How many samples of this batch ended here. Only namer_hint() depends on it. */
	uint64_t leaf_samples;
};

/* Sets locations[i] to the location of frames[i], which it adds to the profile. */
void namer_locate(Namer *namer, const struct raw_frame *frames, size_t count, Profile *profile,
                  uint32_t *locations);

/* The part that the draining thread has to feed. */
KernelNames *namer_kernel_names(const Namer *namer);

/* If many samples had no name: lines on where, and what to install or pass. Else null. */
char *namer_hint(const Namer *namer);
