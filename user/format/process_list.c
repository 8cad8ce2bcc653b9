#include "format/process_list.h"

#include <stdlib.h>
#include <string.h>

#include "profile/interner.h"

/* How well a thread's name describes its process. */
struct claim {
	bool is_main_thread;
	int64_t weight;
};

static int64_t *weigh_label_sets(const Profile *profile)
{
	int64_t *weights = g_new0(int64_t, profile_labels_count(profile) + 1);

	for (uint32_t i = 0; i < profile_row_count(profile); i++) {
		int64_t *weight = &weights[profile_row(profile, i)->labels];

		*weight = value_add(*weight, profile_row_values(profile, i)[0]);
	}
	return weights;
}

static int64_t number_of(const Profile *profile, uint32_t labels, const char *key)
{
	const struct profile_label *label = profile_find_label(profile, labels, key);

	return label && label->text == PROFILE_NONE ? label->number : -1;
}

ProcessList *process_list_new(const Profile *profile)
{
	uint32_t set_count = profile_labels_count(profile);
	g_autofree int64_t *weights = weigh_label_sets(profile);
	g_autofree struct claim *best = g_new0(struct claim, set_count + 1);
	g_autoptr(Interner) keys = interner_new();
	ProcessList *processes = g_new0(ProcessList, 1);

	processes->items = g_new0(struct listed_process, set_count + 1);
	processes->of_labels = g_new(uint32_t, set_count + 1);
	for (uint32_t set = 0; set < set_count; set++) {
		const struct profile_label *comm = profile_find_label(profile, set, LABEL_COMM);
		uint32_t name = comm && comm->text != PROFILE_NONE ? comm->text : 0;
		int64_t pid = number_of(profile, set, LABEL_PID);
		const int64_t key[] = { pid, pid < 0 ? name : 0 };
		const struct claim claim = { pid == number_of(profile, set, LABEL_TID),
			                     weights[set] };

		processes->of_labels[set] = PROFILE_NONE;
		if (pid < 0 && !comm)
			continue;

		uint32_t id = interner_add(keys, key, sizeof(key));

		if (id == processes->count || claim.is_main_thread > best[id].is_main_thread ||
		    (claim.is_main_thread == best[id].is_main_thread &&
		     claim.weight > best[id].weight)) {
			processes->items[id] =
				(struct listed_process){ pid, profile_string(profile, name) };
			best[id] = claim;
		}
		processes->of_labels[set] = id;
		processes->count = interner_count(keys);
	}
	return processes;
}

void process_list_free(ProcessList *processes)
{
	if (!processes)
		return;
	g_free(processes->items);
	g_free(processes->of_labels);
	g_free(processes);
}

static int compare_values(const void *left, const void *right)
{
	const struct listed_process *a = left;
	const struct listed_process *b = right;

	if (a->value != b->value)
		return a->value < b->value ? 1 : -1;
	return (a->pid > b->pid) - (a->pid < b->pid) ?: strcmp(a->name, b->name);
}

ProcessList *process_list_rank(const View *view, struct series series)
{
	const Profile *profile = view_profile(view);
	ProcessList *processes = process_list_new(profile);
	size_t row_count, kept = 0;
	const uint32_t *rows = view_rows(view, series.event, &row_count);

	for (size_t i = 0; i < row_count; i++) {
		uint32_t id = processes->of_labels[profile_row(profile, rows[i])->labels];

		if (id != PROFILE_NONE)
			processes->items[id].value =
				value_add(processes->items[id].value,
			                  profile_row_values(profile, rows[i])[series.column]);
	}
	for (size_t i = 0; i < processes->count; i++) {
		if (processes->items[i].value != 0)
			processes->items[kept++] = processes->items[i];
	}
	processes->count = kept;
	qsort(processes->items, kept, sizeof(*processes->items), compare_values);
	g_clear_pointer(&processes->of_labels, g_free);
	return processes;
}
