#include "session/count_table.h"

#include <xxhash.h>

#include "profile/interner.h"

/* The interner's memory for one hash. */
#define INDEX_ENTRY_BYTES 64
/* A nominal size for a process's mappings, which a stack keeps allocated. */
#define MAPPINGS_BYTES 4096

struct CountTable {
	Store *store;
	GArray *counts;
	Interner *identity_hashes; /* numbered as the counts are */
	GHashTable *layouts;       /* those that byte_count includes */
	GByteArray *identity;
	size_t byte_count;
};

CountTable *count_table_new(void)
{
	CountTable *table = g_new(CountTable, 1);

	*table = (CountTable){ store_new(), stack_counts_new(), interner_new(),
		               g_hash_table_new(nullptr, nullptr), g_byte_array_new() };
	return table;
}

void count_table_free(CountTable *table)
{
	g_array_unref(table->counts);
	store_unref(table->store);
	interner_free(table->identity_hashes);
	g_hash_table_unref(table->layouts);
	g_byte_array_unref(table->identity);
	g_free(table);
}

static void append_count(CountTable *table, struct stack_count count)
{
	size_t depth = (size_t)count.stack->user.callers.depth + count.stack->kernel.callers.depth;

	count.stack = store_stack(table->store, count.stack);
	stack_counts_add(table->counts, &count);
	table->byte_count +=
		sizeof(count) + sizeof(Stack) + depth * sizeof(uint64_t) + INDEX_ENTRY_BYTES;
	if (count.stack->layout && g_hash_table_add(table->layouts, count.stack->layout))
		table->byte_count += MAPPINGS_BYTES;
}

bool count_table_add(CountTable *table, const struct stack_count *count, size_t max_bytes)
{
	XXH128_hash_t hash;
	uint32_t index;

	stack_count_identity(count, table->identity);
	hash = XXH3_128bits(table->identity->data, table->identity->len);
	if (interner_find(table->identity_hashes, &hash, sizeof(hash), &index)) {
		amount_add(&g_array_index(table->counts, struct stack_count, index).amount,
		           &count->amount, MAX_VALUES);
		return true;
	}
	if (table->byte_count >= max_bytes)
		return false;
	interner_add(table->identity_hashes, &hash, sizeof(hash));
	append_count(table, *count);
	return true;
}

GArray *count_table_get_counts(const CountTable *table)
{
	return table->counts;
}

size_t count_table_get_bytes(const CountTable *table)
{
	return table->byte_count;
}
