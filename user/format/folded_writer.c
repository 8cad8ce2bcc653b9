#include <stdlib.h>
#include <string.h>

#include "format/amount.h"
#include "format/comparison.h"
#include "format/paths.h"
#include "format/writers.h"

/* Stands for a row that has neither leading frames nor a stack. */
#define NO_FRAMES "[total]"

struct word {
	char *text;
	size_t length;
};

/*
 * A name as one frame that reads back as it was written. Readers split at ';', trim the line, skip
 * "# comments", and take "name 12 34" for two counts.
 */
static struct word make_word(const char *name, enum frame_kind kind)
{
	char *text = g_strdelimit(g_strconcat(name, frame_kind_suffix(kind), nullptr), ";", ':');
	size_t length = strlen(text);
	size_t end = length;

	while (end > 0 && (g_ascii_isdigit(text[end - 1]) || text[end - 1] == '.'))
		end--;
	if (end > 0 && text[end - 1] == ' ')
		text[end - 1] = '_';
	if (text[0] == ' ' || g_str_has_prefix(text, "# "))
		*strchr(text, ' ') = '_';
	return (struct word){ text, length };
}

/* Compares two words, each followed by a character. */
static int compare_words(const struct word *a, char after_a, const struct word *b, char after_b)
{
	size_t shared = MIN(a->length, b->length);
	int order = memcmp(a->text, b->text, shared);

	if (order != 0)
		return order;
	return (guchar)(shared < a->length ? a->text[shared] : after_a) -
	       (guchar)(shared < b->length ? b->text[shared] : after_b);
}

static int compare_lines(const void *left, const void *right, void *data)
{
	const struct path *a = left;
	const struct path *b = right;
	const struct word *words = data;
	uint32_t shared = MIN(a->depth, b->depth);

	for (uint32_t i = 0; i < shared; i++) {
		if (a->frames[i] == b->frames[i])
			continue;

		int order = compare_words(&words[a->frames[i]], i + 1 < a->depth ? ';' : '\0',
		                          &words[b->frames[i]], i + 1 < b->depth ? ';' : '\0');

		if (order != 0)
			return order;
	}
	return (a->depth > b->depth) - (a->depth < b->depth);
}

/* Sizes the line once: a library call for each frame would cost more than all the rest. */
static void join_words(const struct word *event, const struct path *path, const struct word *words,
                       GString *line)
{
	size_t size = event ? event->length + 1 : 0;

	for (uint32_t i = 0; i < path->depth; i++)
		size += words[path->frames[i]].length + 1;
	if (size == 0) {
		g_string_assign(line, NO_FRAMES);
		return;
	}

	char *at = g_string_set_size(line, size)->str;

	for (int64_t i = event ? -1 : 0; i < path->depth; i++) {
		const struct word *word = i < 0 ? event : &words[path->frames[i]];

		at = mempcpy(at, word->text, word->length);
		*at++ = ';';
	}
	g_string_truncate(line, size - 1);
}

static void write_value(const struct profile_column *column, int64_t value, FILE *out)
{
	putc_unlocked(' ', out);
	fputs_unlocked(amount_plain(column, value).text, out);
}

static void write_series(const View *view, struct series series, const struct word *event,
                         struct word *words, FILE *out)
{
	g_autoptr(Paths) paths = paths_collect(view, series);
	g_autoptr(GString) line = g_string_new(nullptr);
	long double per_share = 0;

	/* A comparison has two counts a line, both scaled to the later run's total. */
	if (view_run(view)->is_comparison) {
		series.column = COMPARISON_AFTER;
		per_share = (long double)view_total(view, series) / COMPARISON_WHOLE;
	}

	const struct profile_column *column = view_column(view, series);

	qsort_r(paths->items, paths->count, sizeof(*paths->items), compare_lines, words);
	for (const struct path *path = paths->items; path < paths->items + paths->count; path++) {
		join_words(event, path, words, line);
		fwrite_unlocked(line->str, 1, line->len, out);
		if (view_run(view)->is_comparison) {
			write_value(column, value_multiply(path->value - path->part, per_share),
			            out);
			write_value(column, value_multiply(path->part, per_share), out);
		} else {
			write_value(column, path->value, out);
		}
		putc_unlocked('\n', out);
	}
}

struct named_series {
	struct series series;
	struct word name;
};

static int compare_series(const void *left, const void *right)
{
	const struct named_series *a = left;
	const struct named_series *b = right;

	return compare_words(&a->name, ';', &b->name, ';');
}

void folded_write(const View *view, FILE *out)
{
	size_t count;
	const struct series *series = view_series(view, &count);
	g_autofree struct named_series *sorted = g_new0(struct named_series, count + 1);
	g_autofree struct word *words = g_new0(struct word, view_frame_count(view) + 1);

	for (uint32_t i = 0; i < view_frame_count(view); i++)
		words[i] = make_word(view_frame(view, i)->name, view_frame(view, i)->kind);
	for (size_t i = 0; i < count; i++) {
		const char *name = profile_event(view_profile(view), series[i].event)->name;

		sorted[i] = (struct named_series){ series[i], make_word(name, FRAME_LABEL) };
	}
	qsort(sorted, count, sizeof(*sorted), compare_series);
	for (size_t i = 0; i < count; i++) {
		write_series(view, sorted[i].series, count > 1 ? &sorted[i].name : nullptr, words,
		             out);
		g_free(sorted[i].name.text);
	}
	for (uint32_t i = 0; i < view_frame_count(view); i++)
		g_free(words[i].text);
}
