/* What loading a Kernel and running it share. */
#pragma once

#include "kernel/kernel.h"
#include "kernel/misses.h"
#include "kernel/object.h"
#include "kernel/record_ring.h"

struct Kernel {
	struct settings settings;
	bool can_flood;
	unsigned thread_capacity; /* the size for each thread table that the run uses */
	void *object_bytes;
	Object *object;
	CustomFilters *custom;          /* the plan's */
	struct bpf_link *sweep, *adopt; /* iterators over tasks; null unless waits are traced */

	struct control *control;
	struct lane *lanes;
	struct tally *tallies;
	struct event_state *events;
	uint64_t *descendants; /* a bit for each PID */
	struct lessons *lessons;
	struct space_watch *watches;
	struct record_ring ring;

	MissCounters *misses;
	/* The programs on module_load and module_free, and their recursion misses so far. */
	struct {
		int fd; /* or -1 */
		uint64_t miss_count;
	} module_hooks[2];
};
