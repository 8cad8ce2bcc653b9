/* Many pieces of memory that are freed at once. */
#pragma once

#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);

/* Not cleared, and aligned to 8 bytes. */
void *arena_allocate(Arena *arena, size_t size);
