/*
 * Stacks as the kernel reported them, not yet named. They never change, so threads can share them.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "binary/layout.h"
#include "lane.h"
#include "runtime/interpreters.h"
#include "runtime/jit.h"

/*
 * The memory of many stacks, and the references that they need, which all go at once. A flood of
 * new stacks would otherwise spend most of its time in malloc() and free(). One thread adds to a
 * store; any may hold it.
 */
typedef struct Store Store;

Store *store_new(void);
void store_unref(Store *store);

/* Not cleared. */
void *store_allocate(Store *store, size_t size);

/* A leaf's callers, innermost first. */
struct chain {
	const Store *store; /* or null */
	const uint64_t *frames;
	uint32_t depth;
};

/* A copy of the chain, unless the store has it already. */
struct chain store_chain(Store *store, struct chain chain);

struct frames {
	uint64_t leaf; /* 0 if there are none */
	struct chain callers;
};

typedef struct Stack {
	Store *store;
	struct key key;
	const char *key_text;
	char *region, *cgroup; /* GRefStrings, or null */
	struct frames user, kernel;
	Layout *layout;
	Jit *jit;                       /* set if a frame is in anonymous code */
	Script *script;                 /* set if an interpreter was running frames of its own */
	const Interpreter *interpreter; /* of an image in the layout, or null */
	uint64_t jit_time, kernel_time;
	bool is_truncated, was_finished_by_us;
} Stack;

/* Likewise. The copy lasts as long as the store, and so does all that it points to. */
const Stack *store_stack(Store *store, const Stack *stack);

/* What one stack has gained. */
struct stack_count {
	const Stack *stack;
	enum hybtrace_state state;
	char waker[COMM_SIZE];
	struct amount amount;
	uint64_t kernel_until; /* the last change to the kernel's code before it was collected */
	uint64_t map_size;     /* the worker's note of jit_map_size() */
};

/* An array of struct stack_count that holds their stores. */
GArray *stack_counts_new(void);
void stack_counts_add(GArray *counts, const struct stack_count *count);

/* Sets `bytes` to something that is equal for two counts exactly if they can be added up. */
void stack_count_identity(const struct stack_count *count, GByteArray *bytes);

/* All that was counted between two flips. */
typedef struct Batch {
	GArray *counts;
	GArray *tallies; /* struct batch_tally, by event */
	bool ends_snapshot;
	uint64_t start, end; /* of that snapshot */
} Batch;

struct batch_tally {
	uint64_t seen, filtered;
	struct amount lost;
};

/* Takes the counts. */
Batch *batch_new(GArray *counts, unsigned events);
void batch_free(Batch *batch);
