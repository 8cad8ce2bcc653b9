#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "kernel/private.h"
#include "kernel/sites.h"
#include "kernel/spaces.h"

alignas(8) static const uint8_t recorder_object[] = {
#embed "hybtrace.bpf.o"
};

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define SPARE_LANES 12
#define MIN_THREAD_CAPACITY 65536
#define THREAD_CAPACITY_FACTOR 4
#define MIB (1U << 20)
/* The verifier allows variable offsets into a map value only below 512 MiB. */
#define MAX_RING_SIZE (256 * MIB)

static const char *const program_names[PROGRAM_TYPES] = {
	[PROGRAM_PERF_EVENT] = "on_overflow",
	[PROGRAM_TRACEPOINT] = "on_tracepoint",
	[PROGRAM_PROBE] = "on_probe",
};

static bool traces_waits(const struct settings *settings)
{
	return settings->wait_event != NO_EVENT || settings->wait_trigger != NO_EVENT;
}

static bool has_rate_of_ours(const Event *event)
{
	return event->sites->len && event_program_type(event) != PROGRAM_PERF_EVENT;
}

static bool can_flood(const Event *event)
{
	return event->kind != EVENT_CLOCK && event->kind != EVENT_HARDWARE;
}

/* The size of a thread table: a power of two, with room for the host's threads to multiply. */
static unsigned choose_thread_capacity(void)
{
	g_autofree char *text = nullptr;
	const char *slash = g_file_get_contents("/proc/loadavg", &text, nullptr, nullptr)
	                            ? strchr(text, '/')
	                            : nullptr;
	uint64_t thread_count = slash ? g_ascii_strtoull(slash + 1, nullptr, 10) : 0;
	unsigned capacity = MIN_THREAD_CAPACITY;

	while (capacity < MAX_PIDS && capacity < thread_count * THREAD_CAPACITY_FACTOR)
		capacity *= 2;
	return capacity;
}

static bool describe_host(struct settings *settings, GError **error)
{
	int cpus = libbpf_num_possible_cpus();
	struct stat namespace;

	if (cpus < 0 || stat("/proc/self/ns/pid", &namespace) != 0)
		return fail(error,
		            "cannot read /proc or /sys; mount both, /proc for this PID namespace");
	settings->cpu_count = cpus;
	settings->thread_capacity = choose_thread_capacity();
	settings->own_pid = getpid();
	settings->pid_namespace = namespace.st_ino == INITIAL_PID_NAMESPACE ? 0 : namespace.st_ino;
	return true;
}

static unsigned describe_events(Kernel *kernel, const struct kernel_plan *plan)
{
	struct settings *settings = &kernel->settings;
	const EventList *events = plan->events;
	unsigned sites = 0;

	for (int type = 0; type < PROGRAM_TYPES; type++) {
		settings->first_site[type] = sites;
		sites += events->sites[type]->len;
		settings->many_sites |= events->sites[type]->len > 1;
	}
	for (unsigned i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);

		if (event->only_counts && event->role == EVENT_RECORDED)
			settings->counter_events[settings->counter_count++] = i;
		if (event->role == EVENT_SIBLING && can_flood(event->leader))
			settings->carried_siblings |= 1U << event->sibling_slot;
		kernel->can_flood |= can_flood(event);
		settings->has_own_rates |= has_rate_of_ours(event) && event->period != 1;
		settings->has_controls |= plan->duties[i] != DUTY_SAMPLE;
		settings->gated |= plan->duties[i] >= DUTY_GATE_ON;
	}
	settings->event_count = events->events->len;
	settings->has_siblings = events->siblings > settings->counter_count;
	settings->has_expression = plan->expression != nullptr;
	/*
	 * The programs of perf events exclude one another, but the rest can nest or be preempted.
	 */
	settings->lane_count = settings->cpu_count + (kernel->can_flood ? SPARE_LANES : 0);
	settings->ring_size = kernel->can_flood || settings->always_copy ? 16 * MIB : 4 * MIB;
	while (settings->ring_size < MIN(settings->cpu_count * (MIB / 4), MAX_RING_SIZE))
		settings->ring_size *= 2;
	return sites;
}

/* The verifier refuses code that no jump leads to, but removes code that no run can reach. */
static void place_expression(void *object, size_t size, const GArray *expression)
{
	const struct bpf_insn mark = { BPF_ALU64 | BPF_MOV | BPF_K, .imm = EXPRESSION_MARK };
	struct bpf_insn *room = memmem(object, size, &mark, sizeof(mark));
	unsigned length = expression ? expression->len : 0;

	g_assert(room && length + 3 < EXPRESSION_ROOM);
	room[0] = (struct bpf_insn){ BPF_JMP | BPF_JEQ | BPF_K, .dst_reg = BPF_REG_1,
		                     .off = (short)length };
	if (length)
		memcpy(room + 1, expression->data, length * sizeof(*room));
	room[length + 2] = (struct bpf_insn){ BPF_JMP | BPF_JNE | BPF_K, .dst_reg = BPF_REG_0,
		                              .off = (short)(EXPRESSION_ROOM - length - 3) };
}

static void prepare(Kernel *kernel, const struct kernel_plan *plan, unsigned sites)
{
	const struct settings *settings = &kernel->settings;
	unsigned siblings = plan->events->siblings * settings->cpu_count;
	Object *object = kernel->object;

	kernel->thread_capacity = settings->thread_capacity;
	sites_configure(kernel, plan);
	object_set_section(object, ".rodata.settings", settings, sizeof(*settings));
	record_ring_resize(&kernel->ring, object, settings->ring_size);
	object_resize(object, "lanes", settings->lane_count);
	object_resize(object, "tallies", settings->lane_count * 2 * settings->event_count);
	object_resize(object, "event_states", settings->event_count);
	object_resize(object, "sites", sites);
	object_resize(object, "sibling_counts", siblings);
	object_resize(object, "sibling_events", siblings);
	object_resize(object, "descendants", settings->follow_command ? MAX_PIDS / 64 : 0);
	if (traces_waits(settings))
		object_resize(object, "waits", settings->thread_capacity);
	if (traces_waits(settings) && settings->waits_are_filtered)
		object_resize(object, "wait_filter_contexts", settings->thread_capacity);
	object_resize(object, "time_slices", settings->counter_count ? settings->cpu_count : 0);
	if (settings->carried_siblings)
		object_resize(object, "carries", settings->thread_capacity);
	for (int type = 0; type < PROGRAM_TYPES; type++) {
		if (plan->events->sites[type]->len)
			object_choose(object, program_names[type]);
	}
	if (settings->user_stacks) {
		object_choose(object, "read_unobserved_section");
		object_choose(object, "watch_write_sections");
	}
}

/* Calls `visit` for each program that attaches by itself, with where to keep its link. */
static bool for_each_hook(Kernel *kernel,
                          bool (*visit)(Object *, const char *, struct bpf_link **, GError **),
                          GError **error)
{
	const struct settings *settings = &kernel->settings;
	bool names_modules = settings->kernel_stacks && access("/proc/modules", F_OK) == 0;
	struct bpf_link *unused;
	const struct {
		const char *program;
		bool wanted;
		struct bpf_link **link;
	} hooks[] = {
		{ "watch_mappings", settings->user_stacks, &unused },
		{ "module_came", names_modules, &unused },
		{ "module_went", names_modules, &unused },
		{ "follow_fork", settings->follow_command, &unused },
		{ "carry_siblings", settings->carried_siblings, &unused },
		{ "charge_at_switch", settings->counter_count, &unused },
		{ "charge_at_rename", settings->counter_count, &unused },
		{ "notice_python", settings->interpreters, &unused },
		{ "on_switch", traces_waits(settings), &unused },
		{ "on_waking", traces_waits(settings) && settings->wakes_are_watched, &unused },
		{ "sweep_waits", traces_waits(settings), &kernel->sweep },
		{ "adopt_sleepers", traces_waits(settings), &kernel->adopt },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++) {
		if (hooks[i].wanted &&
		    !visit(kernel->object, hooks[i].program, hooks[i].link, error))
			return false;
	}
	return true;
}

static bool choose_hook(Object *object, const char *program, struct bpf_link **link, GError **error)
{
	object_choose(object, program);
	return true;
}

static bool attach_hook(Object *object, const char *program, struct bpf_link **link, GError **error)
{
	*link = object_attach(object, program, error);
	return *link;
}

static bool map_memory(Kernel *kernel, struct site **sites, GError **error)
{
	const struct {
		const char *name;
		void *pointer;
	} maps[] = {
		{ ".data.control", &kernel->control },   { "lanes", &kernel->lanes },
		{ "tallies", &kernel->tallies },         { "event_states", &kernel->events },
		{ "descendants", &kernel->descendants }, { "taught", &kernel->lessons },
		{ "space_watches", &kernel->watches },   { "sites", sites },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(maps); i++) {
		void *memory = object_map_memory(kernel->object, maps[i].name, error);

		if (!memory)
			return false;
		memcpy(maps[i].pointer, &memory, sizeof(memory));
	}
	return record_ring_map(&kernel->ring, kernel->object, &kernel->control->ring, error);
}

static void fill_event(Kernel *kernel, const Event *event, enum duty duty)
{
	struct event_state *state = &kernel->events[event->index];

	state->duty = duty;
	state->traits = (event->has_address ? TRAIT_HAS_ADDRESS : 0) |
	                (event->syscall == SYSCALL_EXIT ? TRAIT_SYSCALL_EXIT : 0) |
	                (event->is_return ? TRAIT_RETURN_PROBE : 0);
	state->syscall_arguments = event->syscall == SYSCALL_ENTER ? event->syscall_args : 0;
	if (has_rate_of_ours(event)) {
		state->period = event->period;
		state->interval = event->frequency ? MAX(NS_PER_SECOND / event->frequency, 1) : 0;
	}
	if (event->role == EVENT_SIBLING) {
		struct event_state *leader = &kernel->events[event->leader->index];

		if (!leader->sibling_count++)
			leader->first_sibling = event->sibling_slot;
	}
}

static void fill_tables(Kernel *kernel, const struct kernel_plan *plan, struct site *sites)
{
	const EventList *events = plan->events;

	for (unsigned lane = 0; lane < kernel->settings.lane_count; lane++)
		kernel->lanes[lane].number = lane;
	for (unsigned i = 0; i < events->events->len; i++)
		fill_event(kernel, event_list_get(events, i), plan->duties[i]);
	for (int type = 0; type < PROGRAM_TYPES; type++) {
		for (guint i = 0; i < events->sites[type]->len; i++, sites++) {
			const struct event_site *site = events->sites[type]->pdata[i];

			sites_fill_entry(sites, site, plan);
		}
	}
	if (traces_waits(&kernel->settings))
		bpf_map_update_elem(object_map_fd(kernel->object, "rcu_section"), &(uint32_t){},
		                    &(uint32_t){}, BPF_ANY);
	kernel->control->epoch = (uint64_t)g_random_int() << EPOCH_SALT_SHIFT;
}

Kernel *kernel_load(const struct kernel_plan *plan, GError **error)
{
	g_autoptr(Kernel) kernel = g_new0(Kernel, 1);
	size_t size = sizeof(recorder_object);
	struct site *sites;

	kernel->settings = plan->settings;
	if (!describe_host(&kernel->settings, error))
		return nullptr;
	kernel->object_bytes = custom_filters_link(plan->custom, recorder_object, &size, error);
	if (!kernel->object_bytes)
		return nullptr;
	place_expression(kernel->object_bytes, size, plan->expression);
	kernel->object = object_open(kernel->object_bytes, size, error);
	if (!kernel->object)
		return nullptr;
	prepare(kernel, plan, describe_events(kernel, plan));
	for_each_hook(kernel, choose_hook, nullptr);
	kernel->custom = plan->custom;
	if (!custom_filters_load(plan->custom, kernel->object, error) ||
	    !map_memory(kernel, &sites, error))
		return nullptr;
	fill_tables(kernel, plan, sites);
	kernel->misses = miss_counters_new(kernel, plan->events);
	kernel->module_hooks[0].fd = object_program_fd(kernel->object, "module_came");
	kernel->module_hooks[1].fd = object_program_fd(kernel->object, "module_went");
	if (!for_each_hook(kernel, attach_hook, error) ||
	    !kernel_attach_section_hook(kernel, error))
		return nullptr;
	return g_steal_pointer(&kernel);
}

bool kernel_can_flood(const Kernel *kernel)
{
	return kernel->can_flood;
}

void kernel_free(Kernel *kernel)
{
	sites_report_untracked_hits(kernel);
	g_clear_pointer(&kernel->custom, custom_filters_detach);
	g_clear_pointer(&kernel->misses, miss_counters_free);
	g_clear_pointer(&kernel->object, object_free);
	g_free(kernel->object_bytes);
	g_free(kernel);
}

int kernel_program_fd(const Kernel *kernel, enum program_type type)
{
	return object_program_fd(kernel->object, program_names[type]);
}

int kernel_link(void *data, int program_fd, int perf_fd, uint64_t cookie)
{
	const Kernel *kernel = data;

	for (int type = 0; type < PROGRAM_TYPES; type++) {
		if (program_fd == kernel_program_fd(kernel, type)) {
			program_fd = miss_counters_get_program(kernel->misses, type, cookie);
			break;
		}
	}
	return program_fd < 0 ? program_fd
	                      : object_link_perf_event(nullptr, program_fd, perf_fd, cookie);
}

static bool set_perf_event(Kernel *kernel, const char *map, uint32_t index, int fd, GError **error)
{
	return bpf_map_update_elem(object_map_fd(kernel->object, map), &index, &fd, BPF_ANY) == 0 ||
	       fail(error, "cannot hand a perf event to BPF: %s; see 'hybtrace check'",
	            g_strerror(errno));
}

bool kernel_set_sibling(Kernel *kernel, unsigned slot, int cpu, int perf_fd, GError **error)
{
	return set_perf_event(kernel, "sibling_events", slot * kernel->settings.cpu_count + cpu,
	                      perf_fd, error);
}

bool kernel_set_flight_ring(Kernel *kernel, int cpu, int perf_fd, GError **error)
{
	return set_perf_event(kernel, "flight_rings", cpu, perf_fd, error);
}

uint64_t kernel_map_bytes(const Kernel *kernel)
{
	const struct bpf_map *map;
	uint64_t bytes = 0;

	bpf_object__for_each_map(map, object_handle(kernel->object))
	{
		uint64_t element = bpf_map__key_size(map) ? bpf_map__value_size(map) : 1;

		bytes += element * bpf_map__max_entries(map);
	}
	return bytes;
}
