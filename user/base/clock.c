#include "base/clock.h"

#include <string.h>
#include <time.h>

#include "base/error.h"

#define OFFSET_READINGS 3

uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

uint64_t clock_to_wall(uint64_t time)
{
	int64_t offset = INT64_MIN;

	/* A preemption between the two readings makes the offset too small, never too large. */
	for (int i = 0; i < OFFSET_READINGS; i++) {
		uint64_t wall = clock_read(CLOCK_REALTIME);
		int64_t reading = (int64_t)(wall - clock_now());

		offset = MAX(offset, reading);
	}
	return time + offset;
}

bool duration_parse(const char *text, uint64_t *duration, GError **error)
{
	static const struct {
		const char *name;
		double scale;
	} units[] = { { "ns", 1 }, { "us", 1e3 }, { "ms", 1e6 },  { "s", 1e9 },
		      { "", 1e9 }, { "m", 60e9 }, { "h", 3600e9 } };
	char *unit;
	double number = g_ascii_strtod(text, &unit);

	for (size_t i = 0; unit != text && i < G_N_ELEMENTS(units); i++) {
		double scaled = number * units[i].scale + 0.5;

		if (strcmp(unit, units[i].name) == 0 && number >= 0 && scaled < 0x1p62) {
			*duration = (uint64_t)scaled;
			return true;
		}
	}
	return fail_usage(error, "'%s' is not a duration; write it like 500ms, 10s or 2m", text);
}
