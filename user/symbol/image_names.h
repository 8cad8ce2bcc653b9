/*
 * The names in one image. Each offset is looked up once, and kept for as long as the image lives.
 */
#pragma once

#include "binary/image.h"
#include "binary/source_frame.h"
#include "symbol/debuginfod.h"

typedef struct ImageNames ImageNames;

struct naming {
	char **debug_directories;
	Debuginfod *debuginfod;
	bool demangle, inlined, lines;
};

/* What runs at an offset. */
struct place {
	uint64_t offset;
	bool is_named; /* if not, the one frame is "file+0xOFFSET" */
	uint32_t count;
	struct source_frame frames[]; /* innermost first */
};

/* Why an image's code may have no name. */
enum name_gap {
	GAP_STRIPPED,
	GAP_DEBUG_FILE_MISMATCH,
	GAP_UNREACHABLE,
	GAP_REWRITTEN,
	GAP_TIMED_OUT,
	GAP_TOO_LARGE_TO_COPY,
	GAP_DESCRIPTOR_LIMIT,
};

/* Returns the gap for an `error` of io_helper_take_error(), or `fallback` if `error` is 0. */
enum name_gap name_gap_from_error(int error, enum name_gap fallback);

/* The image owns the result. */
ImageNames *image_names_of(Image *image);

/* Looks up those of the offsets that are new. They are sorted. */
void image_names_learn(ImageNames *names, const struct naming *naming, const uint64_t *offsets,
                       size_t count);

/* The offset must have been learned. */
const struct place *image_names_place(const ImageNames *names, uint64_t offset);

/* In hex; null if there is none. */
const char *image_names_build_id(const ImageNames *names);

enum name_gap image_names_gap(const ImageNames *names);
