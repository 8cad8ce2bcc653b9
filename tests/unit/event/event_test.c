#include "unit.h"

#include "base/error.h"
#include "event/event.h"

#define SPECS(...) ((const char *const[]){ __VA_ARGS__, nullptr })

static EventList *parse(const char *const *specs, const char *periods, const char *frequencies)
{
	g_autoptr(GError) error = nullptr;
	EventList *list = event_list_parse(specs, periods, frequencies, &error);

	if (!list)
		fail_msg("%s", error->message);
	return list;
}

static const struct perf_event_attr *attr_of(const EventList *list, unsigned index)
{
	return &event_encoding_on(event_list_get(list, index), 0)->attr;
}

/* "NAME@PERIOD" or "NAME@FREQUENCYHz" for each event. */
static void assert_rates(const char *const *specs, const char *periods, const char *frequencies,
                         const char *expected)
{
	g_autoptr(EventList) list = parse(specs, periods, frequencies);
	g_autoptr(GString) found = g_string_new(nullptr);

	for (unsigned i = 0; i < list->events->len; i++) {
		const Event *event = event_list_get(list, i);

		assert_true(!event->period != !event->frequency);
		g_string_append_printf(found, "%s%s@%u%s", i ? " " : "", event->name,
		                       (unsigned)(event->period + event->frequency),
		                       event->frequency ? "Hz" : "");
	}
	assert_string_equal(found->str, expected);
}

static void rates_come_from_the_event_then_the_options_then_the_defaults(void **state)
{
	assert_rates(nullptr, nullptr, nullptr, "cpu-clock@999Hz");
	assert_rates(SPECS("cycles,faults,off-cpu"), nullptr, nullptr,
	             "cycles@999Hz faults@1 off-cpu@1");
	assert_rates(SPECS("cs:period=5,cs:freq=6,faults/period=0x10/,cycles/freq=8/u"), "9",
	             nullptr, "cs@5 cs#2@6Hz faults@16 cycles:u@8Hz");
	assert_rates(SPECS("cycles", "{faults,cs}"), "100,200", nullptr,
	             "cycles@100 faults@200 cs@1");
	assert_rates(SPECS("cycles,cpu-clock,cs"), nullptr, "99,,9",
	             "cycles@99Hz cpu-clock@999Hz cs@9Hz");
	assert_rates(SPECS("cycles,cs"), ",7", "99", "cycles@99Hz cs@7");
	assert_rates(SPECS("{cs,faults:period=2}:period=3"), nullptr, nullptr, "cs@3 faults@2");
	assert_rates(SPECS("uprobe:libc:getppid/period=4,name=x/, mem:0x10/8:w:u:period=3"),
	             nullptr, nullptr, "x@4 mem:0x10/8:w:u@3");
}

static void a_glob_is_one_position(void **state)
{
	assert_rates(SPECS("syscalls:sys_*_getppid,cs"), "2,3", nullptr,
	             "syscalls:sys_enter_getppid@2 syscalls:sys_exit_getppid@2 cs@3");
}

static void groups_have_leaders_and_siblings_have_no_site(void **state)
{
	g_autoptr(EventList) list = parse(
		SPECS("cs,faults,{cycles,branches}", "{cpu-clock,sched:sched_switch,r1}:S", "wall"),
		nullptr, nullptr);
	const unsigned leaders[] = { 0, 0, 2, 2, 4, 4, 4, 7 };
	const enum group_kind kinds[] = { GROUP_WEAK,   GROUP_WEAK,   GROUP_STRICT, GROUP_STRICT,
		                          GROUP_LEADER, GROUP_LEADER, GROUP_LEADER, GROUP_WEAK };

	for (unsigned i = 0; i < G_N_ELEMENTS(leaders); i++) {
		assert_int_equal(event_list_get(list, i)->leader->index, leaders[i]);
		assert_int_equal(event_list_get(list, i)->group_kind, kinds[i]);
		assert_int_equal(event_list_get(list, i)->role == EVENT_SIBLING, i == 5 || i == 6);
	}
	assert_int_equal(event_list_get(list, 6)->sibling_slot, 1);
	assert_int_equal(list->sites[PROGRAM_PERF_EVENT]->len, 6);
	assert_int_equal(list->sites[PROGRAM_TRACEPOINT]->len, 0);
}

static void a_groups_modifiers_add_to_its_members(void **state)
{
	g_autoptr(EventList) list = parse(SPECS("{cycles:k,instructions}:uD"), nullptr, nullptr);

	assert_false(attr_of(list, 0)->exclude_kernel || attr_of(list, 0)->exclude_user);
	assert_true(attr_of(list, 1)->exclude_kernel && !attr_of(list, 1)->exclude_user);
	assert_true(attr_of(list, 0)->pinned && !attr_of(list, 1)->pinned);
}

static void system_call_arguments_have_their_real_types(void **state)
{
	g_autoptr(EventList) list = parse(SPECS("syscalls:sys_enter_openat"), nullptr, nullptr);
	const Event *event = event_list_get(list, 0);

	assert_int_equal(event->syscall, SYSCALL_ENTER);
	assert_int_equal(event->syscall_args, 4);
	assert_true(event_find_field(event, "dfd")->is_signed);
	assert_int_equal(event_find_field(event, "dfd")->size, 4);
	assert_int_equal(event_find_field(event, "mode")->size, 2);
	assert_int_equal(event_find_field(event, "filename")->kind, FIELD_USER_STRING);
	assert_null(event_find_field(event, "common_pid"));
}

static void faults_are_named_and_pointed_at(void **state)
{
	static const struct {
		const char *spec, *caret, *message;
	} cases[] = {
		{ "cylces", "^", "did you mean cycles?" },
		{ "cs,sched_swich", "   ^", "did you mean sched:sched_switch" },
		{ "sched:*nothing*", "^", "no event" },
		{ "cycles:uz", "        ^", "modifiers" },
		{ "cycles:period=x", "              ^", "whole number" },
		{ "cycles:period=0", "              ^", "whole number" },
		{ "cs:period=1:freq=2", "            ^", "already has a rate" },
		{ "cs/period=1", "  ^", "never closed" },
		{ "cs/umask=1/", "   ^", "only terms" },
		{ "nopmu/event=1/", "^", "no PMU 'nopmu'" },
		{ "{cs,faults", "          ^", "expected ',' or '}'" },
		{ "cs}", "  ^", "expected ',' or the end" },
		{ "{cs,{faults}}", "    ^", "expected an event" },
		{ "cs,,faults", "   ^", "expected an event" },
		{ "", "^", "expected an event" },
		{ "{cs,off-cpu}:S", "            ^", "cannot be in a leader-sampled group" },
		{ "off-cpu:freq=9", "       ^", "takes no rate" },
		{ "sched:sched_switch:u", "                  ^", "takes no modifiers" },
		{ "mem:main", "    ^", "expected an address" },
		{ "mem:0x10:q", "    ^", "r, w, rw or x" },
		{ "uprobe:libc", "       ^", "FILE:FUNCTION" },
		{ "uprobe:libc:maloc", "       ^", "did you mean malloc" },
		{ "uprobe:libc:strlen", "       ^", "only picks an implementation" },
		{ "uprobe:no-such-file:f", "       ^", "no program or library" },
		{ "uprobe:/etc/passwd:f", "       ^", "not a 64-bit ELF file" },
		{ "usdt:libc:a:b", "     ^", "no USDT probe" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = nullptr;
		g_autofree char *end =
			g_strdup_printf("\n  %s\n  %s", cases[i].spec, cases[i].caret);

		assert_null(event_list_parse(SPECS(cases[i].spec), nullptr, nullptr, &error));
		assert_error(error, cases[i].message);
		assert_error(error, end);
		assert_int_equal(error->code, ERROR_USAGE);
	}
}

static void limits_and_clashing_rates_are_refused(void **state)
{
	static const struct {
		const char *spec, *periods, *frequencies, *message;
	} cases[] = {
		{ "cs", "1,2", nullptr, "more entries" },
		{ "cs,faults", nullptr, "1,x", "whole numbers" },
		{ "cs", "1", "2", "both give cs a rate" },
		{ "{cs,r1,r2,r3},{cs,r1,r2,r3,r4,r5,r6}:S", nullptr, nullptr, "at most 5" },
		{ "*:*", nullptr, nullptr, "narrow the glob" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = nullptr;

		assert_null(event_list_parse(SPECS(cases[i].spec), cases[i].periods,
		                             cases[i].frequencies, &error));
		assert_error(error, cases[i].message);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rates_come_from_the_event_then_the_options_then_the_defaults),
		cmocka_unit_test(a_glob_is_one_position),
		cmocka_unit_test(groups_have_leaders_and_siblings_have_no_site),
		cmocka_unit_test(a_groups_modifiers_add_to_its_members),
		cmocka_unit_test(system_call_arguments_have_their_real_types),
		cmocka_unit_test(faults_are_named_and_pointed_at),
		cmocka_unit_test(limits_and_clashing_rates_are_refused),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
