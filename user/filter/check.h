/* A term, type-checked for one event. */
#pragma once

#include "filter/operand.h"
#include "filter/pattern.h"
#include "filter/tree.h"

/* Numbers as BPF sees the operand: extended to 64 bits by its sign. */
struct range {
	uint64_t first, last;
};

typedef struct Check {
	struct operand operand; /* if it is absent, there is nothing else */
	GArray *ranges;         /* struct range, a value each; for cgroups, one mask of bits */
	GPtrArray *patterns;    /* Pattern, a value each */
} Check;

/*
 * A cgroup that is not yet in `cgroups` (path to bit mask) is added, and its ID to `cgroup_ids`. On
 * failure, *place is the fault's place in the expression.
 */
Check *check_new(const Node *term, const Event *event, GHashTable *cgroups, GArray *cgroup_ids,
                 const char **place, GError **error);
void check_free(Check *check);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Check, check_free)

/* The room for a text operand, with its NUL. */
unsigned operand_text_size(const struct operand *operand);
