#include "base/text.h"

#include <string.h>

static bool is_active(gunichar character)
{
	switch (g_unichar_type(character)) {
	case G_UNICODE_CONTROL:
	case G_UNICODE_FORMAT:
	case G_UNICODE_LINE_SEPARATOR:
	case G_UNICODE_PARAGRAPH_SEPARATOR:
		return true;
	default:
		/* XML forbids these two. */
		return character == 0xfffe || character == 0xffff;
	}
}

void text_append_inert(GString *out, const char *text, const char *also)
{
	while (*text) {
		gunichar character = g_utf8_get_char_validated(text, -1);
		bool valid = character < (gunichar)-2;
		const char *next = valid ? g_utf8_next_char(text) : text + 1;

		if (!valid || is_active(character) || (also && strchr(also, *text)))
			g_string_append_c(out, '?');
		else
			g_string_append_len(out, text, next - text);
		text = next;
	}
}

static bool looks_like_formula(const char *field)
{
	/* Spreadsheets in East Asian locales also accept the full-width forms. */
	static const char *const prefixes[] = { "=",      "+",      "-",      "@",
		                                "\uff1d", "\uff0b", "\uff0d", "\uff20" };
	const char *start = field + strspn(field, " ");

	/* "-" stands for a missing value, and "-2" is a number. */
	if (*start == '-' && !start[1 + strspn(start + 1, G_CSET_DIGITS)])
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
		if (g_str_has_prefix(start, prefixes[i]))
			return true;
	}
	return false;
}

void text_append_csv_field(GString *out, const char *text, const char *separator)
{
	g_autoptr(GString) field = g_string_new(nullptr);
	bool needs_quotes;

	text_append_inert(field, text, separator);
	if (looks_like_formula(field->str))
		g_string_prepend_c(field, '\'');
	/* A spreadsheet may split at commas and semicolons, whatever `separator` is. */
	needs_quotes = strpbrk(field->str, "\",;") || strpbrk(field->str, separator);
	if (!needs_quotes || strchr(separator, '"')) {
		g_string_append(out, field->str);
		return;
	}
	g_string_replace(field, "\"", "\"\"", 0);
	g_string_append_printf(out, "\"%s\"", field->str);
}
