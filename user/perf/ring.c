#include "perf/ring.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "perf/capabilities.h"
#include "perf/open.h"

/* A mapping record with the longest path, after a record of loss. */
#define LONGEST_RECORD (PATH_MAX + 256)

/* How far ahead of the head that it has published the kernel may be writing. */
#define WRITER_LEAD 1024

struct PerfRing {
	int fd;
	struct perf_event_mmap_page *header;
	const char *data;
	size_t size, mapped;
	uint64_t lost, whole_until;
	uint64_t mark, previous_mark;
};

static bool explain_open(int cpu, GError **error)
{
	int number = errno;

	if ((number == EACCES || number == EPERM) &&
	    !perf_check_capabilities("perf events", TRACING_CAPABILITIES, error))
		return false;
	return fail(error, "cannot open a perf event on CPU %d: %s; %s", cpu, g_strerror(number),
	            number == EMFILE ? "raise the limit with 'ulimit -n 1024'"
	                             : "see 'hybtrace check'");
}

static bool map_ring(PerfRing *ring, bool overwrites, GError **error)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	void *memory;

	ring->size = MAX(ring->size, page);
	/* The kernel overwrites a ring whose reader cannot store a tail. */
	memory = mmap(nullptr, page + ring->size, PROT_READ | (overwrites ? 0 : PROT_WRITE),
	              MAP_SHARED, ring->fd, 0);
	if (memory == MAP_FAILED)
		return fail(error,
		            "cannot map a perf ring: %s; raise 'ulimit -l', or grant CAP_IPC_LOCK",
		            g_strerror(errno));
	ring->header = memory;
	ring->data = (const char *)memory + page;
	ring->mapped = page + ring->size;
	return true;
}

int perf_rings_open(GPtrArray *rings, struct perf_event_attr attr, int cpu, size_t size,
                    GError **error)
{
	PerfRing *ring = g_new0(PerfRing, 1);

	if (rings->len <= (guint)cpu)
		g_ptr_array_set_size(rings, cpu + 1);
	perf_ring_free(g_steal_pointer(&rings->pdata[cpu]));
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.read_format = PERF_FORMAT_LOST;
	attr.use_clockid = true;
	attr.clockid = CLOCK_MONOTONIC;
	attr.watermark = true;
	if (!attr.wakeup_watermark)
		attr.wakeup_watermark = attr.write_backward ? UINT32_MAX : size / 16;
	ring->size = size;
	ring->fd = perf_open_attr(&attr, -1, cpu, -1);
	if (ring->fd < 0 ? explain_open(cpu, error) : map_ring(ring, attr.write_backward, error)) {
		rings->pdata[cpu] = ring;
		return ring->fd;
	}
	perf_ring_free(ring);
	return -1;
}

void perf_ring_free(PerfRing *ring)
{
	if (!ring)
		return;
	if (ring->header)
		munmap(ring->header, ring->mapped);
	descriptor_close(&ring->fd);
	g_free(ring);
}

int perf_ring_fd(const PerfRing *ring)
{
	return ring->fd;
}

static const struct perf_event_header *header_at(const PerfRing *ring, uint64_t at)
{
	return (const struct perf_event_header *)(ring->data + at % ring->size);
}

static void *copy_out(const PerfRing *ring, uint64_t at, size_t size)
{
	size_t before_end = MIN(size, ring->size - at % ring->size);
	char *copy = g_malloc(size + 1);

	memcpy(copy, header_at(ring, at), before_end);
	memcpy(copy + before_end, ring->data, size - before_end);
	return copy;
}

static void hand_over(const PerfRing *ring, uint64_t at, perf_record_handler *handle, void *data)
{
	const struct perf_event_header *record = header_at(ring, at);
	bool wraps = at % ring->size + record->size > ring->size;
	g_autofree struct perf_event_header *whole =
		wraps ? copy_out(ring, at, record->size) : nullptr;

	handle(whole ?: record, data);
}

static uint64_t ring_head(const PerfRing *ring)
{
	/* Pairs with the kernel's barrier between writing a record and moving the head. */
	return __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
}

/* PERF_RECORD_LOST comes only with the next record that fits, which may be much too late. */
static bool has_new_losses(PerfRing *ring)
{
	struct {
		uint64_t count, lost;
	} reading;

	if (read(ring->fd, &reading, sizeof(reading)) != sizeof(reading))
		return true;
	if (reading.lost == ring->lost)
		return false;
	ring->lost = reading.lost;
	return true;
}

uint64_t perf_ring_read(PerfRing *ring, perf_record_handler *handle, void *data)
{
	uint64_t tail = ring->header->data_tail, head = ring_head(ring);
	/* Past this, the kernel may have dropped a long record and then kept a short one. */
	uint64_t roomy = tail + ring->size - LONGEST_RECORD;

	if (head == tail)
		return 0;
	for (uint64_t at = tail; at < head;) {
		hand_over(ring, at, handle, data);
		at += header_at(ring, at)->size;
		if (at <= roomy)
			ring->whole_until = *(const uint64_t *)header_at(ring, at - 8);
	}
	/* The records must have been read before the kernel may reuse their space. */
	__atomic_store_n(&ring->header->data_tail, head, __ATOMIC_SEQ_CST);
	return ring_head(ring) > roomy && has_new_losses(ring) ? ring->whole_until : 0;
}

void perf_ring_pause(PerfRing *ring)
{
	ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1UL);
}

void perf_ring_resume(PerfRing *ring)
{
	ring->previous_mark = ring->mark;
	ring->mark = ring_head(ring);
	ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0UL);
}

bool perf_ring_read_marked(PerfRing *ring, perf_record_handler *handle, void *data)
{
	/* The head counts down from 0, and the newest record starts at it. */
	uint64_t written = ring->previous_mark - ring->mark, size = MIN(written, ring->size),
		 spoiled;
	g_autofree char *copy = copy_out(ring, ring->mark, size);

	/* The head is read after the copy, so it tells all that may have been written under it. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	spoiled = MIN(ring->mark - ring_head(ring) + WRITER_LEAD, ring->size);
	size = MIN(size, ring->size - spoiled);
	for (uint64_t at = 0; at < written;) {
		const struct perf_event_header *record = (const void *)(copy + at);

		if (at + sizeof(*record) > size || at + record->size > size)
			return false;
		if (!handle(record, data))
			break;
		at += record->size;
	}
	return true;
}
