#include "base/arena.h"

#include <glib.h>
#include <obstack.h>
#include <stdint.h>

#define CHUNK_SIZE (32 * 1024 - 64)

struct Arena {
	struct obstack small;
	GSList *large; /* pieces that an obstack, whose sizes are ints, should not get */
};

Arena *arena_new(void)
{
	Arena *arena = g_new0(Arena, 1);

	obstack_specify_allocation(&arena->small, CHUNK_SIZE, sizeof(uint64_t), g_malloc, g_free);
	return arena;
}

void arena_free(Arena *arena)
{
	obstack_free(&arena->small, nullptr);
	g_slist_free_full(arena->large, g_free);
	g_free(arena);
}

/* glibc's obstack macros align an address by adding it to a null pointer. */
__attribute__((no_sanitize("pointer-overflow"))) void *arena_allocate(Arena *arena, size_t size)
{
	if (size <= CHUNK_SIZE / 8)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm) */
		return obstack_alloc(&arena->small, (int)size);
	arena->large = g_slist_prepend(arena->large, g_malloc(size));
	return arena->large->data;
}
