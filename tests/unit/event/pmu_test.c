/* Encodings for a processor with two kinds of core, whose sysfs is made up in a private mount. */
#include "unit.h"

#include <sched.h>
#include <sys/mount.h>

#include "event/event.h"

#define DEVICES "/sys/bus/event_source/devices"

static int make_up_sysfs(void **state)
{
	static const char *const files[][2] = {
		{ "cpu_atom/type", "8\n" },
		{ "cpu_atom/cpus", "4-5,7\n" },
		{ "cpu_atom/format/event", "config:0-7\n" },
		{ "cpu_core/type", "4\n" },
		{ "cpu_core/cpus", "0-3\n" },
		{ "cpu_core/format/event", "config:0-7,32-35\n" },
		{ "cpu_core/format/edge", "config:18\n" },
		{ "cpu_core/format/ldlat", "config1:0-15\n" },
		{ "cpu_core/events/mem-loads", "event=0xcd,ldlat=3\n" },
		{ "power/type", "11\n" },
		{ "power/cpumask", "0\n" },
		{ "power/format/event", "config:0-7\n" },
		{ "power/events/energy", "event=0x02\n" },
		{ "power/events/energy.scale", "0.25\n" },
		{ "power/events/energy.unit", "Joules\n" },
	};

	if (unshare(CLONE_NEWNS) || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) ||
	    mount("none", DEVICES, "tmpfs", 0, nullptr))
		return -1;
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *path = g_build_filename(DEVICES, files[i][0], nullptr);
		g_autofree char *folder = g_path_get_dirname(path);

		if (g_mkdir_with_parents(folder, 0700) ||
		    !g_file_set_contents(path, files[i][1], -1, nullptr))
			return -1;
	}
	return 0;
}

static EventList *parse(const char *spec, GError **error)
{
	return event_list_parse((const char *[]){ spec, nullptr }, nullptr, nullptr, error);
}

static void each_cpu_gets_its_own_encoding(void **state)
{
	static const struct {
		const char *spec;
		int cpu;
		uint32_t type;
		uint64_t config, config1;
	} cases[] = {
		{ "instructions", 3, PERF_TYPE_HARDWARE, 4ULL << 32 | 1 },
		{ "instructions", 7, PERF_TYPE_HARDWARE, 8ULL << 32 | 1 },
		{ "LLC-load-misses", 4, PERF_TYPE_HW_CACHE, 8ULL << 32 | 0x10002 },
		{ "r1a8", 5, 8, 0x1a8 },
		{ "cpu/event=0x3c/", 0, 4, 0x3c },
		{ "cpu/event=0x3c/", 4, 8, 0x3c },
		{ "cpu_core/event=0x1c2,edge,period=9/u", 0, 4, 0x1000400c2 },
		{ "cpu_core/mem-loads,ldlat=30/", 0, 4, 0xcd, 30 },
		{ "mem-loads", 0, 4, 0xcd, 3 },
		{ "power/config=5/", 0, 11, 5 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(EventList) list = parse(cases[i].spec, nullptr);

		assert_non_null(list);

		const struct perf_event_attr *attr =
			&event_encoding_on(event_list_get(list, 0), cases[i].cpu)->attr;

		assert_int_equal(attr->type, cases[i].type);
		assert_int_equal(attr->config, cases[i].config);
		assert_int_equal(attr->config1, cases[i].config1);
		assert_null(event_encoding_on(event_list_get(list, 0), 6));
	}
}

static void a_shared_pmu_is_read_on_one_cpu_in_its_unit(void **state)
{
	g_autoptr(EventList) list = parse("power/energy/", nullptr);
	const Event *event = event_list_get(list, 0);

	assert_null(event_encoding_on(event, 1));
	assert_true(event->scale == 0.25);
	assert_string_equal(event->unit, "Joules");
}

static void bad_terms_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "cpu_core/evnt=1/", "did you mean event?" },
		{ "cpu_atom/event=0x100/", "does not fit" },
		{ "cpu_atom/event=x/", "takes a number" },
		{ "kprobe:vfs_read", "no kprobes; use a tracepoint" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = nullptr;

		assert_null(parse(cases[i][0], &error));
		assert_error(error, cases[i][1]);
	}
}

static void vendors_names_come_from_libpfm(void **state)
{
#if defined(__x86_64__)
	const char *processor = "skl", *name = "mem_load_retired.l3_miss:u";
	uint64_t event_and_mask = 0x20d1;
#else
	const char *processor = "arm_ac57", *name = "l2d_cache_refill:u";
	uint64_t event_and_mask = 0x17;
#endif
	g_setenv("LIBPFM_FORCE_PMU", processor, TRUE);

	g_autoptr(EventList) list = parse(name, nullptr);

	assert_non_null(list);
	assert_int_equal(event_encoding_on(event_list_get(list, 0), 0)->attr.config & 0xffff,
	                 event_and_mask);
	assert_true(event_encoding_on(event_list_get(list, 0), 0)->attr.exclude_kernel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(vendors_names_come_from_libpfm),
		cmocka_unit_test(each_cpu_gets_its_own_encoding),
		cmocka_unit_test(a_shared_pmu_is_read_on_one_cpu_in_its_unit),
		cmocka_unit_test(bad_terms_are_named),
	};

	return cmocka_run_group_tests(tests, make_up_sysfs, nullptr);
}
