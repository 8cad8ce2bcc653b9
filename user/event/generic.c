/* The events that the kernel names alike on every processor. */
#include <linux/hw_breakpoint.h>
#include <string.h>

#include "base/error.h"
#include "event/pmu.h"
#include "event/resolve.h"

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) EVENT_HARDWARE, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct generic {
	const char *name, *alias;
	enum event_kind kind;
	uint32_t type;
	uint64_t config;
	bool has_address;
} generics[] = {
	{ "cpu-clock", nullptr, EVENT_CLOCK, SOFTWARE(CPU_CLOCK) },
	{ "task-clock", nullptr, EVENT_CLOCK, SOFTWARE(TASK_CLOCK) },
	{ "off-cpu", nullptr, EVENT_OFF_CPU },
	{ "wall", nullptr, EVENT_WALL, SOFTWARE(CPU_CLOCK) },
	{ "page-faults", "faults", EVENT_SOFTWARE, SOFTWARE(PAGE_FAULTS), true },
	{ "minor-faults", nullptr, EVENT_SOFTWARE, SOFTWARE(PAGE_FAULTS_MIN), true },
	{ "major-faults", nullptr, EVENT_SOFTWARE, SOFTWARE(PAGE_FAULTS_MAJ), true },
	{ "context-switches", "cs", EVENT_SOFTWARE, SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", EVENT_SOFTWARE, SOFTWARE(CPU_MIGRATIONS) },
	{ "cgroup-switches", nullptr, EVENT_SOFTWARE, SOFTWARE(CGROUP_SWITCHES) },
	{ "alignment-faults", nullptr, EVENT_SOFTWARE, SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", nullptr, EVENT_SOFTWARE, SOFTWARE(EMULATION_FAULTS) },
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", nullptr, HARDWARE(INSTRUCTIONS) },
	{ "cache-references", nullptr, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", nullptr, HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", nullptr, HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", nullptr, HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", nullptr, HARDWARE(REF_CPU_CYCLES) },
};

/* In the order of enum perf_hw_cache_id. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
	                              "iTLB",      "branch",    "node" };

/* By enum perf_hw_cache_op_id, then enum perf_hw_cache_op_result_id. */
static const char *const cache_operations[][2] = {
	{ "loads", "load-misses" },
	{ "stores", "store-misses" },
	{ "prefetches", "prefetch-misses" },
};

#define CACHE_EVENTS (G_N_ELEMENTS(caches) * G_N_ELEMENTS(cache_operations) * 2)

/* The name and the config of the nth cache event. */
static char *cache_event(uint64_t n, uint64_t *config)
{
	uint64_t result = n % 2, operation = n / 2 % G_N_ELEMENTS(cache_operations);
	uint64_t cache = n / 2 / G_N_ELEMENTS(cache_operations);

	*config = cache | operation << 8 | result << 16;
	return g_strconcat(caches[cache], "-", cache_operations[operation][result], nullptr);
}

static void resolve_known(Event *event, const struct generic *generic)
{
	event->kind = generic->kind;
	event->has_address = generic->has_address;
	if (generic->kind == EVENT_HARDWARE)
		pmu_encode_on_cores(event, generic->type, generic->config);
	else if (generic->kind != EVENT_OFF_CPU)
		event_add_encoding(event, generic->type, generic->config, nullptr);
	if (generic->kind == EVENT_CLOCK) {
		event->scale = 1e-6;
		event->unit = g_strdup("msec");
	}
}

bool generic_resolve(Event *event, const char *name)
{
	uint64_t config;

	for (size_t i = 0; i < G_N_ELEMENTS(generics); i++) {
		if (strcmp(name, generics[i].name) == 0 ||
		    g_strcmp0(name, generics[i].alias) == 0) {
			resolve_known(event, &generics[i]);
			return true;
		}
	}
	for (size_t i = 0; i < CACHE_EVENTS; i++) {
		g_autofree char *known = cache_event(i, &config);

		if (g_ascii_strcasecmp(name, known) == 0) {
			pmu_encode_on_cores(event, PERF_TYPE_HW_CACHE, config);
			return true;
		}
	}
	if (*name != 'r' ||
	    !g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "r0x") ? 3 : 1), 16, 0,
	                                UINT64_MAX, &config, nullptr))
		return false;
	pmu_encode_on_cores(event, PERF_TYPE_RAW, config);
	return true;
}

void generic_add_names(GPtrArray *names)
{
	uint64_t config;

	for (size_t i = 0; i < G_N_ELEMENTS(generics); i++)
		g_ptr_array_add(names, g_strdup(generics[i].name));
	for (size_t i = 0; i < CACHE_EVENTS; i++)
		g_ptr_array_add(names, cache_event(i, &config));
}

bool breakpoint_resolve(Event *event, const char *text, GError **error)
{
	g_autofree char *address = g_strdup(text);
	char *access = strchr(address, ':'), *length_text;
	uint64_t start, length;

	if (access)
		*access++ = '\0';
	if ((length_text = strchr(address, '/')))
		*length_text++ = '\0';
	if (!event_number_parse(address, &start))
		return fail_usage(error, "expected an address, as in mem:0x404028/8:w");
	if (access && (!*access || access[strspn(access, "rwx")]))
		return fail_usage(error, "a breakpoint's access is r, w, rw or x");

	unsigned type = HW_BREAKPOINT_RW;

	if (access)
		type = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0) |
		       (strchr(access, 'w') ? HW_BREAKPOINT_W : 0) |
		       (strchr(access, 'x') ? HW_BREAKPOINT_X : 0);
	length = type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
	if (length_text && (!event_number_parse(length_text, &length) || !length || length > 8))
		return fail_usage(error, "a breakpoint's length is 1, 2, 4 or 8");

	struct perf_event_attr *attr = event_add_encoding(event, PERF_TYPE_BREAKPOINT, 0, nullptr);

	attr->bp_type = type;
	attr->bp_addr = start;
	attr->bp_len = length;
	event->kind = EVENT_BREAKPOINT;
	event->has_address = true;
	return true;
}
