#include "format/json.h"

#include <inttypes.h>

static int write_without_tags(const char *text, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '<')
			fputs_unlocked("\\u003c", out);
		else
			putc_unlocked(text[i], out);
	}
	return 0;
}

void json_write_new(json_t *value, FILE *out)
{
	json_dump_callback(value, write_without_tags, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

void json_write_element(bool is_first, int64_t number, FILE *out)
{
	fprintf(out, is_first ? "%" PRId64 : ",%" PRId64, number);
}
