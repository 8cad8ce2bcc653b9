#include "symbol/kernel_history.h"

#include <string.h>

struct KernelHistory {
	GMutex lock;
	GArray *changes; /* nearly in order of time */
	unsigned most_changes;
	uint64_t horizon;      /* the time of the last change that was forgotten */
	GHashTable *sightings; /* the latest of each address */
};

static void clear_change(void *change)
{
	g_free((char *)((struct code_change *)change)->name);
}

KernelHistory *kernel_history_new(unsigned most_changes)
{
	KernelHistory *history = g_new0(KernelHistory, 1);

	g_mutex_init(&history->lock);
	history->changes = g_array_new(false, false, sizeof(struct code_change));
	g_array_set_clear_func(history->changes, clear_change);
	history->most_changes = most_changes;
	history->sightings = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nullptr);
	return history;
}

void kernel_history_free(KernelHistory *history)
{
	g_mutex_clear(&history->lock);
	g_array_unref(history->changes);
	g_hash_table_unref(history->sightings);
	g_free(history);
}

static const struct code_change *change_at(const KernelHistory *history, guint index)
{
	return &g_array_index(history->changes, struct code_change, index);
}

static uint64_t end_of(const struct code_change *change)
{
	return change->time + change->duration;
}

static gboolean is_before_horizon(void *sighting, void *unused, void *history)
{
	return ((struct sighting *)sighting)->asked.first < ((KernelHistory *)history)->horizon;
}

static void forget_older_half(KernelHistory *history)
{
	guint count = history->changes->len / 2;

	for (guint i = 0; i < count; i++)
		history->horizon = MAX(history->horizon, end_of(change_at(history, i)));
	g_array_remove_range(history->changes, 0, count);
	g_hash_table_foreach_remove(history->sightings, is_before_horizon, history);
}

void kernel_history_add_change(KernelHistory *history, const struct code_change *change)
{
	struct code_change copy = *change;

	copy.name = g_strdup(change->name);
	g_mutex_lock(&history->lock);
	if (history->changes->len >= history->most_changes)
		forget_older_half(history);
	g_array_append_val(history->changes, copy);
	g_mutex_unlock(&history->lock);
}

void kernel_history_add_sighting(KernelHistory *history, struct sighting *sighting)
{
	g_mutex_lock(&history->lock);
	g_hash_table_add(history->sightings, sighting);
	g_mutex_unlock(&history->lock);
}

static bool is_departure(const struct code_change *change)
{
	return change->kind == CODE_SYMBOL_WENT || change->kind == CODE_MODULE_WENT;
}

/* The time between two changes to an address, in which one piece of code had it. */
struct tenancy {
	const struct code_change *start, *end; /* Null where there is none */
	bool is_contested;                     /* other code may have run there in the span */
};

static struct tenancy find_tenancy(const KernelHistory *history, uint64_t address,
                                   struct time_span ran)
{
	struct tenancy tenancy = { .is_contested = ran.first < history->horizon };

	for (guint i = 0; i < history->changes->len; i++) {
		const struct code_change *change = change_at(history, i);

		if (change->kind != CODE_GAP && address - change->address >= change->length)
			continue;
		if (end_of(change) <= ran.first) {
			if (!tenancy.start || end_of(change) >= end_of(tenancy.start))
				tenancy.start = change;
			continue;
		}
		if (!tenancy.end || change->time < tenancy.end->time)
			tenancy.end = change;
		tenancy.is_contested |= change->time <= ran.last && !is_departure(change);
	}
	return tenancy;
}

static bool is_in_module(const char *name, const char *module)
{
	g_autofree char *suffix = g_strdup_printf(" [%s]", module);

	return g_str_has_suffix(name, suffix);
}

static bool is_of_tenant(const KernelHistory *history, const struct sighting *sighting,
                         const struct tenancy *tenancy)
{
	const struct code_change *start = tenancy->start;

	if (sighting->asked.first < MAX(start ? end_of(start) : 0, history->horizon) ||
	    (tenancy->end && sighting->asked.last >= tenancy->end->time))
		return false;
	/*
	 * The kernel knows a module's names before it announces the module, and frees its init
	 * code with no announcement at all.
	 */
	return !start || start->kind == CODE_GAP ||
	       (start->kind == CODE_MODULE_CAME && is_in_module(sighting->name, start->name));
}

static const char *find_name(const KernelHistory *history, uint64_t address, struct time_span ran)
{
	struct tenancy tenancy = find_tenancy(history, address, ran);
	const struct sighting *sighting = g_hash_table_lookup(history->sightings, &address);

	if (tenancy.is_contested)
		return nullptr;
	if (tenancy.start && tenancy.start->kind == CODE_SYMBOL_CAME)
		return tenancy.start->name;
	if (tenancy.end && tenancy.end->kind == CODE_SYMBOL_WENT)
		return tenancy.end->name;
	return sighting && is_of_tenant(history, sighting, &tenancy) ? sighting->name : nullptr;
}

char *kernel_history_name(KernelHistory *history, uint64_t address, struct time_span ran)
{
	g_mutex_lock(&history->lock);

	char *name = g_strdup(find_name(history, address, ran));

	g_mutex_unlock(&history->lock);
	return name;
}
