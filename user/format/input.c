#include "format/input.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <zlib.h>

#include "base/error.h"
#include "format/read_budget.h"

#define MIB ((size_t)1024 * 1024)
#define BLOCK_BYTES (MIB / 4)
/* A folded stack can have 8,192 names of 64 KB. */
#define MAX_LINE_BYTES (1024 * MIB)
#define MAX_WHOLE_BYTES (2047 * MIB)
/* Past this size, gzip data may not expand more than so many times. */
#define FREE_EXPANSION_BYTES (32 * MIB)
#define MAX_EXPANSION 300

#define UTF8_MARK "\xef\xbb\xbf"

struct Input {
	FILE *stream;
	const char *name;
	GString *buffer;
	size_t consumed;
	bool at_end;
	bool read_every_line;
	char line_end;
	size_t line_number;
	uint64_t file_size; /* so far */
	double parsing_cost;
	/* Only for gzip: */
	GString *packed;
	z_stream gzip;
	bool in_member;
	uint64_t packed_total;
	uint64_t unpacked_total;
};

/* Appends a block of the stream's own bytes; nothing at its end. */
static bool read_block(Input *input, GString *into, GError **error)
{
	size_t start = into->len;

	g_string_set_size(into, start + BLOCK_BYTES);
	g_string_truncate(into, start + fread(into->str + start, 1, BLOCK_BYTES, input->stream));
	input->file_size += into->len - start;
	if (ferror(input->stream))
		return fail(error, "cannot read %s: %s", input->name, g_strerror(errno));
	return true;
}

static void offer_packed(Input *input)
{
	input->gzip.next_in = (Bytef *)input->packed->str;
	input->gzip.avail_in = input->packed->len;
}

/* Fills the output that is on offer, unless the data ends first. */
static bool inflate_block(Input *input, GError **error)
{
	z_stream *gzip = &input->gzip;

	while (gzip->avail_out > 0) {
		if (gzip->avail_in == 0) {
			if (!read_block(input, g_string_truncate(input->packed, 0), error))
				return false;
			offer_packed(input);
		}
		if (gzip->avail_in == 0 && !input->in_member)
			break;

		uInt offered = gzip->avail_in;
		int status = inflate(gzip, Z_NO_FLUSH);

		input->packed_total += offered - gzip->avail_in;
		input->in_member = status != Z_STREAM_END;
		if (status == Z_STREAM_END)
			inflateReset(gzip);
		else if (status == Z_BUF_ERROR)
			return fail(error, "%s is a truncated gzip file; copy it again",
			            input->name);
		else if (status != Z_OK)
			return fail(error, "%s is a damaged gzip file (%s); copy it again",
			            input->name, gzip->msg ? gzip->msg : zError(status));
	}
	return true;
}

static bool unpack_block(Input *input, GError **error)
{
	size_t start = input->buffer->len;

	g_string_set_size(input->buffer, start + BLOCK_BYTES);
	input->gzip.next_out = (Bytef *)input->buffer->str + start;
	input->gzip.avail_out = BLOCK_BYTES;
	if (!inflate_block(input, error))
		return false;
	g_string_truncate(input->buffer, start + BLOCK_BYTES - input->gzip.avail_out);
	input->unpacked_total += input->buffer->len - start;
	if (input->unpacked_total > MAX(FREE_EXPANSION_BYTES, input->packed_total * MAX_EXPANSION))
		return fail(error,
		            "%s expands to over %d times its size; if it really is a profile, "
		            "gunzip it first",
		            input->name, MAX_EXPANSION);
	return true;
}

static bool fill(Input *input, GError **error)
{
	g_string_erase(input->buffer, 0, (gssize)input->consumed);
	input->consumed = 0;

	size_t before = input->buffer->len;

	if (!(input->packed ? unpack_block(input, error) : read_block(input, input->buffer, error)))
		return false;
	input->at_end = input->buffer->len == before;
	return true;
}

/* PowerShell saves redirected output as UTF-16. */
static bool convert_utf16(Input *input, GError **error)
{
	size_t size;
	const char *all = input_read_all(input, &size, error);

	if (!all)
		return false;

	g_autofree char *text =
		g_convert(all, (gssize)size, "UTF-8", "UTF-16", nullptr, &size, nullptr);

	if (!text)
		return fail(error, "%s is not valid UTF-16; save it as UTF-8", input->name);
	g_string_append_len(g_string_truncate(input->buffer, 0), text, (gssize)size);
	return true;
}

Input *input_new(FILE *stream, const char *name, GError **error)
{
	g_autoptr(Input) input = g_new0(Input, 1);

	input->stream = stream;
	input->name = name;
	input->buffer = g_string_new(nullptr);
	if (!fill(input, error))
		return nullptr;
	if (g_str_has_prefix(input->buffer->str, "\x1f\x8b")) {
		input->packed = input->buffer;
		input->buffer = g_string_new(nullptr);
		if (inflateInit2(&input->gzip, MAX_WBITS + 16) != Z_OK)
			g_error("out of memory");
		offer_packed(input);
		if (!fill(input, error))
			return nullptr;
	}
	if ((g_str_has_prefix(input->buffer->str, "\xff\xfe") ||
	     g_str_has_prefix(input->buffer->str, "\xfe\xff")) &&
	    !convert_utf16(input, error))
		return nullptr;
	input->line_end =
		!strchr(input->buffer->str, '\n') && strchr(input->buffer->str, '\r') ? '\r' : '\n';
	return g_steal_pointer(&input);
}

void input_free(Input *input)
{
	if (!input)
		return;
	if (input->packed) {
		inflateEnd(&input->gzip);
		g_string_free(input->packed, true);
	}
	g_string_free(input->buffer, true);
	g_free(input);
}

const char *input_name(const Input *input)
{
	return input->name;
}

const char *input_peek(const Input *input, size_t *size)
{
	*size = input->buffer->len;
	return input->buffer->str;
}

const char *input_read_all(Input *input, size_t *size, GError **error)
{
	while (!input->at_end) {
		if (input->buffer->len > MAX_WHOLE_BYTES) {
			(void)fail(error,
			           "%s holds over 2 GB; save shorter runs, with %%n in the name",
			           input->name);
			return nullptr;
		}
		if (!fill(input, error))
			return nullptr;
	}
	return input_peek(input, size);
}

/* The end of the next line, which may be the end of the input; null on failure. */
static char *find_line_end(Input *input, GError **error)
{
	for (size_t searched = 0;;) {
		char *start = input->buffer->str + input->consumed;
		size_t size = input->buffer->len - input->consumed;
		char *end = memchr(start + searched, input->line_end, size - searched);

		if (end || input->at_end)
			return end ? end : start + size;
		if (size > MAX_LINE_BYTES) {
			input_fail(input, error,
			           "the line is longer than 1 GB, so this is no profile");
			return nullptr;
		}
		searched = size;
		if (!fill(input, error))
			return nullptr;
	}
}

char *input_read_line(Input *input, GError **error)
{
	input->line_number++;

	char *end = find_line_end(input, error);
	char *line = input->buffer->str + input->consumed;

	input->read_every_line = end && input->consumed == input->buffer->len;
	if (!end || input->read_every_line)
		return nullptr;
	input->consumed = MIN((size_t)(end + 1 - input->buffer->str), input->buffer->len);
	if (memchr(line, '\0', end - line)) {
		input_fail(input, error,
		           "a zero byte is in the text; the file is damaged or is no profile");
		return nullptr;
	}
	while (end > line && g_ascii_isspace(end[-1]))
		end--;
	*end = '\0';
	return strncmp(line, UTF8_MARK, strlen(UTF8_MARK)) == 0 ? line + strlen(UTF8_MARK) : line;
}

bool input_has_failed(const Input *input)
{
	return !input->read_every_line;
}

bool input_check_cost(const Input *input, double cost, GError **error)
{
	double limit = read_budget_get_limit(input->file_size);

	return cost <= limit ||
	       fail(error,
	            "the stacks of %s expand to more than its limit of %.0f MB (%d MB, plus %d "
	            "times its size); %s",
	            input->name, limit / MIB, READ_BUDGET_BASE_MB, READ_BUDGET_PER_FILE_BYTE,
	            input->packed ? "if it really is a profile, gunzip it first"
	                          : "record it again with fewer or shallower stacks");
}

bool input_add_cost(Input *input, double cost, GError **error)
{
	input->parsing_cost += cost;
	return input_check_cost(input, input->parsing_cost, error);
}

bool input_fail(const Input *input, GError **error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return fail(error, "%s:%zu: %s", input->name, input->line_number, message);
}
