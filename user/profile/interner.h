/* Numbers distinct byte strings 0, 1, 2... in the order they are first seen, and keeps a copy. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Interner Interner;

Interner *interner_new(void);
void interner_free(Interner *interner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Interner, interner_free)

/* The number of these bytes. It equals the count before the call exactly when they are new. */
uint32_t interner_add(Interner *interner, const void *data, size_t size);

bool interner_find(const Interner *interner, const void *data, size_t size, uint32_t *id);

uint32_t interner_count(const Interner *interner);

/* The copy: 8-byte aligned, followed by a zero byte, and valid until the interner is freed. */
const void *interner_data(const Interner *interner, uint32_t id);
size_t interner_size(const Interner *interner, uint32_t id);

/* Reduces `value` with a random key, so that an input cannot choose values that collide. */
guint interner_hash_number(uint64_t value);
