#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "format/parsers.h"
#include "format/view.h"
#include "profile/interner.h"

/* Counts are whole until one is not; from then on they are stored in millionths. */
#define FRACTION_PARTS 1e6

struct parser {
	Input *input;
	Profile *profile;
	uint32_t no_labels;
	Interner *words;
	GArray *word_locations;
	GArray *stack;
	long double parts;
	long double magnitude; /* the sum of the counts, without their signs */
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* Where the last word starts, if it is a decimal number that follows a blank. */
static const char *find_count(const char *line, long double *count)
{
	const char *word = line + strlen(line);
	char *end;

	while (word > line && (g_ascii_isdigit(word[-1]) || strchr(".eE+-", word[-1])))
		word--;
	if (word == line || !is_blank(word[-1]))
		return nullptr;
	*count = strtold(word, &end);
	return end > word && !*end ? word : nullptr;
}

bool folded_is_line(const char *line)
{
	long double count;

	return find_count(line, &count) != nullptr;
}

static uint32_t add_location(Profile *profile, const char *word)
{
	static const enum frame_kind suffixed[] = { FRAME_KERNEL, FRAME_JIT, FRAME_INLINED };

	for (size_t i = 0; i < G_N_ELEMENTS(suffixed); i++) {
		const char *suffix = frame_kind_suffix(suffixed[i]);

		if (g_str_has_suffix(word, suffix) && strlen(word) > strlen(suffix)) {
			g_autofree char *name = g_strndup(word, strlen(word) - strlen(suffix));

			return profile_add_named_location(profile, name, suffixed[i]);
		}
	}
	return profile_add_named_location(profile, word,
	                                  name_is_marker(word) ? FRAME_MARKER : FRAME_USER);
}

static void add_frame(struct parser *parser, const char *start, const char *end)
{
	while (start < end && is_blank(*start))
		start++;
	while (end > start && is_blank(end[-1]))
		end--;
	if (start == end)
		return;

	uint32_t word = interner_add(parser->words, start, end - start);

	if (word == parser->word_locations->len) {
		uint32_t location =
			add_location(parser->profile, interner_data(parser->words, word));

		g_array_append_val(parser->word_locations, location);
	}
	g_array_append_val(parser->stack, g_array_index(parser->word_locations, uint32_t, word));
}

static bool parse_line(struct parser *parser, const char *line, GError **error)
{
	long double count;
	const char *end = find_count(line, &count);

	if (!*line || (*line == '#' && (!end || is_blank(line[1]))))
		return true;
	if (!end)
		return input_fail(
			parser->input, error,
			"'%.40s%s' does not end in a count; folded stacks look like 'main;work 12'",
			line, strlen(line) > 40 ? "..." : "");
	if (count != truncl(count) && parser->parts == 1) {
		parser->parts = FRACTION_PARTS;
		profile_rescale(parser->profile, 0, 0, 1 / FRACTION_PARTS);
	}
	parser->magnitude += fabsl(count);
	if (parser->magnitude * parser->parts > (long double)INT64_MAX)
		return input_fail(parser->input, error,
		                  "the counts add up to more than %.1Lg; use a larger unit",
		                  (long double)INT64_MAX / parser->parts);

	g_array_set_size(parser->stack, 0);
	for (const char *mark; (mark = memrchr(line, ';', end - line)); end = mark)
		add_frame(parser, mark + 1, end);
	add_frame(parser, line, end);

	const int64_t value = llroundl(count * parser->parts);
	const struct profile_row row = {
		.stack = profile_add_stack(parser->profile, (void *)parser->stack->data,
		                           parser->stack->len),
		.labels = parser->no_labels,
	};

	profile_add_row(parser->profile, row, &value);
	return true;
}

bool folded_parse(Input *input, Profile *profile, GError **error)
{
	static const struct profile_event event = { .name = FOLDED_EVENT,
		                                    .column_count = 1,
		                                    .columns = { { COLUMN_SAMPLES } } };
	g_autoptr(Interner) words = interner_new();
	g_autoptr(GArray) word_locations = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint32_t));
	struct parser parser = { .input = input,
		                 .profile = profile,
		                 .no_labels = profile_add_labels(profile, nullptr, 0),
		                 .words = words,
		                 .word_locations = word_locations,
		                 .stack = stack,
		                 .parts = 1 };

	profile_add_event(profile, &event);
	for (const char *line; (line = input_read_line(input, error));) {
		if (!parse_line(&parser, line, error))
			return false;
	}
	return !input_has_failed(input);
}
