#include "unit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "binary/untrusted.h"
#include "runtime/jit.h"
#include "runtime/jitdump.h"
#include "runtime/perf_map.h"

static void assert_answer(struct jit_query *query, const char *expected)
{
	g_autofree char *name = g_steal_pointer(&query->name);

	assert_string_equal(name ?: "(none)", expected ?: "(none)");
}

static void assert_map_gives(const char *text, uint64_t size, uint64_t address,
                             const char *expected)
{
	g_autoptr(FILE) file = fmemopen((void *)text, strlen(text), "r");
	struct jit_query query = { address, size };

	perf_map_search(file, &query, 1);
	assert_answer(&query, expected);
}

static void a_map_is_read_as_people_write_it(void **state)
{
	assert_map_gives("1000 10 a b\n", 0, 0x100f, "a b");
	assert_map_gives("1000 10 a b\n", 0, 0x1010, nullptr);
	assert_map_gives("\xef\xbb\xbf"
	                 "0x1000\t0x10  a b \r\n\r\n",
	                 0, 0x1000, "a b");
	assert_map_gives("junk\n-1 2000 no\n1000\n1000 10 a\n1000 x y\n", 0, 0x1000, "a");
}

static void a_line_that_a_full_buffer_cut_short_is_left_out(void **state)
{
	g_autofree char *full = g_strdup_printf("%4096s", "\n1000 10 who");

	assert_map_gives(full, 0, 0x1000, nullptr);
	assert_map_gives("1000 10 whole", 0, 0x1000, "whole");
}

static void a_later_line_does_not_rename_what_has_run(void **state)
{
	const char *text = "2000 10 x\n1000 10 a\n1000 10 b\n";

	assert_map_gives(text, 10, 0x1000, "a");
	assert_map_gives(text, 20, 0x1000, "a");
	assert_map_gives(text, 30, 0x1000, "b");
}

static void the_last_line_to_cover_an_address_names_it(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GString) text = g_string_new(nullptr);
	struct jit_query queries[256];
	char expected[G_N_ELEMENTS(queries)][8] = {};

	for (int line = 0; line < 60; line++) {
		int start = g_rand_int_range(random, 0, 240),
		    size = g_rand_int_range(random, 0, 16);

		g_string_append_printf(text, "%x %x f%d\n", start, size, line);
		for (int address = start; address < start + size; address++)
			g_snprintf(expected[address], sizeof(*expected), "f%d", line);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(queries); i++)
		queries[i] = (struct jit_query){ i };

	g_autoptr(FILE) file = fmemopen(text->str, text->len, "r");

	perf_map_search(file, queries, G_N_ELEMENTS(queries));
	for (size_t i = 0; i < G_N_ELEMENTS(queries); i++)
		assert_answer(&queries[i], *expected[i] ? expected[i] : nullptr);
}

#define append_words(dump, ...)                                                                    \
	g_string_append_len(dump, (const char *)(uint64_t[]){ __VA_ARGS__ },                       \
	                    sizeof((uint64_t[]){ __VA_ARGS__ }))
#define PAIR(low, high) ((low) | (uint64_t)(high) << 32)

/* At 0x1000, "first" from time 10 and "second" from 20; "first" moves to 0x2000 at 15. */
static void search_dump(uint64_t flags, struct jit_query *queries, size_t count)
{
	g_autoptr(GString) dump = g_string_new(nullptr);

	append_words(dump, PAIR(0x4a695444, 1), 40, 0, 0, flags);
	append_words(dump, PAIR(0, 62), 10, 0, 0x1000, 0x1000, 16, 1);
	g_string_append_len(dump, "first", 6);
	append_words(dump, PAIR(1, 64), 15, 0, 0x2000, 0x1000, 0x2000, 16, 1);
	append_words(dump, PAIR(2, 24), 16, 0);
	append_words(dump, PAIR(0, 63), 20, 0, 0x1000, 0x1000, 16, 2);
	g_string_append_len(dump, "second", 7);

	g_autoptr(FILE) file = fmemopen(dump->str, dump->len, "r");

	jitdump_search(file, queries, count);
}

static void a_dump_names_code_by_time(void **state)
{
	struct jit_query queries[] = {
		{ 0x1008, 5 }, { 0x1008, 12 }, { 0x1008, 25 }, { 0x2000, 12 }, { 0x2000, 25 }
	};
	const char *expected[] = { nullptr, "first", "second", nullptr, "first" };

	search_dump(0, queries, G_N_ELEMENTS(queries));
	for (size_t i = 0; i < G_N_ELEMENTS(queries); i++)
		assert_answer(&queries[i], expected[i]);
}

static void a_dump_on_another_clock_names_only_what_was_never_reused(void **state)
{
	struct jit_query queries[] = { { 0x1008, 12 }, { 0x2000, 1 } };

	search_dump(1, queries, G_N_ELEMENTS(queries));
	assert_answer(&queries[0], nullptr);
	assert_answer(&queries[1], "first");
}

static char own_map[32], other_file[40];

static int name_files(void **state)
{
	g_snprintf(own_map, sizeof(own_map), "/tmp/perf-%d.map", getpid());
	g_snprintf(other_file, sizeof(other_file), "%s.other", own_map);
	return !g_file_set_contents(other_file, "1000 10 name\n", -1, nullptr);
}

static int remove_files(void **state)
{
	unlink(own_map);
	unlink(other_file);
	return 0;
}

static void assert_jit_gives(Jit *jit, const char *expected)
{
	struct jit_query query = { 0x1000 };

	jit_name(jit, &query, 1);
	assert_answer(&query, expected);
}

static void only_a_plain_file_is_a_map(void **state)
{
	g_autoptr(Jit) jit = jit_new(getpid());

	assert_int_equal(mkfifo(own_map, 0600), 0);
	assert_jit_gives(jit, nullptr);
	assert_int_equal(unlink(own_map) || symlink(other_file, own_map), 0);
	assert_jit_gives(jit, nullptr);
	assert_int_equal(unlink(own_map) || link(other_file, own_map), 0);
	assert_jit_gives(jit, nullptr);
	assert_int_equal(unlink(other_file), 0);
	assert_jit_gives(jit, "name");
	if (geteuid() == 0) {
		assert_int_equal(chown(own_map, 12345, 12345), 0);
		assert_jit_gives(jit, nullptr);
	}
}

static void a_map_written_after_the_exit_is_another_program_s(void **state)
{
	g_autoptr(Jit) jit = jit_new(getpid());

	assert_int_equal(rename(other_file, own_map), 0);
	jit_exited(jit, clock_now());
	assert_jit_gives(jit, "name");
	jit_exited(jit, clock_now() - 10 * NS_PER_SECOND);
	assert_jit_gives(jit, nullptr);
}

static void a_huge_sparse_map_is_given_up(void **state)
{
	g_autoptr(Jit) jit = jit_new(getpid());

	assert_int_equal(rename(other_file, own_map) || truncate(own_map, INT64_C(1) << 40), 0);
	assert_jit_gives(jit, nullptr);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_is_read_as_people_write_it),
		cmocka_unit_test(a_line_that_a_full_buffer_cut_short_is_left_out),
		cmocka_unit_test(a_later_line_does_not_rename_what_has_run),
		cmocka_unit_test(the_last_line_to_cover_an_address_names_it),
		cmocka_unit_test(a_dump_names_code_by_time),
		cmocka_unit_test(a_dump_on_another_clock_names_only_what_was_never_reused),
		cmocka_unit_test_setup_teardown(only_a_plain_file_is_a_map, name_files,
		                                remove_files),
		cmocka_unit_test_setup_teardown(a_map_written_after_the_exit_is_another_program_s,
		                                name_files, remove_files),
		cmocka_unit_test_setup_teardown(a_huge_sparse_map_is_given_up, name_files,
		                                remove_files),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
