#include "session/ledger.h"

#include <string.h>

#include "base/generations.h"

struct entry {
	struct stack_count meaning;
	/* Its place in each side's counts. It holds only if that place is of this stack. */
	guint places[2];
};

struct Ledger {
	struct generations chains, entries;
	Store *young, *old; /* the memory of each generation */
	GArray *sides[2];
	struct amount orphans;
	size_t growth;
};

Ledger *ledger_new(void)
{
	Ledger *ledger = g_new(Ledger, 1);

	*ledger = (Ledger){
		generations_new(nullptr),
		generations_new(nullptr),
		store_new(),
		store_new(),
		.sides = { stack_counts_new(), stack_counts_new() },
	};
	return ledger;
}

void ledger_free(Ledger *ledger)
{
	generations_clear(&ledger->chains);
	generations_clear(&ledger->entries);
	store_unref(ledger->young);
	store_unref(ledger->old);
	g_array_unref(ledger->sides[0]);
	g_array_unref(ledger->sides[1]);
	g_free(ledger);
}

void ledger_define_chain(Ledger *ledger, uint64_t id, struct chain chain)
{
	struct chain *copy = store_allocate(ledger->young, sizeof(*copy));

	*copy = store_chain(ledger->young, chain);
	generations_add(&ledger->chains, id, copy);
	ledger->growth++;
}

bool ledger_has_stack(const Ledger *ledger, uint64_t id)
{
	return g_hash_table_contains(ledger->entries.young, GSIZE_TO_POINTER(id));
}

static struct stack_count *define(Ledger *ledger, uint64_t id, const Stack *stack)
{
	struct entry *entry =
		memset(store_allocate(ledger->young, sizeof(*entry)), 0, sizeof(*entry));

	entry->meaning.stack = store_stack(ledger->young, stack);
	generations_add(&ledger->entries, id, entry);
	ledger->growth++;
	return &entry->meaning;
}

void ledger_define_stack(Ledger *ledger, uint64_t id, const Stack *stack)
{
	define(ledger, id, stack);
}

void ledger_define_wait(Ledger *ledger, const struct wait_record *record)
{
	const struct stack_count *base = ledger_meaning(ledger, record->stack);
	struct stack_count *wait;

	if (!base || ledger_has_stack(ledger, record->header.id))
		return;
	wait = define(ledger, record->header.id, base->stack);
	wait->state = record->header.detail;
	memcpy(wait->waker, record->waker, sizeof(wait->waker));
	/* The thread may sleep on under this id, through any number of rotations. */
	if (!ledger_has_stack(ledger, record->stack))
		define(ledger, record->stack, wait->stack);
}

struct chain ledger_chain(Ledger *ledger, uint64_t id)
{
	const struct chain *chain = id ? generations_find(&ledger->chains, id) : nullptr;

	return chain ? *chain : (struct chain){};
}

const struct stack_count *ledger_meaning(Ledger *ledger, uint64_t id)
{
	const struct entry *entry = generations_find(&ledger->entries, id);

	return entry ? &entry->meaning : nullptr;
}

static bool holds(const GArray *counts, guint place, const struct stack_count *meaning)
{
	return place < counts->len && memcmp(&g_array_index(counts, struct stack_count, place),
	                                     meaning, offsetof(struct stack_count, amount)) == 0;
}

void ledger_count(Ledger *ledger, unsigned side, uint64_t id, const struct amount *amount)
{
	struct entry *entry = generations_find(&ledger->entries, id);
	GArray *counts = ledger->sides[side];

	if (!entry) {
		amount_add(&ledger->orphans, amount, MAX_VALUES);
		return;
	}
	if (!holds(counts, entry->places[side], &entry->meaning)) {
		entry->places[side] = counts->len;
		stack_counts_add(counts, &entry->meaning);
	}
	amount_add(&g_array_index(counts, struct stack_count, entry->places[side]).amount, amount,
	           MAX_VALUES);
}

GArray *ledger_take(Ledger *ledger, unsigned side)
{
	GArray *counts = ledger->sides[side];

	ledger->sides[side] = stack_counts_new();
	return counts;
}

struct amount ledger_take_orphans(Ledger *ledger)
{
	struct amount orphans = ledger->orphans;

	ledger->orphans = (struct amount){};
	return orphans;
}

size_t ledger_growth(const Ledger *ledger)
{
	return ledger->growth;
}

void ledger_rotate(Ledger *ledger)
{
	generations_rotate(&ledger->chains);
	generations_rotate(&ledger->entries);
	store_unref(ledger->old);
	ledger->old = ledger->young;
	ledger->young = store_new();
	ledger->growth = 0;
}
