#include "runtime/perf_map.h"

#include <string.h>

#include "binary/search.h"

#define MAX_LINE_LENGTH 16384
#define STDIO_BUFFER_SIZE 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_number(char **text, uint64_t *number)
{
	char *start = *text + strspn(*text, " \t");

	*number = g_ascii_strtoull(start, text, 16);
	return g_ascii_isxdigit(*start) && (**text == ' ' || **text == '\t');
}

/* Returns how many queries the line answered. */
static size_t apply_line(char *line, uint64_t offset, struct jit_query *queries, size_t count)
{
	uint64_t start, size;

	if (g_str_has_prefix(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	if (!read_number(&line, &start) || !read_number(&line, &size))
		return 0;

	size_t first = search_from(queries, count, sizeof(*queries), start), next = first;

	for (; next < count && queries[next].address - start < size; next++) {
		if (queries[next].name && queries[next].time && offset >= queries[next].time)
			continue;
		g_free(queries[next].name);
		queries[next].name = *g_strstrip(line) ? g_strdup(line) : nullptr;
	}
	return next - first;
}

static void forget_answers(struct jit_query *queries, size_t count)
{
	for (size_t i = 0; i < count; i++)
		g_clear_pointer(&queries[i].name, g_free);
}

void perf_map_search(FILE *file, struct jit_query *queries, size_t count)
{
	char line[MAX_LINE_LENGTH];
	uint64_t work = 0, offset = 0;
	bool is_line_start = true;

	while (fgets(line, sizeof(line), file)) {
		size_t length = strlen(line);
		bool has_end = length && line[length - 1] == '\n';
		/* A buffer that was flushed because it was full ends in half a name. */
		bool is_cut = !has_end && feof(file) && (offset + length) % STDIO_BUFFER_SIZE == 0;

		if (is_line_start && !is_cut)
			work += apply_line(line, offset, queries, count) * JIT_WORK_PER_ANSWER;
		is_line_start = has_end;
		offset += length;
		work += has_end ? length : sizeof(line);
		/* The lines that we did not reach might have replaced any answer. */
		if (work > JIT_MAX_WORK) {
			forget_answers(queries, count);
			return;
		}
	}
}
