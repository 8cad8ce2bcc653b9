#include "base/hint.h"

#include <string.h>

#include "base/text.h"

#define CONTEXT_BYTES 60
#define MAX_SUGGESTIONS 3
#define MAX_COMPARED 96

static char *inert_copy(const char *text, size_t length)
{
	g_autofree char *part = g_strndup(text, length);
	GString *out = g_string_new(nullptr);

	text_append_inert(out, part, nullptr);
	return g_string_free(out, FALSE);
}

static int columns_of(const char *text)
{
	int columns = 0;

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar character = g_utf8_get_char(text);

		columns += g_unichar_iswide(character) ? 2 : !g_unichar_iszerowidth(character);
	}
	return columns;
}

bool hint_point_at(GError **error, const char *text, const char *place)
{
	if (!error)
		return false;

	const char *start = place - text > CONTEXT_BYTES ? place - CONTEXT_BYTES : text;
	const char *indent = start == text ? "  " : "  ...";
	g_autofree char *before = inert_copy(start, place - start);
	g_autofree char *after = inert_copy(place, CONTEXT_BYTES);
	g_autofree char *message = (*error)->message;

	(*error)->message = g_strdup_printf("%s\n%s%s%s%s\n%*s^", message, indent, before, after,
	                                    strlen(place) > CONTEXT_BYTES ? "..." : "",
	                                    (int)strlen(indent) + columns_of(before), "");
	return false;
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the case. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned char table[MAX_COMPARED + 1][MAX_COMPARED + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			unsigned best = i + j;

			if (i && j) {
				bool same = g_ascii_tolower(a[i - 1]) == g_ascii_tolower(b[j - 1]);

				best = MIN(table[i - 1][j], table[i][j - 1]) + 1U;
				best = MIN(best, table[i - 1][j - 1] + (same ? 0U : 1U));
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, table[i - 2][j - 2] + 1U);
			table[i][j] = best;
		}
	}
	return table[a_length][b_length];
}

/* A name also counts as near by what follows its qualifier, as in args.fd or sched:sched_switch. */
static unsigned distance_to(const char *typed, const char *name, unsigned limit)
{
	size_t typed_length = strlen(typed), length = strlen(name);
	const char *qualified = strpbrk(name, ":.");
	unsigned distance = limit + 1;

	if (MAX(length, typed_length) <= MIN(MIN(length, typed_length) + limit, MAX_COMPARED))
		distance = edit_distance(typed, typed_length, name, length);
	if (qualified)
		distance = MIN(distance, distance_to(typed, qualified + 1, limit));
	return distance;
}

char *hint_near_names(const char *typed, const GPtrArray *names)
{
	g_autoptr(GPtrArray) nearest = g_ptr_array_new();
	unsigned best = CLAMP(strlen(typed) / 3, 1, 4);
	GString *out = g_string_new(nullptr);

	for (unsigned i = 0; i < names->len; i++) {
		char *name = g_ptr_array_index(names, i);
		unsigned distance = distance_to(typed, name, best);

		if (distance < best) {
			best = distance;
			g_ptr_array_set_size(nearest, 0);
		}
		if (distance == best && nearest->len < MAX_SUGGESTIONS &&
		    !g_ptr_array_find_with_equal_func(nearest, name, g_str_equal, nullptr))
			g_ptr_array_add(nearest, name);
	}
	for (unsigned i = 0; i < nearest->len; i++) {
		bool last = i + 1 == nearest->len;
		const char *joint = last ? " or " : ", ";

		g_string_append_printf(out, "%s%s%s", i ? joint : "; did you mean ",
		                       (char *)g_ptr_array_index(nearest, i), last ? "?" : "");
	}
	return g_string_free(out, FALSE);
}
