#include "unit.h"

#include "base/error.h"
#include "filter/filter.h"
#include "filter/tree.h"

static EventList *parse_events(const char *spec)
{
	return event_list_parse((const char *[]){ spec, nullptr }, nullptr, nullptr, nullptr);
}

static void faults_are_named_and_pointed_at(void **state)
{
	static const struct {
		const char *text, *caret, *message;
	} cases[] = {
		{ "", "^", "expected a field" },
		{ "pid", "   ^", "expected one of" },
		{ "pid && uid=0", "    ^", "expected one of" },
		{ "pid=", "    ^", "expected a value" },
		{ "pid=1,", "      ^", "expected a value" },
		{ "pid=1 uid=2", "      ^", "expected &&, || or the end" },
		{ "(pid=1", "      ^", "')'" },
		{ "comm=\"a", "     ^", "never closed" },
		{ "comm=é && pdi=1", "          ^", "did you mean pid?" },
		{ "args.filenme=a", "^", "did you mean args.filename?" },
		{ "dfd=3", "^", "did you mean args.dfd?" },
		{ "retval=0", "^", "needs a return probe" },
		{ "arg4=0", "^", "has that argument" },
		{ "duration>1ms", "^", "needs -e off-cpu" },
		{ "pid=bash", "    ^", "takes a number" },
		{ "pid='1'", "    ^", "without quotes" },
		{ "pid~1*", "   ^", "globs are for text" },
		{ "comm<a", "    ^", "is text" },
		{ "pid<1,2", "   ^", "take a list" },
		{ "pid<1-2", "    ^", "take a range" },
		{ "cpu=0,3-2", "      ^", "range is empty" },
		{ "args.mode=65536", "          ^", "an unsigned 16-bit number" },
		{ "args.dfd<0x80000000", "         ^", "a signed 32-bit number" },
		{ "uid>-1", "    ^", "unsigned" },
		{ "mode=usr", "     ^", "one of user, kernel" },
		{ "comm=a-name-of-sixteen", "     ^", "at most 15 bytes" },
		{ "args.dfd:int=1", "^", "is no type" },
		{ "pid:u8=1", "^", "can take a type" },
		{ "cgroup=/no/such/group", "       ^", "no cgroup" },
	};
	g_autoptr(EventList) events = parse_events("syscalls:sys_enter_openat");

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Filter) filter = filter_new(events);
		g_autoptr(GError) error = nullptr;
		g_autofree char *end =
			g_strdup_printf("\n  %s\n  %s", cases[i].text, cases[i].caret);

		assert_false(filter_add(filter, cases[i].text, &error));
		assert_error(error, cases[i].message);
		assert_error(error, end);
		assert_int_equal(error->code, ERROR_USAGE);
	}
}

static char *repeat(const char *before, int times, const char *middle, const char *after)
{
	GString *text = g_string_new(middle);

	while (times--)
		g_string_append(g_string_prepend(text, before), after);
	return g_string_free(text, FALSE);
}

static void limits_are_exact(void **state)
{
	static const struct {
		const char *before, *after;
		int most;
		const char *message;
	} cases[] = {
		{ "(", ")", MAX_EXPRESSION_DEPTH, "nests at most 32" },
		{ "!", "", MAX_EXPRESSION_DEPTH, "nests at most 32" },
		{ " ", "", MAX_EXPRESSION_LENGTH - 5, "at most 16384 bytes" },
	};
	g_autoptr(EventList) events = parse_events("cs");
	g_autoptr(Filter) filter = filter_new(events);
	g_autofree char *huge = repeat("", 5000, "cpu=1", ",1");
	g_autoptr(GError) too_long = nullptr;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *fits =
			repeat(cases[i].before, cases[i].most, "pid=1", cases[i].after);
		g_autofree char *over = repeat(cases[i].before, 1, fits, cases[i].after);
		g_autoptr(GError) error = nullptr;

		assert_true(filter_add(filter, fits, nullptr));
		assert_false(filter_add(filter, over, &error));
		assert_error(error, cases[i].message);
		assert_in_range(strlen(error->message), 0, 300);
	}
	assert_true(filter_add(filter, huge, nullptr));
	assert_null(filter_compile(filter, &too_long));
	assert_error(too_long, "over 4096 BPF instructions");
}

static void description_spells_out_grouping_and_what_each_event_lacks(void **state)
{
	g_autoptr(EventList) events = parse_events("cpu-clock,off-cpu");
	g_autoptr(Filter) filter = filter_new(events);

	assert_true(filter_add(filter, "comm~a*,'b\"' or uid==0 AND not cpu=0,2-3", nullptr));
	assert_true(filter_add(filter, "pid=1||duration>2", nullptr));

	g_autofree char *text = filter_describe(filter);

	assert_string_equal(text, "comm ~ \"a*\",\"b\\\"\" || (uid = 0 && !(cpu = 0,2-3))\n"
	                          "cpu-clock: pid = 1\noff-cpu: pid = 1 || duration > 2s\n");
}

static void a_run_is_confined_only_where_nothing_else_can_match(void **state)
{
	static const char *const cases[][2] = {
		{ "pid=1,2", "p1p2" },
		{ "pid=1 || tid=2", "p1t2" },
		{ "pid=1,2 && tid=3", "t3" },
		{ "uid=0 && pid=4", "p4" },
		{ "pid=1 || uid=0", "" },
		{ "pid!=1", "" },
		{ "!(pid=1)", "" },
		{ "pid=1-9", "" },
		{ "pid=0", "" },
		{ "ppid=1", "" },
	};
	g_autoptr(EventList) events = parse_events("cs");

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Filter) filter = filter_new(events);
		g_autoptr(GString) found = g_string_new(nullptr);

		assert_true(filter_add(filter, cases[i][0], nullptr));

		g_autoptr(GArray) tasks = filter_tasks(filter);

		for (unsigned j = 0; tasks && j < tasks->len; j++) {
			const struct filter_task *task =
				&g_array_index(tasks, struct filter_task, j);

			g_string_append_printf(found, "%c%d", task->is_thread ? 't' : 'p',
			                       task->id);
		}
		assert_string_equal(found->str, cases[i][1]);
	}
}

static void events_with_the_same_fields_share_their_code(void **state)
{
	g_autoptr(EventList) events = parse_events("syscalls:*");
	g_autoptr(Filter) filter = filter_new(events);

	assert_true(
		filter_add(filter, "comm~'*a*' && (args.filename~'*.so' || retval<0)", nullptr));

	g_autoptr(GArray) code = filter_compile(filter, nullptr);

	assert_in_range(events->events->len, 500, MAX_EVENTS);
	assert_non_null(code);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(faults_are_named_and_pointed_at),
		cmocka_unit_test(limits_are_exact),
		cmocka_unit_test(description_spells_out_grouping_and_what_each_event_lacks),
		cmocka_unit_test(a_run_is_confined_only_where_nothing_else_can_match),
		cmocka_unit_test(events_with_the_same_fields_share_their_code),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
