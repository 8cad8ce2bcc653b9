/* A table of things by 64-bit id that forgets each at the second rotation after it was added. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct generations {
	GHashTable *young, *old;
	GDestroyNotify destroy;
};

struct generations generations_new(GDestroyNotify destroy);
void generations_clear(struct generations *generations);

/* Takes the value. */
void generations_add(struct generations *generations, uint64_t id, void *value);
void *generations_find(const struct generations *generations, uint64_t id);
void generations_rotate(struct generations *generations);
