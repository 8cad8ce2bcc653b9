/* Runs generated filters in the kernel, against a plain evaluator that shares no code with them. */
#include "unit.h"

#include <bpf/bpf.h>
#include <fnmatch.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "filter/filter.h"

#include "candidate.h"

#define SAMPLES_EACH 60

enum {
	CLOCK,
	TRACEPOINT,
	OFF_CPU,
	EVENTS
};

struct record {
	uint64_t common;
	int8_t s8;
	uint8_t u8;
	int16_t s16;
	int32_t s32;
	uint32_t u32, data_loc, rel_loc;
	char array[12];
	int64_t s64;
	uint64_t u64;
	const char *user_text;
	char loose[2][32];
};

struct memory {
	struct candidate candidate;
	struct record record;
};

/* A second, shorter tracepoint limits the copy, so that the later fields are read by helper. */
#define COPIED_SIZE offsetof(struct record, data_loc)

#define FIELD(name, kind, is_signed)                                                               \
	{ #name,    "", kind, offsetof(struct record, name), sizeof(((struct record *)0)->name),   \
	  is_signed }

static const struct event_field record_fields[] = {
	FIELD(s8, FIELD_NUMBER, true),
	FIELD(u8, FIELD_NUMBER, false),
	FIELD(s16, FIELD_NUMBER, true),
	FIELD(s32, FIELD_NUMBER, true),
	FIELD(u32, FIELD_NUMBER, false),
	FIELD(s64, FIELD_NUMBER, true),
	FIELD(u64, FIELD_NUMBER, false),
	FIELD(array, FIELD_ARRAY, false),
	FIELD(data_loc, FIELD_DATA_LOC, false),
	FIELD(rel_loc, FIELD_REL_LOC, false),
	FIELD(user_text, FIELD_USER_STRING, false),
};

enum {
	PID,
	UID,
	IP,
	DURATION,
	S8,
	U8,
	S16,
	S32,
	U32,
	S64,
	U64,
	NUMBERS
};
enum {
	COMM = NUMBERS,
	ARRAY,
	DATA_LOC,
	REL_LOC,
	USER_TEXT,
	FIELDS
};

static const struct {
	const char *name;
	int event; /* the only one that has it, or -1 */
	int bits;
	bool is_signed;
} fields[] = {
	{ "pid", -1, 32 },
	{ "uid", -1, 32 },
	{ "ip", -1, 64 },
	{ "duration", OFF_CPU, 20 },
	{ "args.s8", TRACEPOINT, 8, true },
	{ "args.u8", TRACEPOINT, 8 },
	{ "args.s16", TRACEPOINT, 16, true },
	{ "args.s32", TRACEPOINT, 32, true },
	{ "args.u32", TRACEPOINT, 32 },
	{ "args.s64", TRACEPOINT, 64, true },
	{ "args.u64", TRACEPOINT, 64 },
	{ "comm", -1 },
	{ "args.array", TRACEPOINT },
	{ "args.data_loc", TRACEPOINT },
	{ "args.rel_loc", TRACEPOINT },
	{ "args.user_text", TRACEPOINT },
};

struct sample {
	int event;
	__int128 numbers[NUMBERS];
	char texts[FIELDS][16];
};

enum verdict {
	NO,
	YES,
	ABSENT
};

/* An expression, and what it must say of each of the samples. */
struct trial {
	GRand *random;
	GString *text;
	struct sample samples[SAMPLES_EACH];
};

static struct {
	EventList *events;
	int map;
	struct memory *memory;
} fixture;

static int set_up(void **state)
{
	static const char *const specs[] = { "cpu-clock", "page-faults", "off-cpu", "cs", nullptr };
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);

	fixture.events = event_list_parse(specs, nullptr, nullptr, nullptr);
	for (size_t i = 0; i < G_N_ELEMENTS(record_fields); i++) {
		struct event_field field = record_fields[i];

		field.name = g_strdup(field.name);
		field.type = g_strdup(field.type);
		g_array_append_val(event_list_get(fixture.events, TRACEPOINT)->fields, field);
	}
	g_array_append_vals(event_list_get(fixture.events, EVENTS)->fields,
	                    &(struct event_field){ g_strdup("last"), .offset = COPIED_SIZE }, 1);
	event_list_get(fixture.events, TRACEPOINT)->kind = EVENT_TRACEPOINT;
	event_list_get(fixture.events, EVENTS)->kind = EVENT_TRACEPOINT;
	fixture.map = bpf_map_create(BPF_MAP_TYPE_ARRAY, nullptr, sizeof(int),
	                             sizeof(struct memory), 1, &options);
	fixture.memory = mmap(nullptr, sizeof(struct memory), PROT_READ | PROT_WRITE, MAP_SHARED,
	                      fixture.map, 0);
	return fixture.memory == MAP_FAILED;
}

static int tear_down(void **state)
{
	event_list_free(fixture.events);
	return close(fixture.map);
}

static int load(const Filter *filter, const char *text)
{
	const struct bpf_insn prologue[] = {
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, .imm = fixture.map },
		{ 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_2, BPF_REG_1 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_2, .imm = offsetof(struct memory, record) },
		{ BPF_STX | BPF_MEM | BPF_DW, BPF_REG_1, BPF_REG_2,
		  offsetof(struct candidate, sample.record) },
	};
	g_autoptr(GArray) code = filter_compile(filter, nullptr);

	assert_non_null(code);
	g_array_prepend_vals(code, prologue, G_N_ELEMENTS(prologue));

	int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr, "GPL",
	                            (struct bpf_insn *)code->data, code->len, nullptr);

	if (program < 0)
		fail_msg("%s: %s", text, g_strerror(-program));
	return program;
}

static int load_expression(const char *text)
{
	g_autoptr(Filter) filter = filter_new(fixture.events);
	g_autoptr(GError) error = nullptr;

	if (!filter_add(filter, text, &error))
		fail_msg("%s", error->message);
	return load(filter, text);
}

static bool keeps(int program)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	assert_int_equal(bpf_prog_test_run_opts(program, &run), 0);
	return run.retval;
}

/* What follows each text's NUL is rubbish, as it is in a real run. */
static void store(const struct sample *sample)
{
	struct hybtrace_sample *out = &fixture.memory->candidate.sample;
	struct record *record = &fixture.memory->record;
	const __int128 *numbers = sample->numbers;

	memset(fixture.memory, 'a', sizeof(*fixture.memory));
	fixture.memory->candidate.unfinished = 0;
	out->event = sample->event;
	out->pid = numbers[PID];
	out->uid = numbers[UID];
	out->ip = numbers[IP];
	out->duration = numbers[DURATION];
	record->s8 = (int8_t)numbers[S8];
	record->u8 = numbers[U8];
	record->s16 = (int16_t)numbers[S16];
	record->s32 = (int32_t)numbers[S32];
	record->u32 = numbers[U32];
	record->s64 = (int64_t)numbers[S64];
	record->u64 = numbers[U64];
	record->user_text = sample->texts[USER_TEXT];
	record->data_loc = offsetof(struct record, loose[0]) | 32 << 16;
	record->rel_loc =
		(offsetof(struct record, loose[1]) - offsetof(struct record, array)) | 32 << 16;
	g_strlcpy(out->comm, sample->texts[COMM], sizeof(out->comm));
	memcpy(record->array, sample->texts[ARRAY],
	       MIN(sizeof(record->array), strlen(sample->texts[ARRAY]) + 1));
	g_strlcpy(record->loose[0], sample->texts[DATA_LOC], sizeof(record->loose[0]));
	memcpy(fixture.memory->candidate.record_copy, record, COPIED_SIZE);
	g_strlcpy(record->loose[1], sample->texts[REL_LOC], sizeof(record->loose[1]));
}

static int below(const struct trial *trial, int limit)
{
	return g_rand_int_range(trial->random, 0, limit);
}

/* Near 0, near each end, and near the sign bit of an unsigned field. */
static __int128 random_number(const struct trial *trial, int field)
{
	__int128 span = (__int128)1 << fields[field].bits;
	__int128 lowest = fields[field].is_signed ? -span / 2 : 0;
	__int128 bases[] = { lowest, lowest + span / 2 - 2, lowest + span - 4 };

	return bases[below(trial, 3)] + below(trial, 4);
}

static void random_sample(const struct trial *trial, struct sample *sample)
{
	*sample = (struct sample){ .event = below(trial, 2) ? TRACEPOINT : below(trial, EVENTS) };
	for (int field = 0; field < NUMBERS; field++)
		sample->numbers[field] = random_number(trial, field);
	for (int field = NUMBERS; field < FIELDS; field++) {
		int longest = field == ARRAY ? 12 : 15;
		int length = below(trial, 4) ? below(trial, 5) : longest - below(trial, 2);

		for (int i = 0; i < length; i++)
			sample->texts[field][i] = "aaabbc\xe9"[below(trial, 7)];
	}
}

static void append_number(const struct trial *trial, int field, __int128 number)
{
	const char *sign = number < 0 ? "-" : "";
	unsigned long long magnitude = number < 0 ? -number : number;

	if (field == DURATION)
		g_string_append_printf(trial->text, "%lluns", magnitude);
	else
		g_string_append_printf(trial->text, below(trial, 2) ? "%s%llu" : "%s0x%llx", sign,
		                       magnitude);
}

static bool compare(const char *symbol, __int128 value, __int128 first, __int128 last)
{
	if (*symbol == '&')
		return (uint64_t)(value & first) != 0;
	if (*symbol == '<' || *symbol == '>')
		return value == first ? symbol[1] == '=' : (value < first) == (*symbol == '<');
	return first <= value && value <= last;
}

static void add_number(const struct trial *trial, int field, const char *symbol, bool *matched)
{
	__int128 first = random_number(trial, field), last = random_number(trial, field);

	append_number(trial, field, first);
	if (strchr("=!", *symbol) && first < last && below(trial, 2)) {
		g_string_append_c(trial->text, '-');
		append_number(trial, field, last);
	} else {
		last = first;
	}
	for (int i = 0; i < SAMPLES_EACH; i++)
		matched[i] |= compare(symbol, trial->samples[i].numbers[field], first, last);
}

static void add_text(const struct trial *trial, int field, bool is_glob, bool *matched)
{
	static const char *const pieces[] = { "a", "a", "b", "\xe9", "ab",   "*",    "*",
		                              "*", "?", "*", "[ac]", "[!a]", "[a-b]" };
	g_autoptr(GString) text = g_string_new(nullptr);

	for (int i = below(trial, 6); i > 0; i--)
		g_string_append(text, pieces[below(trial, is_glob ? G_N_ELEMENTS(pieces) : 4)]);
	g_string_append_printf(trial->text, "\"%s\"", text->str);
	for (int i = 0; i < SAMPLES_EACH; i++)
		matched[i] |= fnmatch(text->str, trial->samples[i].texts[field], 0) == 0;
}

static void add_term(const struct trial *trial, enum verdict *verdicts)
{
	static const char *const symbols[] = {
		"~", "!~", "=", "==", "!=", "<", "<=", ">", ">=", "&"
	};
	int field =
		below(trial, 3) ? below(trial, FIELDS) : NUMBERS + below(trial, FIELDS - NUMBERS);
	const char *symbol = symbols[field < NUMBERS ? 2 + below(trial, 8) : below(trial, 5)];
	int values = strchr("<>&", *symbol) ? 1 : 1 + below(trial, 3);
	bool matched[SAMPLES_EACH] = {};

	g_string_append_printf(trial->text, below(trial, 2) ? "%s%s" : "%s %s ", fields[field].name,
	                       symbol);
	for (int i = 0; i < values; i++) {
		g_string_append(trial->text, i ? "," : "");
		if (field < NUMBERS)
			add_number(trial, field, symbol, matched);
		else
			add_text(trial, field, strchr(symbol, '~'), matched);
	}
	for (int i = 0; i < SAMPLES_EACH; i++) {
		bool present =
			fields[field].event < 0 || fields[field].event == trial->samples[i].event;

		verdicts[i] = present ? matched[i] != (*symbol == '!') : ABSENT;
	}
}

/* `level` is how tightly the context binds: 0 for ||, 1 for && and 2 for !. */
static void add_node(const struct trial *trial, int depth, int level, enum verdict *verdicts)
{
	static const char *const joints[][2] = { { "||", " or " },
		                                 { " && ", " and " },
		                                 { "!", "not " } };
	int kind = depth ? below(trial, 4) : 3;
	enum verdict right[SAMPLES_EACH];

	if (kind >= 3) {
		add_term(trial, verdicts);
		return;
	}
	g_string_append(trial->text, kind < level ? "(" : "");
	if (kind != 2)
		add_node(trial, depth - 1, kind, verdicts);
	g_string_append(trial->text, joints[kind][below(trial, 2)]);
	add_node(trial, depth - 1, kind, right);
	g_string_append(trial->text, kind < level ? ")" : "");
	for (int i = 0; i < SAMPLES_EACH; i++) {
		if (kind == 2)
			verdicts[i] = right[i] == ABSENT ? ABSENT : !right[i];
		else if (verdicts[i] == ABSENT || right[i] == (kind ? NO : YES))
			verdicts[i] = right[i];
	}
}

static void kernel_agrees_with_the_reference(void **state)
{
	const char *wanted = g_getenv("FILTER_TRIALS");
	unsigned long trials = wanted ? strtoul(wanted, nullptr, 10) : 500, kept = 0;

	for (unsigned seed = 0; seed < trials; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GString) text = g_string_new(nullptr);
		struct trial trial = { random, text };
		enum verdict verdicts[SAMPLES_EACH];

		for (int i = 0; i < SAMPLES_EACH; i++)
			random_sample(&trial, &trial.samples[i]);
		add_node(&trial, (int)seed % 5, 0, verdicts);

		autoclose int program = load_expression(text->str);

		for (int i = 0; i < SAMPLES_EACH; i++) {
			store(&trial.samples[i]);
			if (keeps(program) != (verdicts[i] != NO))
				fail_msg("seed %u, sample %d: %s", seed, i, text->str);
			kept += verdicts[i] != NO;
		}
	}
	assert_in_range(kept, trials * SAMPLES_EACH / 4, trials * SAMPLES_EACH * 3 / 4);
}

static void globs_search_all_of_a_long_text(void **state)
{
	autoclose int program = load_expression("args.user_text~'*/one/*/two/*/[t]hree/*/f??r/*/"
	                                        "five/*.the-longest-of-all-suffixes'");
	g_autofree char *gap = g_strnfill(33, 'x');
	g_autofree char *text = g_strjoin(gap, "", "/one/", "/two/", "/three/", "/four/", "/five/",
	                                  ".the-longest-of-all-suffixes", nullptr);

	assert_int_equal(strlen(text), FILTER_SCRATCH_SIZE - 1);
	store(&(struct sample){ .event = TRACEPOINT });
	fixture.memory->record.user_text = text;
	assert_true(keeps(program));
	strstr(text, "two")[0] = 'T';
	assert_false(keeps(program));
}

static void an_unfinished_wait_is_rejected_only_by_other_terms(void **state)
{
	autoclose int program = load_expression("duration>1ms && !(state=sleeping || pid=7)");

	store(&(struct sample){ .event = OFF_CPU });
	fixture.memory->candidate.sample.state = HYBTRACE_STATE_SLEEPING;
	assert_false(keeps(program));
	fixture.memory->candidate.unfinished = 1;
	assert_true(keeps(program));
	fixture.memory->candidate.sample.pid = 7;
	assert_false(keeps(program));
}

static void a_trigger_takes_its_own_terms_and_those_about_the_task(void **state)
{
	g_autoptr(EventList) events = event_list_parse(nullptr, nullptr, nullptr, nullptr);

	assert_true(event_list_add_control(events, "page-faults", nullptr));

	g_autoptr(Filter) filter = filter_new(events);

	assert_true(filter_add(filter, "pid=1 && !(ip=5)", nullptr));
	assert_true(filter_add_for_events(filter, 1, 1, "uid=2", nullptr));

	autoclose int program = load(filter, "trigger");

	for (int bits = 0; bits < 16; bits++) {
		bool is_trigger = bits & 1, pid = bits & 2, uid = bits & 4, ip = bits & 8;

		store(&(struct sample){ is_trigger,
		                        { [PID] = pid, [UID] = uid ? 2 : 0, [IP] = ip ? 5 : 0 } });
		assert_int_equal(keeps(program), pid && (is_trigger ? uid : !ip));
	}
}

static void weight_and_keys_are_stored(void **state)
{
	g_autoptr(Filter) filter = filter_new(fixture.events);
	struct candidate *candidate = &fixture.memory->candidate;
	const char *const keys[][2] = { { "args.s8", "-3" },
		                        { "args.data_loc", "abc" },
		                        { "args.s8:u8", "253" } };

	assert_true(filter_set_weight(filter, "args.s32", nullptr));
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		assert_int_equal(filter_add_key(filter, keys[i][0], nullptr), i);

	autoclose int program = load(filter, "keys");

	for (int weight = -7; weight <= 7; weight += 14) {
		store(&(struct sample){
			TRACEPOINT, { [S8] = -3, [S32] = weight }, { [DATA_LOC] = "abc" } });
		candidate->sample.period = 10;
		assert_true(keeps(program));
		assert_int_equal(candidate->sample.weight, weight < 0 ? 0 : 70);
	}
	for (int i = 0; i < (int)G_N_ELEMENTS(keys); i++) {
		g_autofree char *value =
			filter_format_key(filter, i, event_list_get(fixture.events, TRACEPOINT),
		                          candidate->key_numbers, candidate->key_text);

		assert_string_equal(value, keys[i][1]);
		assert_null(filter_format_key(filter, i, event_list_get(fixture.events, CLOCK),
		                              candidate->key_numbers, candidate->key_text));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernel_agrees_with_the_reference),
		cmocka_unit_test(globs_search_all_of_a_long_text),
		cmocka_unit_test(an_unfinished_wait_is_rejected_only_by_other_terms),
		cmocka_unit_test(a_trigger_takes_its_own_terms_and_those_about_the_task),
		cmocka_unit_test(weight_and_keys_are_stored),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
