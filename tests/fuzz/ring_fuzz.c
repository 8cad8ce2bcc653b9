/*
 * Input: side-band records, one after another. The kernel vouches for a record's size and for the
 * end of its name; all else is up to the traced program. The mappings go into an address space,
 * which is held against a plain list of them.
 */
#include <linux/perf_event.h>
#include <string.h>

#include "perf/sideband.h"

/* The fixed part of the largest record, a name, its NUL, and the time. */
enum {
	BODY_SIZE = 64,
	NAME_SIZE = 16,
	INPUT_SIZE = 8 + BODY_SIZE + NAME_SIZE
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct change *parse(const uint8_t *input)
{
	static const uint32_t types[] = { PERF_RECORD_MMAP2, PERF_RECORD_MMAP2, PERF_RECORD_KSYMBOL,
		                          PERF_RECORD_COMM,  PERF_RECORD_EXIT,  PERF_RECORD_FORK,
		                          PERF_RECORD_LOST };
	const size_t size = INPUT_SIZE + 2 * sizeof(uint64_t);
	g_autofree struct perf_event_header *record = g_malloc0(size);

	memcpy(record, input, INPUT_SIZE);
	record->type = types[record->type % G_N_ELEMENTS(types)];
	record->size = size;
	return change_parse(record);
}

static void check_address(const Layout *layout, const GArray *history, uint64_t address)
{
	const struct mapping *latest = nullptr, *found = layout_find(layout, address);

	for (guint i = 0; i < history->len; i++) {
		const struct mapping *mapping = &g_array_index(history, struct mapping, i);

		if (address >= mapping->start && address < mapping->end)
			latest = mapping;
	}
	g_assert_true(!found == !latest);
	g_assert_true(!latest || !found || found->region == latest->region);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) history = g_array_new(false, false, sizeof(struct mapping));
	g_autoptr(Layout) layout = nullptr;

	g_array_set_clear_func(history, (GDestroyNotify)mapping_clear);
	for (; size >= INPUT_SIZE; data += INPUT_SIZE, size -= INPUT_SIZE) {
		g_autofree struct change *change = parse(data);

		if (!change || change->kind != CHANGE_MAP ||
		    change->map.file.end <= change->map.file.start)
			continue;

		struct mapping mapping = { change->map.file.start, change->map.file.end,
			                   change->map.offset,
			                   .region = g_ref_string_new_intern(change->name) };

		g_array_append_val(history, mapping);
		layout_add_mapping(&layout, &mapping);
	}
	for (guint i = 0; i < history->len; i++) {
		const struct mapping *mapping = &g_array_index(history, struct mapping, i);
		const uint64_t edges[] = { mapping->start - 1, mapping->start, mapping->end - 1,
			                   mapping->end };

		for (size_t edge = 0; edge < G_N_ELEMENTS(edges); edge++)
			check_address(layout, history, edges[edge]);
	}
	return 0;
}
