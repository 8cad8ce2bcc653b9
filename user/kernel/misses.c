#include "kernel/misses.h"

#include <bpf/bpf.h>

#include "base/descriptor.h"
#include "kernel/private.h"

struct miss_counter {
	int dispatcher; /* or -1 */
	uint64_t reported_count;
};

struct MissCounters {
	Kernel *kernel;
	const EventList *events;
	struct miss_counter *by_event;
};

static const struct {
	const char *map; /* a program array with one entry, for the shared program */
	enum bpf_prog_type program_type;
} dispatch_targets[PROGRAM_TYPES] = {
	[PROGRAM_TRACEPOINT] = { "tracepoint_program", BPF_PROG_TYPE_TRACEPOINT },
	[PROGRAM_PROBE] = { "probe_program", BPF_PROG_TYPE_KPROBE },
};

MissCounters *miss_counters_new(Kernel *kernel, const EventList *events)
{
	MissCounters *counters = g_new(MissCounters, 1);

	*counters =
		(MissCounters){ kernel, events, g_new(struct miss_counter, events->events->len) };
	for (unsigned i = 0; i < events->events->len; i++)
		counters->by_event[i] = (struct miss_counter){ .dispatcher = -1 };
	return counters;
}

void miss_counters_free(MissCounters *counters)
{
	for (unsigned i = 0; i < counters->events->events->len; i++)
		descriptor_close(&counters->by_event[i].dispatcher);
	g_free(counters->by_event);
	g_free(counters);
}

/* The kernel never skips a uprobe's program, and does not count the skips of a perf event's. */
static bool has_miss_count(const Event *event)
{
	return !event->only_counts &&
	       (event->kind == EVENT_TRACEPOINT || event->kind == EVENT_KPROBE);
}

static int load_dispatcher(const Kernel *kernel, enum program_type type)
{
	int map = object_map_fd(kernel->object, dispatch_targets[type].map);
	int target = kernel_program_fd(kernel, type);
	const struct bpf_insn code[] = {
		/* NOLINTNEXTLINE(misc-redundant-expression): BPF_LD and BPF_IMM are both 0. */
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = map },
		{},
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, .imm = 0 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		/* Reached once the map is closed. Returning 0 would hide the hit from other tools.
		 */
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = type == PROGRAM_TRACEPOINT },
		{ BPF_JMP | BPF_EXIT },
	};
	uint32_t index = 0, target_id;
	int result = 0;

	if (bpf_map_lookup_elem(map, &index, &target_id) != 0)
		result = bpf_map_update_elem(map, &index, &target, BPF_ANY);
	return result
	               ?: bpf_prog_load(dispatch_targets[type].program_type, "hybtrace_event",
	                                "GPL", code, G_N_ELEMENTS(code), nullptr);
}

int miss_counters_get_program(MissCounters *counters, enum program_type type, unsigned site_number)
{
	const struct event_site *site = counters->events->sites[type]->pdata[site_number];
	int *dispatcher = &counters->by_event[site->event->index].dispatcher;

	if (!site_number || !has_miss_count(site->event))
		return kernel_program_fd(counters->kernel, type);
	if (*dispatcher < 0)
		*dispatcher = load_dispatcher(counters->kernel, type);
	return *dispatcher;
}

uint64_t miss_counters_take(MissCounters *counters, unsigned event_index)
{
	const Event *event = event_list_get(counters->events, event_index);
	struct miss_counter *counter = &counters->by_event[event_index];

	if (!has_miss_count(event))
		return 0;
	return object_take_recursion_misses(
		counter->dispatcher >= 0
			? counter->dispatcher
			: kernel_program_fd(counters->kernel, event_program_type(event)),
		&counter->reported_count);
}
