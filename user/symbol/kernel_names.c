#include "symbol/kernel_names.h"

#include <string.h>

#include "base/clock.h"
#include "kernel/symbolizer.h"

#define MOST_CHANGES 32768

struct KernelNames {
	KernelHistory *history;
	Symbolizer *symbolizer;
	/* The image is in one piece, so all between two of its addresses is of it too. */
	uint64_t image_first, image_last;

	/* The draining thread's. */
	GHashTable *asked; /* addresses, since the last change */
	GQueue unsettled;  /* struct sighting, oldest first */

	GHashTable *image_names; /* the naming thread's, by address */
};

KernelNames *kernel_names_new(void)
{
	KernelNames *names = g_new(KernelNames, 1);

	*names = (KernelNames){ kernel_history_new(MOST_CHANGES), symbolizer_new(),
		                .image_first = UINT64_MAX,
		                .asked = g_hash_table_new(nullptr, nullptr),
		                .image_names =
		                        g_hash_table_new_full(nullptr, nullptr, nullptr, g_free) };
	return names;
}

void kernel_names_free(KernelNames *names)
{
	kernel_history_free(names->history);
	symbolizer_free(names->symbolizer);
	g_hash_table_unref(names->asked);
	g_queue_clear_full(&names->unsettled, g_free);
	g_hash_table_unref(names->image_names);
	g_free(names);
}

void kernel_names_add_change(KernelNames *names, const struct code_change *change)
{
	kernel_history_add_change(names->history, change);
	g_hash_table_remove_all(names->asked);
}

static bool is_in_image(const KernelNames *names, uint64_t address)
{
	return address >= __atomic_load_n(&names->image_first, __ATOMIC_RELAXED) &&
	       address <= __atomic_load_n(&names->image_last, __ATOMIC_RELAXED);
}

void kernel_names_expect(KernelNames *names, uint64_t address)
{
	if (is_in_image(names, address) ||
	    !g_hash_table_add(names->asked, GSIZE_TO_POINTER(address)))
		return;

	uint64_t start = clock_now();
	g_autofree char *name = symbolizer_name(names->symbolizer, address);

	if (!name)
		return;
	/* Some of the image's functions look like programs. Their names last either way. */
	if (!strchr(name, '[') && !g_str_has_prefix(name, "bpf_")) {
		__atomic_store_n(&names->image_first, MIN(names->image_first, address),
		                 __ATOMIC_RELAXED);
		__atomic_store_n(&names->image_last, MAX(names->image_last, address),
		                 __ATOMIC_RELAXED);
		return;
	}

	struct sighting *sighting = g_malloc(sizeof(*sighting) + strlen(name) + 1);

	*sighting = (struct sighting){ address, { start, clock_now() } };
	memcpy(sighting->name, name, strlen(name) + 1);
	g_queue_push_tail(&names->unsettled, sighting);
}

bool kernel_names_settle(KernelNames *names, uint64_t time)
{
	const struct sighting *oldest;

	while ((oldest = g_queue_peek_head(&names->unsettled)) && oldest->asked.last <= time)
		kernel_history_add_sighting(names->history, g_queue_pop_head(&names->unsettled));
	return !oldest;
}

char *kernel_names_find(KernelNames *names, uint64_t address, struct time_span ran)
{
	if (!is_in_image(names, address))
		return kernel_history_name(names->history, address, ran);

	char *name = g_hash_table_lookup(names->image_names, GSIZE_TO_POINTER(address));

	if (!name) {
		name = symbolizer_name(names->symbolizer, address);
		g_hash_table_insert(names->image_names, GSIZE_TO_POINTER(address), name);
	}
	return g_strdup(name);
}
