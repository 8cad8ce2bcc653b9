#include "perf/flight.h"

#include <string.h>

#include "base/clock.h"
#include "perf/ring.h"

#define SMALLEST_RING ((size_t)64 << 10)
#define USUAL_RING ((size_t)8 << 20)

struct Flight {
	GPtrArray *rings; /* PerfRing or null, by CPU */
	size_t ring_size;
};

/* The sample follows the size at once, so it is not aligned. */
struct raw_record {
	struct perf_event_header header;
	uint32_t size;
	char sample[];
};

Flight *flight_new(uint64_t duration, uint64_t rate)
{
	Flight *flight = g_new(Flight, 1);
	double needed = (double)duration / NS_PER_SECOND * (double)rate *
	                (sizeof(struct raw_record) + sizeof(struct flight_sample));

	flight->rings = g_ptr_array_new_with_free_func((GDestroyNotify)perf_ring_free);
	flight->ring_size = rate ? SMALLEST_RING : USUAL_RING;
	while ((double)flight->ring_size < needed && flight->ring_size < MAX_PERF_RING_SIZE)
		flight->ring_size *= 2;
	return flight;
}

void flight_free(Flight *flight)
{
	g_ptr_array_unref(flight->rings);
	g_free(flight);
}

bool flight_add_cpu(Flight *flight, int cpu, size_t max_size, GError **error)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_type = PERF_SAMPLE_RAW,
		.sample_period = 1,
		.write_backward = true,
	};

	return perf_rings_open(flight->rings, attr, cpu, MIN(flight->ring_size, max_size), error) >=
	       0;
}

int flight_get_fd(const Flight *flight, int cpu)
{
	return perf_ring_fd(flight->rings->pdata[cpu]);
}

static void for_each_ring(Flight *flight, void (*act)(PerfRing *ring))
{
	for (guint cpu = 0; cpu < flight->rings->len; cpu++) {
		if (flight->rings->pdata[cpu])
			act(flight->rings->pdata[cpu]);
	}
}

void flight_pause(Flight *flight)
{
	for_each_ring(flight, perf_ring_pause);
}

void flight_resume(Flight *flight)
{
	for_each_ring(flight, perf_ring_resume);
}

struct reading {
	GArray *samples;
	uint64_t since, oldest;
};

static bool take_sample(const struct perf_event_header *header, void *data)
{
	const struct raw_record *record = (const struct raw_record *)header;
	struct flight_sample sample = {};
	struct reading *reading = data;

	if (header->type != PERF_RECORD_SAMPLE)
		return true;
	/* The size includes the kernel's padding. */
	memcpy(&sample, record->sample, MIN(record->size & ~7U, sizeof(sample)));
	if (sample.time <= reading->since)
		return false;
	reading->oldest = sample.time;
	g_array_append_val(reading->samples, sample);
	return true;
}

uint64_t flight_read(Flight *flight, uint64_t since, GArray *samples)
{
	uint64_t whole_since = since;

	for (guint cpu = 0; cpu < flight->rings->len; cpu++) {
		PerfRing *ring = flight->rings->pdata[cpu];
		struct reading reading = { samples, since, .oldest = UINT64_MAX };

		if (ring && !perf_ring_read_marked(ring, take_sample, &reading))
			whole_since = MAX(whole_since, reading.oldest);
	}
	return whole_since;
}
