#include "process/mapping_table.h"

#include "base/clock.h"
#include "process/procfs.h"

/* The least growth, in mappings, between two readings of /proc/PID/maps. */
#define MIN_GROWTH 256

void mapping_table_clear(struct mapping_table *table)
{
	layout_unref(table->layout);
	layout_unref(table->pruned_layout);
	*table = (struct mapping_table){};
}

struct mapping_table mapping_table_fork(const struct mapping_table *parent)
{
	return (struct mapping_table){ layout_ref(parent->layout),
		                       .prune_threshold = parent->prune_threshold };
}

bool mapping_table_add(struct mapping_table *table, const struct mapping *mapping, uint64_t time)
{
	bool completes_pruning = table->prune_time && time >= table->prune_time;

	if (completes_pruning) {
		layout_unref(table->layout);
		table->layout = g_steal_pointer(&table->pruned_layout);
		table->prune_time = 0;
	} else if (table->prune_time) {
		layout_add_mapping(&table->pruned_layout, mapping);
	}
	return layout_add_mapping(&table->layout, mapping) || completes_pruning;
}

void mapping_table_remove(struct mapping_table *table, uint64_t start, uint64_t end)
{
	layout_remove_range(&table->layout, start, end);
	layout_remove_range(&table->pruned_layout, start, end);
}

struct pruning {
	struct mapping_table *table;
	bool code_only;
	size_t line_count;
	uint64_t start, end; /* of the current line */
};

static bool keep_mapping(const struct mapping *mapping, void *data)
{
	struct pruning *pruning = data;
	struct mapping part = mapping_clip(mapping, pruning->start, pruning->end);

	layout_add_mapping(&pruning->table->pruned_layout, &part);
	return true;
}

static void keep_live_range(const struct announced_mapping *line, void *data)
{
	struct pruning *pruning = data;

	pruning->line_count++;
	pruning->start = line->file.start;
	pruning->end = line->file.end;
	if (line->is_code || !pruning->code_only)
		layout_visit_range(pruning->table->layout, pruning->start, pruning->end,
		                   keep_mapping, pruning);
}

void mapping_table_prune_if_due(struct mapping_table *table, pid_t pid, bool code_only)
{
	size_t mapping_count = layout_count_mappings(table->layout);
	struct pruning pruning = { table, code_only };

	if (table->prune_time || mapping_count <= MAX(table->prune_threshold, MIN_GROWTH))
		return;
	if (!procfs_read_mappings(pid, keep_live_range, &pruning)) {
		table->prune_threshold = 2 * mapping_count;
		return;
	}
	table->prune_time = clock_now();
	table->prune_threshold =
		layout_count_mappings(table->pruned_layout) + MAX(pruning.line_count, MIN_GROWTH);
}
