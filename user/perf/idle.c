#include "perf/idle.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpus.h"

/* A line is "cpuN user nice system", then these: idle, iowait, irq, softirq and steal. */
enum {
	FIRST_IDLE_FIELD = 3,
	LAST_IDLE_FIELD = 7
};

struct idle_reading idle_read(const GArray *cpus)
{
	uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
	struct idle_reading reading = {};
	g_autofree char *text = nullptr;

	g_file_get_contents("/proc/stat", &text, nullptr, nullptr);
	for (char *at = text; at && (at = strstr(at, "\ncpu"));) {
		int cpu = (int)g_ascii_strtoll(at + strlen("\ncpu"), &at, 10);

		if (cpus && !cpus_contain(cpus, cpu))
			continue;
		reading.cpus++;
		for (int field = 0; field <= LAST_IDLE_FIELD; field++) {
			uint64_t ticks = g_ascii_strtoull(at, &at, 10);

			reading.nanoseconds += field >= FIRST_IDLE_FIELD ? ticks * tick : 0;
		}
	}
	return reading;
}
