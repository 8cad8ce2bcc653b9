#include "base/generations.h"

/* Ids are hashes already, and are kept as the keys' pointers. */
static_assert(sizeof(void *) == sizeof(uint64_t));

void generations_rotate(struct generations *generations)
{
	g_clear_pointer(&generations->old, g_hash_table_unref);
	generations->old = generations->young;
	generations->young = g_hash_table_new_full(nullptr, nullptr, nullptr, generations->destroy);
}

struct generations generations_new(GDestroyNotify destroy)
{
	struct generations generations = { .destroy = destroy };

	generations_rotate(&generations);
	generations_rotate(&generations);
	return generations;
}

void generations_clear(struct generations *generations)
{
	g_hash_table_unref(generations->young);
	g_hash_table_unref(generations->old);
}

void *generations_find(const struct generations *generations, uint64_t id)
{
	void *key = GSIZE_TO_POINTER(id);

	return g_hash_table_lookup(generations->young, key)
	               ?: g_hash_table_lookup(generations->old, key);
}

void generations_add(struct generations *generations, uint64_t id, void *value)
{
	g_hash_table_insert(generations->young, GSIZE_TO_POINTER(id), value);
}
