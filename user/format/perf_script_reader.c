/*
 * `perf script` prints a header for each sample, and then a line for each frame, leaf first:
 *
 *	COMM [PID/]TID [CPU] TIME: PERIOD EVENT: [the only frame, or a tracepoint's fields]
 *		ADDRESS SYMBOL+0xOFFSET (FILE)
 */
#include <fnmatch.h>
#include <string.h>

#include "base/clock.h"
#include "format/parsers.h"
#include "profile/interner.h"

#define KERNEL_ADDRESSES UINT64_C(0xffff000000000000)

/* Possessive quantifiers keep the time linear in a line with many blanks. */
#define TASK "^(?:\\s*+(.*?\\S))?\\s++(?:(-?\\d+)/)?(-?\\d+)\\s+(?:\\[(\\d+)\\]\\s+)?"
#define EVENT "(?:(\\d+)\\s+)?(\\S+?):(?:\\s+(.*))?$"

enum group {
	GROUP_COMM = 1,
	GROUP_PID,
	GROUP_TID,
	GROUP_CPU,
	GROUP_TIME,
	GROUP_PERIOD,
	GROUP_EVENT,
	GROUP_REST,
	GROUP_COUNT,
};

enum {
	MAX_HEADER_BYTES = 4096, /* what follows is a tracepoint's fields */
	/* The time that it takes to match a header, in the unit of read_budget.h. */
	HEADER_COST = 1024,
};

struct parser {
	Input *input;
	Profile *profile;
	Interner *frame_lines;
	GArray *frame_locations;
	double first_time;
	double last_time;
	/* The sample that is being read, if row.event is not PROFILE_NONE. */
	struct profile_row row;
	int64_t period;
	uint32_t header_location;
	GArray *stack;
};

/* The groups of a header, or null. A name may hold spaces and digits: the time anchors it. */
static char **split_header(const char *line)
{
	static const char *const sources[] = { TASK "(\\d+\\.\\d+):\\s+" EVENT, TASK "()" EVENT };
	static GRegex *patterns[G_N_ELEMENTS(sources)];
	g_autofree char *head = g_strndup(line, MIN(strlen(line), MAX_HEADER_BYTES));

	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
		g_autoptr(GMatchInfo) match = nullptr;

		if (g_once_init_enter(&patterns[i]))
			g_once_init_leave(&patterns[i],
			                  g_regex_new(sources[i], G_REGEX_RAW | G_REGEX_OPTIMIZE, 0,
			                              nullptr));
		if (!g_regex_match(patterns[i], head, 0, &match))
			continue;

		char **groups = g_new0(char *, GROUP_COUNT + 1);

		for (int group = 0; group < GROUP_COUNT; group++)
			groups[group] = g_match_info_fetch(match, group) ?: g_strdup("");
		return groups;
	}
	return nullptr;
}

bool perf_script_is_header(const char *line)
{
	g_auto(GStrv) groups = split_header(line);

	/* Without a time, "pool 1 task: run 12" is more likely a folded stack. */
	return strstr(line, " PERF_RECORD_") ||
	       (groups && (*groups[GROUP_TIME] || !folded_is_line(line)));
}

/* Cuts "(FILE)" off the end of the text and returns FILE, which may hold brackets too. */
static char *cut_file(char *text)
{
	size_t length = strlen(text);
	int depth = 0;

	if (length == 0 || text[length - 1] != ')')
		return nullptr;
	for (char *at = text + length - 1; at > text; at--) {
		depth += (*at == ')') - (*at == '(');
		if (depth == 0 && at[-1] != ' ')
			return nullptr;
		if (depth == 0) {
			at[-1] = text[length - 1] = '\0';
			return at + 1;
		}
	}
	return nullptr;
}

static enum frame_kind kind_of(uint64_t address, const char *file)
{
	if (strcmp(file, "inlined") == 0)
		return FRAME_INLINED;
	if (address >= KERNEL_ADDRESSES || g_str_has_prefix(file, "[kernel."))
		return FRAME_KERNEL;
	if (fnmatch("*/perf-*.map", file, 0) == 0 || strstr(file, "/jitted-"))
		return FRAME_JIT;
	return FRAME_USER;
}

static uint32_t add_location(Profile *profile, uint64_t address, char *symbol)
{
	const char *file = cut_file(symbol) ?: MARKER_UNKNOWN;
	enum frame_kind kind = kind_of(address, file);
	bool has_file = kind != FRAME_INLINED && strcmp(file, MARKER_UNKNOWN) != 0;
	char *offset = g_strrstr(g_strstrip(symbol), "+0x");

	if (offset && !offset[3 + strspn(offset + 3, "0123456789abcdef")])
		*offset = '\0';

	bool has_name = *symbol && strcmp(symbol, MARKER_UNKNOWN) != 0;

	if (!has_name && !has_file)
		return profile_add_named_location(profile, MARKER_UNKNOWN, FRAME_MARKER);

	/*
	 * Whether perf printed an address or an offset depends on its version, so neither is kept.
	 */
	g_autofree char *base = g_path_get_basename(file);
	g_autofree char *unnamed = *base == '[' ? g_strdup(base) : g_strdup_printf("[%s]", base);
	const struct profile_line line = { profile_add_function(
		profile, has_name ? symbol : unnamed, nullptr, kind) };

	return profile_add_location(
		profile, has_file ? profile_add_mapping(profile, file, nullptr) : PROFILE_NONE, 0,
		&line, 1);
}

/* PROFILE_NONE if the text is no frame. */
static uint32_t parse_frame(struct parser *parser, char *text)
{
	char *symbol;
	uint64_t address = g_ascii_strtoull(text, &symbol, 16);

	if (symbol == text || (*symbol && *symbol != ' '))
		return PROFILE_NONE;

	uint32_t id = interner_add(parser->frame_lines, text, strlen(text));

	if (id == parser->frame_locations->len) {
		uint32_t location = add_location(parser->profile, address, symbol);

		g_array_append_val(parser->frame_locations, location);
	}
	return g_array_index(parser->frame_locations, uint32_t, id);
}

static void end_sample(struct parser *parser)
{
	const int64_t values[] = { 1, parser->period };
	const struct profile_accounting one = { .seen = 1, .recorded = 1 };

	if (parser->row.event == PROFILE_NONE)
		return;
	if (parser->stack->len == 0 && parser->header_location != PROFILE_NONE)
		g_array_append_val(parser->stack, parser->header_location);
	parser->row.stack =
		profile_add_stack(parser->profile, (void *)parser->stack->data, parser->stack->len);
	profile_add_row(parser->profile, parser->row, values);
	profile_add_accounting(parser->profile, parser->row.event, &one);
	parser->row.event = PROFILE_NONE;
	g_array_set_size(parser->stack, 0);
}

static uint32_t find_event(Profile *profile, const char *printed, bool has_period)
{
	const char *name = profile_string(profile, profile_add_string(profile, printed));
	uint32_t known = profile_find_event(profile, name);

	if (known != PROFILE_NONE || profile_event_count(profile) == PROFILE_MAX_EVENTS)
		return known;

	bool is_clock = g_str_has_prefix(name, "cpu-clock") || g_str_has_prefix(name, "task-clock");
	const struct profile_event event = {
		.name = name,
		.shown_column = !is_clock,
		.column_count = is_clock && !has_period ? 1 : 2,
		.columns = { { COLUMN_SAMPLES },
		             { name, is_clock ? UNIT_NANOSECONDS : UNIT_COUNT } },
	};

	return profile_add_event(profile, &event);
}

static uint32_t add_labels(Profile *profile, char **groups)
{
	static const char *const keys[] = { [GROUP_PID] = LABEL_PID, LABEL_TID, LABEL_CPU };
	struct profile_label labels[4] = { profile_text_label(profile, LABEL_COMM,
		                                              groups[GROUP_COMM]) };
	size_t count = 1;

	for (int group = GROUP_PID; group <= GROUP_CPU; group++) {
		if (*groups[group])
			labels[count++] = profile_number_label(
				profile, keys[group], g_ascii_strtoll(groups[group], nullptr, 10));
	}
	return profile_add_labels(profile, labels, count);
}

static bool begin_sample(struct parser *parser, char **groups, GError **error)
{
	const char *period = groups[GROUP_PERIOD];

	end_sample(parser);
	parser->row.event = find_event(parser->profile, groups[GROUP_EVENT], *period);
	if (parser->row.event == PROFILE_NONE)
		return input_fail(parser->input, error, "there are over %d events; record fewer",
		                  PROFILE_MAX_EVENTS);
	parser->row.labels = add_labels(parser->profile, groups);
	parser->period = *period ? g_ascii_strtoll(period, nullptr, 10) : 1;
	parser->header_location = g_str_has_suffix(groups[GROUP_REST], ")")
	                                  ? parse_frame(parser, groups[GROUP_REST])
	                                  : PROFILE_NONE;
	parser->last_time = g_ascii_strtod(groups[GROUP_TIME], nullptr);
	if (parser->first_time == 0)
		parser->first_time = parser->last_time;
	return true;
}

static bool parse_line(struct parser *parser, char *line, GError **error)
{
	bool in_sample = parser->row.event != PROFILE_NONE;

	if (*line != '\t' && strstr(line, " PERF_RECORD_")) {
		end_sample(parser);
		return true;
	}

	bool may_be_header = *line && *line != '\t';

	if (may_be_header && !input_add_cost(parser->input, HEADER_COST, error))
		return false;

	g_auto(GStrv) groups = may_be_header ? split_header(line) : nullptr;

	if (groups && (*line != '#' || *groups[GROUP_TIME]))
		return begin_sample(parser, groups, error);
	if (!*line || *line == '#')
		return true;
	if (in_sample && g_ascii_isspace(*line)) {
		uint32_t location = parse_frame(parser, line + strspn(line, " \t"));

		if (location != PROFILE_NONE)
			g_array_append_val(parser->stack, location);
		/* -F +srcline puts "  FILE:LINE" under each frame. */
		if (location != PROFILE_NONE || g_str_has_prefix(line, "  "))
			return true;
	}
	return input_fail(
		parser->input, error,
		"'%.40s' is neither a sample nor a frame; run perf script with its default fields",
		line);
}

bool perf_script_parse(Input *input, Profile *profile, GError **error)
{
	g_autoptr(Interner) frame_lines = interner_new();
	g_autoptr(GArray) frame_locations = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint32_t));
	struct parser parser = { .input = input,
		                 .profile = profile,
		                 .frame_lines = frame_lines,
		                 .frame_locations = frame_locations,
		                 .row.event = PROFILE_NONE,
		                 .stack = stack };

	for (char *line; (line = input_read_line(input, error));) {
		if (!parse_line(&parser, line, error))
			return false;
	}
	end_sample(&parser);

	double seconds = parser.last_time - parser.first_time;

	if (seconds > 0 && seconds < UINT32_MAX)
		profile_set_run(profile, &(struct profile_run){
						 .duration = (uint64_t)(seconds * NS_PER_SECOND) });
	return !input_has_failed(input);
}
