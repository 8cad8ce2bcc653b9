/* The scheduling priority of the thread that drains the rings, which fill while it waits to run. */
#pragma once

struct priority {
	int nice;
	struct PriorityGovernor *governor; /* null unless the thread has a real-time priority */
};

/*
 * Raises the calling thread's priority as far as it may, and returns what priority_restore() needs.
 * With `can_be_flooded` that is a real-time priority, for at most half of the time.
 */
struct priority priority_raise(bool can_be_flooded);
void priority_restore(struct priority before);
