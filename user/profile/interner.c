#include "profile/interner.h"

#include <string.h>
#include <xxhash.h>

#include "base/arena.h"

struct entry {
	const void *data;
	uint32_t size;
	uint32_t id;
	guint hash;
};

struct Interner {
	GHashTable *set;
	GPtrArray *entries;
	Arena *memory;
};

static guint entry_hash(gconstpointer key)
{
	return ((const struct entry *)key)->hash;
}

static gboolean entry_equal(gconstpointer left, gconstpointer right)
{
	const struct entry *a = left;
	const struct entry *b = right;

	return a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}

Interner *interner_new(void)
{
	Interner *interner = g_new0(Interner, 1);

	interner->set = g_hash_table_new(entry_hash, entry_equal);
	interner->entries = g_ptr_array_new();
	interner->memory = arena_new();
	return interner;
}

void interner_free(Interner *interner)
{
	if (!interner)
		return;
	g_hash_table_unref(interner->set);
	g_ptr_array_unref(interner->entries);
	arena_free(interner->memory);
	g_free(interner);
}

guint interner_hash_number(uint64_t value)
{
	static gsize multiplier;

	if (g_once_init_enter(&multiplier))
		g_once_init_leave(&multiplier, (uint64_t)g_random_int() << 32 | g_random_int() | 1);
	return value * multiplier >> 32;
}

static struct entry entry_for(const void *data, size_t size)
{
	return (struct entry){ .data = data,
		               .size = size,
		               .hash = interner_hash_number(XXH3_64bits(data, size)) };
}

bool interner_find(const Interner *interner, const void *data, size_t size, uint32_t *id)
{
	const struct entry wanted = entry_for(data, size);
	const struct entry *found = g_hash_table_lookup(interner->set, &wanted);

	if (found)
		*id = found->id;
	return found != nullptr;
}

uint32_t interner_add(Interner *interner, const void *data, size_t size)
{
	const struct entry wanted = entry_for(data, size);
	struct entry *entry = g_hash_table_lookup(interner->set, &wanted);

	if (entry)
		return entry->id;
	entry = arena_allocate(interner->memory, sizeof(*entry) + size + 1);

	char *copy = (char *)(entry + 1);

	if (size > 0)
		memcpy(copy, data, size);
	copy[size] = '\0';
	*entry = (struct entry){ copy, size, interner->entries->len, wanted.hash };
	g_hash_table_add(interner->set, entry);
	g_ptr_array_add(interner->entries, entry);
	return entry->id;
}

uint32_t interner_count(const Interner *interner)
{
	return interner->entries->len;
}

const void *interner_data(const Interner *interner, uint32_t id)
{
	return (const struct entry *)interner->entries->pdata[id] + 1;
}

size_t interner_size(const Interner *interner, uint32_t id)
{
	return ((const struct entry *)interner->entries->pdata[id])->size;
}
