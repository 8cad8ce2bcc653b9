/* What processes do to their mappings, from every CPU, in the order that it happened. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "binary/layout.h"

typedef struct Sideband Sideband;

enum change_kind {
	CHANGE_MAP,
	CHANGE_FORK, /* of a process, not a thread */
	CHANGE_EXEC,
	CHANGE_EXIT, /* of any thread */
	CHANGE_KERNEL_SYMBOL,
	CHANGE_LOSS, /* records are missing from this time on */
};

struct change {
	enum change_kind kind;
	pid_t pid;
	uint64_t time;
	union {
		struct announced_mapping map;
		pid_t parent;
		struct {
			uint64_t address;
			uint32_t length;
			bool removed;
		} symbol;
		uint64_t lost_until;
	};
	char name[]; /* the mapping's path, or the symbol's name */
};

Sideband *sideband_new(bool with_data_mappings);
void sideband_free(Sideband *sideband);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sideband, sideband_free)

/*
 * Starts listening, or starts again, with a ring of at most `max_size` bytes. Returns a descriptor
 * to poll, which it keeps, or -1.
 */
int sideband_add_cpu(Sideband *sideband, int cpu, size_t max_size, GError **error);

/* Notes that the records since `time` may be incomplete. */
void sideband_add_loss(Sideband *sideband, uint64_t time);

/* Takes in all that the rings hold. */
void sideband_fetch(Sideband *sideband);

/* The next fetched change that is no later than `time`, or null. Valid until the next fetch. */
const struct change *sideband_next(Sideband *sideband, uint64_t time);

uint64_t sideband_bytes(const Sideband *sideband);

/* Fills in what a record says, or returns null if it is of no interest. The caller frees it. */
struct change *change_parse(const void *bytes);
