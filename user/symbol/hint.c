#include "symbol/hint.h"

#include <string.h>

#include "base/text.h"

#define MAX_TALLIES 4096
#define MAX_LINES 5
#define LEAST_SAMPLES 10
#define LEAST_PERCENT 5
#define LEAST_PERCENT_FOR_LINE 1

struct tally {
	uint64_t samples;
	const char *remedy;
	char where[];
};

struct Hint {
	uint64_t samples, unnamed;
	GHashTable *tallies; /* by `where` */
};

Hint *hint_new(void)
{
	Hint *hint = g_new0(Hint, 1);

	hint->tallies = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free);
	return hint;
}

void hint_free(Hint *hint)
{
	if (hint)
		g_hash_table_unref(hint->tallies);
	g_free(hint);
}

void hint_add_samples(Hint *hint, uint64_t samples)
{
	hint->samples += samples;
}

void hint_add_unnamed(Hint *hint, const char *where, const char *remedy, uint64_t samples)
{
	struct tally *tally = g_hash_table_lookup(hint->tallies, where);

	hint->unnamed += samples;
	if (!tally && samples && g_hash_table_size(hint->tallies) < MAX_TALLIES) {
		tally = g_malloc0(sizeof(*tally) + strlen(where) + 1);
		memcpy(tally->where, where, strlen(where));
		g_hash_table_insert(hint->tallies, tally->where, tally);
	}
	if (tally) {
		tally->samples += samples;
		tally->remedy = remedy;
	}
}

static int compare_tallies(const void *a, const void *b)
{
	const struct tally *left = a, *right = b;

	if (left->samples != right->samples)
		return left->samples < right->samples ? 1 : -1;
	return strcmp(left->where, right->where);
}

static double percent(const Hint *hint, uint64_t samples)
{
	return 100 * (double)samples / (double)hint->samples;
}

char *hint_format(const Hint *hint)
{
	if (hint->unnamed < LEAST_SAMPLES || percent(hint, hint->unnamed) < LEAST_PERCENT)
		return nullptr;

	g_autoptr(GList) tallies =
		g_list_sort(g_hash_table_get_values(hint->tallies), compare_tallies);
	GString *text = g_string_new(nullptr);
	int lines = 0;

	g_string_printf(text, "%.0f%% of samples are in code that has no name:",
	                percent(hint, hint->unnamed));
	for (GList *next = tallies; next && lines < MAX_LINES; next = next->next, lines++) {
		const struct tally *tally = next->data;

		if (lines && percent(hint, tally->samples) < LEAST_PERCENT_FOR_LINE)
			break;
		g_string_append_printf(text, "\n%4.0f%%  ", percent(hint, tally->samples));
		text_append_inert(text, tally->where, nullptr);
		g_string_append_printf(text, ": %s", tally->remedy);
	}
	return g_string_free(text, false);
}
