#include "session/stack.h"

#include <string.h>

#include "base/arena.h"

enum held_kind {
	HELD_LAYOUT,
	HELD_JIT,
	HELD_SCRIPT,
	HELD_REGION,
	HELD_CGROUP,
	HELD_KINDS,
};

struct Store {
	Arena *memory;
	GHashTable *held; /* from an object to the function that lets it go */
	const void *last_held[HELD_KINDS];
};

Store *store_new(void)
{
	Store *store = g_atomic_rc_box_new0(Store);

	store->memory = arena_new();
	store->held = g_hash_table_new(nullptr, nullptr);
	return store;
}

static void let_go(void *object, void *release, void *unused)
{
	((GDestroyNotify)release)(object);
}

static void clear_store(void *data)
{
	Store *store = data;

	g_hash_table_foreach(store->held, let_go, nullptr);
	g_hash_table_unref(store->held);
	arena_free(store->memory);
}

void store_unref(Store *store)
{
	g_atomic_rc_box_release_full(store, clear_store);
}

void *store_allocate(Store *store, size_t size)
{
	return arena_allocate(store->memory, size);
}

/* Returns whether the store needs a reference to the object, which it will then release. */
static bool starts_to_hold(Store *store, enum held_kind kind, void *object, void *release)
{
	if (!object || object == store->last_held[kind])
		return false;
	store->last_held[kind] = object;
	return g_hash_table_insert(store->held, object, release);
}

struct chain store_chain(Store *store, struct chain chain)
{
	size_t size = chain.depth * sizeof(*chain.frames);

	if (chain.store != store && size)
		chain.frames = memcpy(store_allocate(store, size), chain.frames, size);
	chain.store = store;
	return chain;
}

const Stack *store_stack(Store *store, const Stack *stack)
{
	Stack *copy;

	if (stack->store == store)
		return stack;
	copy = store_allocate(store, sizeof(*copy));
	*copy = *stack;
	copy->store = store;
	copy->user.callers = store_chain(store, stack->user.callers);
	copy->kernel.callers = store_chain(store, stack->kernel.callers);
	if (stack->key_text) {
		size_t length = strnlen(stack->key_text, KEY_TEXT_SIZE);
		char *text = memcpy(store_allocate(store, length + 1), stack->key_text, length);

		text[length] = '\0';
		copy->key_text = text;
	}
	if (starts_to_hold(store, HELD_LAYOUT, stack->layout, layout_unref))
		layout_ref(stack->layout);
	if (starts_to_hold(store, HELD_JIT, stack->jit, jit_unref))
		jit_ref(stack->jit);
	if (starts_to_hold(store, HELD_SCRIPT, stack->script, script_unref))
		script_ref(stack->script);
	if (starts_to_hold(store, HELD_REGION, stack->region, g_ref_string_release))
		g_ref_string_acquire(stack->region);
	if (starts_to_hold(store, HELD_CGROUP, stack->cgroup, g_ref_string_release))
		g_ref_string_acquire(stack->cgroup);
	return copy;
}

static void clear_count(void *count)
{
	store_unref(((struct stack_count *)count)->stack->store);
}

GArray *stack_counts_new(void)
{
	GArray *counts = g_array_new(false, false, sizeof(struct stack_count));

	g_array_set_clear_func(counts, clear_count);
	return counts;
}

void stack_counts_add(GArray *counts, const struct stack_count *count)
{
	(void)g_atomic_rc_box_acquire(count->stack->store);
	g_array_append_vals(counts, count, 1);
}

static void append(GByteArray *bytes, const void *data, size_t size)
{
	g_byte_array_append(bytes, data, size);
}

void stack_count_identity(const struct stack_count *count, GByteArray *bytes)
{
	const Stack *stack = count->stack;
	/* Any BPF program or module that loads changes the kernel times. */
	bool has_kernel_frames = stack->kernel.leaf || stack->kernel.callers.depth;
	const uint64_t words[] = {
		count->state,
		has_kernel_frames ? count->kernel_until : 0,
		count->map_size,
		stack->is_truncated,
		stack->jit_time,
		has_kernel_frames ? stack->kernel_time : 0,
		stack->user.leaf,
		stack->kernel.leaf,
		stack->user.callers.depth,
		stack->kernel.callers.depth,
		(uintptr_t)stack->layout,
		(uintptr_t)stack->jit,
		(uintptr_t)stack->script,
		(uintptr_t)stack->region,
	};

	g_byte_array_set_size(bytes, 0);
	append(bytes, words, sizeof(words));
	append(bytes, count->waker, sizeof(count->waker));
	append(bytes, &stack->key, sizeof(stack->key));
	append(bytes, stack->user.callers.frames, stack->user.callers.depth * sizeof(uint64_t));
	append(bytes, stack->kernel.callers.frames, stack->kernel.callers.depth * sizeof(uint64_t));
	append(bytes, stack->key_text, stack->key_text ? strlen(stack->key_text) : 0);
}

Batch *batch_new(GArray *counts, unsigned events)
{
	Batch *batch = g_new0(Batch, 1);

	batch->counts = counts;
	batch->tallies =
		g_array_set_size(g_array_new(false, true, sizeof(struct batch_tally)), events);
	return batch;
}

void batch_free(Batch *batch)
{
	g_array_unref(batch->counts);
	g_array_unref(batch->tallies);
	g_free(batch);
}
