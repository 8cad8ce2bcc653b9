#include "perf/sideband.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "perf/ring.h"

#define RING_SIZE ((size_t)1 << 20)
#define SMALL_RING_SIZE ((size_t)256 << 10)
#define MANY_CPUS 16
/* Data mappings come far more often. */
#define DATA_RING_FACTOR 4

struct Sideband {
	bool with_data_mappings;
	GPtrArray *rings;   /* PerfRing or null, by CPU */
	GPtrArray *changes; /* sorted by time */
	guint next;
	uint64_t bytes;
};

struct mmap2_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, length, offset;
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		};
		struct {
			uint8_t build_id_size, reserved[3], build_id[20];
		};
	};
	uint32_t protection, flags;
	char path[];
};

struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent; /* a COMM record starts with the pid too */
};

struct ksymbol_record {
	struct perf_event_header header;
	uint64_t address;
	uint32_t length;
	uint16_t type, flags;
	char name[];
};

static struct change *change_new(enum change_kind kind, uint32_t pid, uint64_t time,
                                 const char *name)
{
	size_t size = strlen(name) + 1;
	struct change *change = g_malloc0(sizeof(*change) + size);

	change->kind = kind;
	change->pid = (pid_t)pid;
	change->time = time;
	memcpy(change->name, name, size);
	return change;
}

static struct change *parse_map(const struct mmap2_record *record, uint64_t time)
{
	struct change *change = change_new(CHANGE_MAP, record->pid, time, record->path);
	struct mapped_file *file = &change->map.file;

	*file = (struct mapped_file){
		.pid = change->pid,
		.start = record->start,
		.end = record->start + record->length,
		.path = change->name,
		.time = time,
	};
	if (record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		file->build_id.size = MIN(record->build_id_size, sizeof(record->build_id));
		memcpy(file->build_id.bytes, record->build_id, file->build_id.size);
	} else {
		file->device = makedev(record->major, record->minor);
		file->inode = record->inode;
		file->generation = record->generation;
	}
	change->map.offset = record->offset;
	change->map.is_code = record->protection & PROT_EXEC;
	change->map.is_shared = record->flags & MAP_SHARED;
	return change;
}

static struct change *parse_symbol(const struct ksymbol_record *record, uint64_t time)
{
	struct change *change = change_new(CHANGE_KERNEL_SYMBOL, 0, time, record->name);

	change->symbol.address = record->address;
	change->symbol.length = record->length;
	change->symbol.removed = record->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	return change;
}

struct change *change_parse(const void *bytes)
{
	const struct perf_event_header *record = bytes;
	const struct task_record *task = bytes;
	uint64_t time = perf_record_time(record);
	struct change *change;

	switch (record->type) {
	case PERF_RECORD_MMAP2:
		return parse_map(bytes, time);
	case PERF_RECORD_KSYMBOL:
		return parse_symbol(bytes, time);
	case PERF_RECORD_COMM:
		if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
			return nullptr;
		return change_new(CHANGE_EXEC, task->pid, time, "");
	case PERF_RECORD_EXIT:
		return change_new(CHANGE_EXIT, task->pid, time, "");
	case PERF_RECORD_FORK:
		if (task->pid == task->parent)
			return nullptr;
		change = change_new(CHANGE_FORK, task->pid, time, "");
		change->parent = (pid_t)task->parent;
		return change;
	default:
		return nullptr;
	}
}

Sideband *sideband_new(bool with_data_mappings)
{
	Sideband *sideband = g_new0(Sideband, 1);

	sideband->with_data_mappings = with_data_mappings;
	sideband->rings = g_ptr_array_new_with_free_func((GDestroyNotify)perf_ring_free);
	sideband->changes = g_ptr_array_new_with_free_func(g_free);
	return sideband;
}

void sideband_free(Sideband *sideband)
{
	g_ptr_array_unref(sideband->rings);
	g_ptr_array_unref(sideband->changes);
	g_free(sideband);
}

int sideband_add_cpu(Sideband *sideband, int cpu, size_t max_size, GError **error)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.mmap = true,
		.mmap2 = true,
		.mmap_data = sideband->with_data_mappings,
		.comm = true,
		.comm_exec = true,
		.task = true,
		.ksymbol = true,
	};
	size_t size = get_nprocs_conf() > MANY_CPUS ? SMALL_RING_SIZE : RING_SIZE;

	if (attr.mmap_data)
		size *= DATA_RING_FACTOR;
	return perf_rings_open(sideband->rings, attr, cpu, MIN(size, max_size), error);
}

void sideband_add_loss(Sideband *sideband, uint64_t time)
{
	struct change *change = change_new(CHANGE_LOSS, 0, time, "");

	change->lost_until = clock_now();
	g_ptr_array_add(sideband->changes, change);
}

static bool take_record(const struct perf_event_header *record, void *data)
{
	Sideband *sideband = data;
	struct change *change = change_parse(record);

	sideband->bytes += record->size;
	if (change)
		g_ptr_array_add(sideband->changes, change);
	return true;
}

static int compare_times(const void *a, const void *b)
{
	uint64_t first = (*(struct change *const *)a)->time;
	uint64_t second = (*(struct change *const *)b)->time;

	return (first > second) - (first < second);
}

void sideband_fetch(Sideband *sideband)
{
	g_ptr_array_remove_range(sideband->changes, 0, sideband->next);
	sideband->next = 0;
	for (guint cpu = 0; cpu < sideband->rings->len; cpu++) {
		PerfRing *ring = sideband->rings->pdata[cpu];
		uint64_t lost_after = ring ? perf_ring_read(ring, take_record, sideband) : 0;

		if (lost_after)
			sideband_add_loss(sideband, lost_after);
	}
	g_ptr_array_sort(sideband->changes, compare_times);
}

const struct change *sideband_next(Sideband *sideband, uint64_t time)
{
	const struct change *change;

	if (sideband->next == sideband->changes->len)
		return nullptr;
	change = sideband->changes->pdata[sideband->next];
	if (change->time > time)
		return nullptr;
	sideband->next++;
	return change;
}

uint64_t sideband_bytes(const Sideband *sideband)
{
	return sideband->bytes;
}
