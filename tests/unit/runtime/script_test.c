#include "unit.h"

#include "runtime/python_code.h"

/*
 * Frames are letters, innermost first. In `native`, L is the interpreter's loop; in `interpreted`,
 * '|' is an entry from native code. A '~' at the end is a truncation.
 */
static void assert_weaves(const char *native, const char *interpreted, size_t max_depth,
                          const char *expected)
{
	Script *script = script_new(strlen(interpreted), max_depth);
	g_autoptr(GString) text = g_string_new(nullptr);
	bool in_loop[16] = { false }, is_truncated = g_str_has_suffix(native, "~");
	size_t count = strlen(native) - is_truncated;

	for (size_t i = 0; i < script->count; i++) {
		if (interpreted[i] != '|')
			script->frames[i].code =
				script_code_new(g_strndup(interpreted + i, 1), nullptr);
	}
	for (size_t i = 0; i < count; i++)
		in_loop[i] = native[i] == 'L';

	g_autoptr(GArray) woven = script_weave(script, in_loop, count, &is_truncated);

	for (guint i = 0; i < woven->len; i++) {
		const struct woven_frame *frame = &g_array_index(woven, struct woven_frame, i);

		g_string_append_len(text,
		                    frame->interpreted ? frame->interpreted->code->name
		                                       : native + frame->native,
		                    1);
	}
	g_string_append(text, is_truncated ? "~" : "");
	assert_string_equal(text->str, expected);
	script_unref(script);
}

static void each_loop_gives_way_to_its_own_frames(void **state)
{
	assert_weaves("XLYLZ", "ab|cd|", 99, "XabYcdZ");
}

static void a_loop_that_runs_no_frame_stays(void **state)
{
	assert_weaves("LYLZ", "cd|", 99, "LYcdZ");
	assert_weaves("LYLZ", "|cd|", 99, "LYcdZ");
}

static void a_script_that_ends_early_skips_no_caller_unseen(void **state)
{
	assert_weaves("LYLZLW", "ab|c", 99, "abYcLZLW");
}

static void a_truncated_stack_keeps_the_whole_script(void **state)
{
	assert_weaves("XLY~", "ab|cd|e|", 99, "XabYcde~");
}

static void the_depth_limit_holds_for_the_result(void **state)
{
	assert_weaves("XLZ", "abc|", 5, "XabcZ");
	assert_weaves("XLZ", "abc|", 3, "Xab~");
}

static void set_text(struct python_text *text, const void *bytes, size_t size, size_t width)
{
	*text = (struct python_text){ .start = 40, .size = size, .width = width };
	memcpy(text->bytes + text->start, bytes, size);
}

static void a_code_object_gives_its_name_and_lines(void **state)
{
	/* One entry of each form: short, next line, no location, back 3 lines, on 100 lines. */
	static const uint8_t lines[] = { 0x81, 0x00, 0xd8, 1, 2, 0xfa, 0xe8,
		                         7,    0xf0, 0x48, 3, 0, 1,    1 };
	static const uint32_t expected[] = { 10, 10, 11, 0, 0, 0, 8, 108, 0 };
	g_autofree struct python_code_record *record = g_new0(struct python_code_record, 1);

	set_text(&record->name, (const uint16_t[]){ 'A', '.', 0x51fd, 0xd800 }, 8, 2);
	set_text(&record->file, "/src/caf\xe9.py", 12, 1);
	record->first_line = 10;
	record->header.detail = sizeof(lines);
	memcpy(record->lines, lines, sizeof(lines));

	ScriptCode *code = python_code_read(record);

	assert_string_equal(code->name, "A.函? (café.py)");
	assert_string_equal(code->file, "/src/café.py");
	for (size_t place = 0; place < G_N_ELEMENTS(expected); place++)
		assert_int_equal(script_code_line(code, place), expected[place]);
	script_code_unref(code);
}

/* The traced process decides what is in a record. */
static void any_record_gives_valid_text(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	g_autofree struct python_code_record *record = g_new(struct python_code_record, 1);

	for (int round = 0; round < 200; round++) {
		for (size_t i = 0; i < sizeof(*record); i++)
			((uint8_t *)record)[i] = g_rand_int(random);
		record->name.start %= 1024;
		record->name.width %= 8;

		ScriptCode *code = python_code_read(record);

		assert_true(g_utf8_validate(code->name, -1, nullptr));
		script_code_unref(code);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_loop_gives_way_to_its_own_frames),
		cmocka_unit_test(a_loop_that_runs_no_frame_stays),
		cmocka_unit_test(a_script_that_ends_early_skips_no_caller_unseen),
		cmocka_unit_test(a_truncated_stack_keeps_the_whole_script),
		cmocka_unit_test(the_depth_limit_holds_for_the_result),
		cmocka_unit_test(a_code_object_gives_its_name_and_lines),
		cmocka_unit_test(any_record_gives_valid_text),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
