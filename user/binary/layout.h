/*
 * A process's disjoint mappings at one time. It is a persistent tree: a layout with more than one
 * reference never changes, so threads can share it, and a change copies O(log n) nodes.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "binary/image.h"

/* One mapping, as a record or a line of /proc/PID/maps announces it. */
struct announced_mapping {
	struct mapped_file file;
	uint64_t offset;
	bool is_code, is_shared;
};

struct mapping {
	uint64_t start, end;
	uint64_t offset; /* of `start`, in the file */
	Image *image;    /* of code; null if it is anonymous */
	char *region;    /* of data: a GRefString, such as a path or "[heap]" */
};

/* Both keep the references right. */
struct mapping mapping_copy(const struct mapping *mapping);
void mapping_clear(struct mapping *mapping);

static inline uint64_t mapping_offset(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

/* Returns the part of `mapping` in [start, end), which must overlap it. Takes no references. */
static inline struct mapping mapping_clip(const struct mapping *mapping, uint64_t start,
                                          uint64_t end)
{
	struct mapping part = *mapping;

	part.start = MAX(mapping->start, start);
	part.end = MIN(mapping->end, end);
	part.offset = mapping_offset(mapping, part.start);
	return part;
}

/* Every function takes null, which stands for no mappings, or for mappings that are not known. */
typedef struct Layout Layout;

Layout *layout_ref(Layout *layout);
void layout_unref(Layout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layout, layout_unref)

/*
 * Replaces the caller's reference with one to a layout in which a copy of `mapping` overrides
 * whatever it overlaps. Returns false, with no change, if an equivalent mapping covers it.
 */
bool layout_add_mapping(Layout **layout, const struct mapping *mapping);

/* Replaces the caller's reference with one to a layout that has nothing in [start, end). */
void layout_remove_range(Layout **layout, uint64_t start, uint64_t end);

size_t layout_count_mappings(const Layout *layout);
bool layout_has_anonymous_code(const Layout *layout);

/* The result is valid until the reference is released or replaced. */
const struct mapping *layout_find(const Layout *layout, uint64_t address);

/* Returns false to stop the iteration. */
typedef bool mapping_visitor(const struct mapping *mapping, void *data);

/*
 * Calls `visit` for each mapping that overlaps [start, end), in address order. Returns false if
 * `visit` stopped the iteration.
 */
bool layout_visit_range(const Layout *layout, uint64_t start, uint64_t end, mapping_visitor *visit,
                        void *data);
