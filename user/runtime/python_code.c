/* The location table's format is that of CPython's InternalDocs/code_objects.md. */
#include "runtime/python_code.h"

#include "binary/cursor.h"

#define ENTRY_START 0x80
#define FORM_ONE_LINE 10 /* to 12, for a line that moves by 0 to 2 */
#define FORM_NO_COLUMN 13
#define FORM_LONG 14
#define FORM_NO_LOCATION 15

static char *decode_text(const struct python_text *text)
{
	struct cursor cursor =
		cursor_at(text->bytes, MIN(sizeof(text->bytes), (uint64_t)text->start + text->size),
	                  text->start);
	size_t width = CLAMP(text->width, 1, sizeof(gunichar));
	GString *decoded = g_string_new(nullptr);
	const void *bytes;

	while ((bytes = cursor_take(&cursor, width))) {
		gunichar character = 0;

		memcpy(&character, bytes, width);
		g_string_append_unichar(
			decoded, character && g_unichar_validate(character) ? character : '?');
	}
	return g_string_free(decoded, false);
}

/* Six bits a byte, the lowest first, with the sign in the lowest bit of all. */
static uint32_t read_signed(struct cursor *cursor)
{
	uint32_t value = 0, byte = 0x40;

	for (unsigned int shift = 0; shift < 32 && (byte & 0x40); shift += 6) {
		byte = cursor_u8(cursor);
		value |= (byte & 0x3f) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

static void decode_lines(const struct python_code_record *record, GArray *lines)
{
	struct cursor cursor =
		cursor_at(record->lines, MIN(record->header.detail, sizeof(record->lines)), 0);
	uint32_t line = record->first_line, shown = 0;
	uint64_t place = 0;

	while (cursor.left) {
		uint8_t byte = cursor_u8(&cursor), form = byte >> 3 & 15;

		/* Columns, which we have no use for, never have this bit. */
		if (!(byte & ENTRY_START))
			continue;
		if (form == FORM_NO_COLUMN || form == FORM_LONG)
			line += read_signed(&cursor);
		else if (form > FORM_ONE_LINE && form < FORM_NO_COLUMN)
			line += form - FORM_ONE_LINE;
		if (cursor.failed)
			break;

		struct script_line next = { place, form == FORM_NO_LOCATION ? 0 : line };

		if (next.line != shown)
			g_array_append_val(lines, next);
		shown = next.line;
		place += (byte & 7) + 1;
	}
	g_array_append_vals(lines, &(struct script_line){ place }, 1);
}

ScriptCode *python_code_read(const struct python_code_record *record)
{
	g_autofree char *name = decode_text(&record->name);
	g_autofree char *file = decode_text(&record->file);
	const char *slash = strrchr(file, '/');

	/* From 3.13 on, this frame checks what a specialised call of __init__ returns. */
	if (strcmp(name, "__init__") == 0 && strcmp(file, "__init__") == 0)
		return nullptr;

	char *shown = g_strdup_printf("%s (%s)", name, slash ? slash + 1 : file);
	ScriptCode *code = script_code_new(shown, g_steal_pointer(&file));

	decode_lines(record, code->lines);
	return code;
}
