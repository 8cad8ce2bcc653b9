#include "base/cpus.h"

#include <string.h>

#include "base/error.h"

#define MAX_CPU 8191

static bool parse_range(char *range, guint64 *first, guint64 *last)
{
	char *dash = strchr(g_strstrip(range), '-');

	if (dash)
		*dash = '\0';
	return g_ascii_string_to_unsigned(range, 10, 0, MAX_CPU, first, nullptr) &&
	       g_ascii_string_to_unsigned(dash ? dash + 1 : range, 10, *first, MAX_CPU, last,
	                                  nullptr);
}

GArray *cpus_parse(const char *list, GError **error)
{
	g_auto(GStrv) ranges = g_strsplit(list, ",", -1);
	bool listed[MAX_CPU + 1] = { false };
	GArray *cpus;

	for (char **range = ranges; *range; range++) {
		guint64 first, last;

		if (!parse_range(*range, &first, &last)) {
			(void)fail_usage(error, "'%s' is not a list of CPUs; write it like 0,2-3",
			                 list);
			return nullptr;
		}
		memset(listed + first, true, last - first + 1);
	}
	cpus = g_array_new(false, false, sizeof(int));
	for (int cpu = 0; cpu <= MAX_CPU; cpu++) {
		if (listed[cpu])
			g_array_append_val(cpus, cpu);
	}
	return cpus;
}

GArray *cpus_online(GError **error)
{
	g_autofree char *list = nullptr;

	if (!g_file_get_contents("/sys/devices/system/cpu/online", &list, nullptr, nullptr)) {
		(void)fail(error, "cannot tell which CPUs are online; mount sysfs on /sys");
		return nullptr;
	}
	return cpus_parse(list, error);
}

bool cpus_contain(const GArray *cpus, int cpu)
{
	for (guint i = 0; i < cpus->len; i++) {
		if (g_array_index(cpus, int, i) == cpu)
			return true;
	}
	return false;
}
