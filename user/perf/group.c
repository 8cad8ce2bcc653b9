#include "perf/group.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"

#define SHORTEST_CLOCK_PERIOD (10 * NS_PER_US)

/* One event on one CPU. */
struct slot {
	int fd, link; /* or -1 */
	bool leads;   /* its group in the kernel, and waits to be enabled */
	struct perf_event_mmap_page *throttle_log; /* or null */
};

struct PerfGroups {
	EventList *events;
	int pid; /* or -1 for all; with one, `cpus` is by kind of core, not by CPU */
	TaskProbes *task_probes; /* or null */
	int first_cpu;
	bool sample_idle;
	bool enabled, attached;
	struct perf_programs programs;
	GPtrArray *cpus;              /* by number: null, or a struct slot for each event */
	struct perf_reading *retired; /* for each event, from CPUs that went offline */
	GArray *sites[PROGRAM_TYPES]; /* int: tracepoints' and probes' descriptors by number, or -1
	                               */
	GArray *links[PROGRAM_TYPES]; /* int: their links */
	GArray *slow_to_close;        /* int: tracepoints and probes that only counted */
};

static bool is_per_cpu(const Event *event)
{
	return event->only_counts ||
	       (event_program_type(event) == PROGRAM_PERF_EVENT && event->kind != EVENT_OFF_CPU);
}

static bool is_clock(const Event *event)
{
	return event->kind == EVENT_CLOCK || event->kind == EVENT_WALL;
}

static struct slot *slots_of(const PerfGroups *groups, int cpu)
{
	return (unsigned)cpu < groups->cpus->len ? g_ptr_array_index(groups->cpus, cpu) : nullptr;
}

/* The kernel refuses a higher frequency, and throttles a clock with a shorter period. */
static void limit_rate(Event *event, uint64_t limit)
{
	if (!is_per_cpu(event) || event->only_counts || !limit)
		return;
	if (is_clock(event))
		limit = MIN(limit, NS_PER_SECOND / SHORTEST_CLOCK_PERIOD);
	if (event->frequency > limit)
		event->frequency = limit;
	else if (is_clock(event) && event->period && event->period < NS_PER_SECOND / limit)
		event->period = NS_PER_SECOND / limit;
	else
		return;
	log_warning("sampling %s at %" PRIu64 " Hz, the most that the kernel allows "
	            "(kernel.perf_event_max_sample_rate)",
	            event->name, limit);
}

/* A task's event is opened for each kind of core; a shared PMU's still for each of its CPUs. */
static void aim_at_task(struct perf_request *request, int pid, unsigned place)
{
	const GArray *encodings = request->event->encodings;
	const struct event_encoding *first = (struct event_encoding *)encodings->data;

	if (request->event->is_shared) {
		request->encoding = first->cpus && place < first->cpus->len ? first : nullptr;
		request->cpu = request->encoding ? g_array_index(first->cpus, int, place) : -1;
		return;
	}
	request->encoding = place < encodings->len ? first + place : nullptr;
	request->pid = pid;
	request->cpu = -1;
	request->follows_command = true;
}

static bool open_slot(const PerfGroups *groups, const Event *event, int cpu, int group_fd,
                      struct slot *slot, GError **error)
{
	struct perf_request request = {
		.event = event,
		.encoding = event_encoding_on(event, cpu),
		.pid = -1,
		.cpu = cpu,
		.group_fd = group_fd,
		.samples = !event->only_counts,
		/* A leader must also take away what its siblings count while the CPU is idle. */
		.excludes_idle = !event->only_counts && is_clock(event) && !groups->sample_idle &&
		                 event->group_kind != GROUP_LEADER,
	};

	if (groups->pid >= 0)
		aim_at_task(&request, groups->pid, cpu);
	if (!request.encoding)
		return true;
	slot->leads = group_fd < 0 && !request.follows_command;
	slot->fd = perf_open(&request);
	if (slot->fd >= 0 || group_fd < 0)
		return slot->fd >= 0 || perf_explain(&request, errno, error);

	/* Whether it opens by itself tells a fault of the group from one of the event. */
	int number = errno;

	if (!open_slot(groups, event, cpu, -1, slot, error))
		return false;
	log_debug("%s is scheduled apart from %s on CPU %d", event->name, event->leader->name, cpu);
	return event->group_kind == GROUP_WEAK || perf_explain(&request, number, error);
}

/*
 * A member counts only while its group has the PMU. That would make an exact event an estimate,
 * which only braces ask for, and would confine a task's event to one kind of core.
 */
static bool may_join(const PerfGroups *groups, const Event *event)
{
	if (groups->pid >= 0 && event->encodings->len != event->leader->encodings->len)
		return false;
	return event->group_kind != GROUP_WEAK || event->kind == EVENT_HARDWARE;
}

static bool open_cpu(PerfGroups *groups, int cpu, GError **error)
{
	unsigned count = groups->events->events->len;
	struct slot *slots = g_new0(struct slot, count);
	int group_fd = -1;

	for (unsigned i = 0; i < count; i++)
		slots[i] = (struct slot){ .fd = -1, .link = -1 };
	if ((unsigned)cpu >= groups->cpus->len)
		g_ptr_array_set_size(groups->cpus, cpu + 1);
	g_ptr_array_index(groups->cpus, cpu) = slots;
	for (unsigned i = 0; i < count; i++) {
		const Event *event = event_list_get(groups->events, i);

		if (event->leader == event)
			group_fd = -1;
		if (is_per_cpu(event) &&
		    !open_slot(groups, event, cpu, may_join(groups, event) ? group_fd : -1,
		               &slots[i], error))
			return false;
		if (group_fd < 0 && may_join(groups, event))
			group_fd = slots[i].fd;
	}
	return true;
}

/* The events stay disabled: their programs run all the same, and nothing else is then done. */
static bool open_sites(PerfGroups *groups, enum program_type type, GError **error)
{
	const GPtrArray *sites = groups->events->sites[type];

	for (unsigned i = 0; i < sites->len; i++) {
		const struct event_site *site = g_ptr_array_index(sites, i);
		bool is_per_task = groups->task_probes && event_is_user_probe(site->event);
		struct perf_request request = {
			.event = site->event,
			.encoding = event_encoding_on(site->event, groups->first_cpu),
			.site = site,
			.pid = -1,
			.cpu = groups->first_cpu,
			.group_fd = -1,
		};
		int fd = is_per_task ? -1 : perf_open(&request);

		if (fd < 0 && !is_per_task)
			return perf_explain(&request, errno, error);
		g_array_append_val(groups->sites[type], fd);
	}
	return true;
}

static bool check_opened(const PerfGroups *groups, const Event *event, GError **error)
{
	for (int cpu = 0; cpu < (int)groups->cpus->len; cpu++) {
		if (slots_of(groups, cpu) && slots_of(groups, cpu)[event->index].fd >= 0)
			return true;
	}
	return !is_per_cpu(event) ||
	       fail(error, "%s exists on none of the chosen CPUs; widen -C", event->name);
}

static PerfGroups *groups_new(EventList *events, int pid)
{
	PerfGroups *groups = g_new0(PerfGroups, 1);

	groups->events = events;
	groups->pid = pid;
	groups->cpus = g_ptr_array_new_with_free_func(g_free);
	groups->retired = g_new0(struct perf_reading, events->events->len);
	groups->slow_to_close = g_array_new(FALSE, FALSE, sizeof(int));
	for (int type = 0; type < PROGRAM_TYPES; type++) {
		groups->sites[type] = g_array_new(FALSE, FALSE, sizeof(int));
		groups->links[type] = g_array_new(FALSE, FALSE, sizeof(int));
	}
	return groups;
}

PerfGroups *perf_groups_open_for_task(EventList *events, int pid, GError **error)
{
	g_autoptr(PerfGroups) groups = groups_new(events, pid);

	for (int place = 0; place < get_nprocs_conf(); place++) {
		if (!open_cpu(groups, place, error))
			return nullptr;
	}
	return g_steal_pointer(&groups);
}

PerfGroups *perf_groups_open(EventList *events, const GArray *cpus, bool sample_idle,
                             TaskProbes *task_probes, GError **error)
{
	g_autoptr(PerfGroups) groups = groups_new(events, -1);
	uint64_t limit = perf_sysctl("perf_event_max_sample_rate");

	groups->sample_idle = sample_idle;
	groups->task_probes = task_probes;
	groups->first_cpu = g_array_index(cpus, int, 0);
	for (unsigned i = 0; i < events->events->len; i++)
		limit_rate(event_list_get(events, i), limit);
	for (unsigned i = 0; i < cpus->len; i++) {
		if (!open_cpu(groups, g_array_index(cpus, int, i), error))
			return nullptr;
	}
	for (unsigned i = 0; i < events->events->len; i++) {
		if (!check_opened(groups, event_list_get(events, i), error))
			return nullptr;
	}
	if (!open_sites(groups, PROGRAM_TRACEPOINT, error) ||
	    !open_sites(groups, PROGRAM_PROBE, error))
		return nullptr;
	return g_steal_pointer(&groups);
}

/* Sets *link to a descriptor that keeps the program attached, or to -1 where none is needed. */
static bool attach_site(void *data, const struct event_site *site, int fd, int *link,
                        GError **error)
{
	const PerfGroups *groups = data;
	int program = groups->programs.fds[event_program_type(site->event)];
	int result;

	*link = -1;
	if (site->number == 0)
		result = ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ? -errno : 0;
	else
		result = *link =
			groups->programs.link(groups->programs.data, program, fd, site->number);
	return result >= 0 ||
	       fail(error, "cannot attach to %s: %s%s", site->event->name, g_strerror(-result),
	            result == -EMFILE ? "; raise `ulimit -n`" : "");
}

static size_t throttle_log_size(void)
{
	return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

/*
 * The program suppresses samples, so all that the event's own ring gets is a record as throttling
 * starts and one as it ends. A read-only ring is overwritten, and its head counts them.
 */
static void map_throttle_log(struct slot *slot)
{
	void *memory = mmap(nullptr, throttle_log_size(), PROT_READ, MAP_SHARED, slot->fd, 0);

	slot->throttle_log = memory == MAP_FAILED ? nullptr : memory;
}

uint64_t perf_groups_throttles(const PerfGroups *groups, const Event *event)
{
	const uint64_t pair_size = 2 * (sizeof(struct perf_event_header) + 3 * sizeof(uint64_t));
	uint64_t count = 0;

	for (int cpu = 0; cpu < (int)groups->cpus->len; cpu++) {
		const struct slot *slots = slots_of(groups, cpu);

		if (slots && slots[event->index].throttle_log)
			count += (slots[event->index].throttle_log->data_head + pair_size - 1) /
			         pair_size;
	}
	return count;
}

static bool attach_cpu(PerfGroups *groups, int cpu, GError **error)
{
	const GPtrArray *sites = groups->events->sites[PROGRAM_PERF_EVENT];
	struct slot *slots = slots_of(groups, cpu);

	for (unsigned i = 0; slots && i < sites->len; i++) {
		const struct event_site *site = g_ptr_array_index(sites, i);
		struct slot *slot = &slots[site->event->index];

		if (slot->fd < 0)
			continue;
		if (!attach_site(groups, site, slot->fd, &slot->link, error))
			return false;
		map_throttle_log(slot);
	}
	return true;
}

static bool attach_sites(PerfGroups *groups, enum program_type type, GError **error)
{
	for (unsigned i = 0; i < groups->sites[type]->len; i++) {
		const struct event_site *site = g_ptr_array_index(groups->events->sites[type], i);
		int fd = g_array_index(groups->sites[type], int, i), link = -1;

		if (fd < 0 ? !task_probes_add_site(groups->task_probes, site, attach_site, groups,
		                                   error)
		           : !attach_site(groups, site, fd, &link, error))
			return false;
		if (link >= 0)
			g_array_append_val(groups->links[type], link);
	}
	return true;
}

bool perf_groups_attach(PerfGroups *groups, const struct perf_programs *programs, GError **error)
{
	groups->programs = *programs;
	groups->attached = true;
	for (int cpu = 0; cpu < (int)groups->cpus->len; cpu++) {
		if (!attach_cpu(groups, cpu, error))
			return false;
	}
	return attach_sites(groups, PROGRAM_TRACEPOINT, error) &&
	       attach_sites(groups, PROGRAM_PROBE, error);
}

/* The members of a group follow their leader. */
static void switch_cpu(const PerfGroups *groups, int cpu)
{
	const struct slot *slots = slots_of(groups, cpu);

	for (unsigned i = 0; slots && i < groups->events->events->len; i++) {
		if (slots[i].leads)
			ioctl(slots[i].fd,
			      groups->enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	}
}

static void switch_all(PerfGroups *groups, bool enabled)
{
	groups->enabled = enabled;
	for (int cpu = 0; cpu < (int)groups->cpus->len; cpu++)
		switch_cpu(groups, cpu);
}

void perf_groups_enable(PerfGroups *groups)
{
	switch_all(groups, true);
}

void perf_groups_disable(PerfGroups *groups)
{
	switch_all(groups, false);
}

static void close_cpu(PerfGroups *groups, int cpu)
{
	g_autofree struct slot *slots = slots_of(groups, cpu);

	if (!slots)
		return;
	g_ptr_array_index(groups->cpus, cpu) = nullptr;
	/* Members first: one that outlived its leader would start to run by itself. */
	for (unsigned i = groups->events->events->len; i--;) {
		perf_add_reading(slots[i].fd, &groups->retired[i]);
		if (slots[i].throttle_log)
			munmap(slots[i].throttle_log, throttle_log_size());
		descriptor_close(&slots[i].link);
		if (slots[i].fd >= 0 &&
		    event_program_type(event_list_get(groups->events, i)) != PROGRAM_PERF_EVENT)
			g_array_append_val(groups->slow_to_close, slots[i].fd);
		else
			descriptor_close(&slots[i].fd);
	}
}

bool perf_groups_add_cpu(PerfGroups *groups, int cpu, GError **error)
{
	/* The kernel took the CPU's events off it for good when it went offline. */
	close_cpu(groups, cpu);
	if (!open_cpu(groups, cpu, error) ||
	    (groups->attached && !attach_cpu(groups, cpu, error))) {
		close_cpu(groups, cpu);
		return false;
	}
	switch_cpu(groups, cpu);
	return true;
}

int perf_groups_sibling_fd(const PerfGroups *groups, const Event *sibling, int cpu)
{
	return slots_of(groups, cpu) ? slots_of(groups, cpu)[sibling->index].fd : -1;
}

struct perf_reading perf_groups_read(const PerfGroups *groups, const Event *event)
{
	struct perf_reading sum = groups->retired[event->index];

	for (int cpu = 0; cpu < (int)groups->cpus->len; cpu++) {
		if (slots_of(groups, cpu))
			perf_add_reading(slots_of(groups, cpu)[event->index].fd, &sum);
	}
	/* A task is on one kind of core at a time, though its event is enabled on all. */
	if (groups->pid >= 0 && !event->is_shared)
		sum.enabled /= event->encodings->len;
	return sum;
}

/* Takes the array. */
static void close_later(PerfGroups *groups, GArray *fds)
{
	for (unsigned i = 0; i < fds->len; i++) {
		if (g_array_index(fds, int, i) >= 0)
			g_array_append_val(groups->slow_to_close, g_array_index(fds, int, i));
	}
	g_array_unref(fds);
}

void perf_groups_free(PerfGroups *groups)
{
	for (int cpu = 0; cpu < (int)groups->cpus->len; cpu++)
		close_cpu(groups, cpu);
	for (int type = 0; type < PROGRAM_TYPES; type++) {
		close_later(groups, groups->links[type]);
		close_later(groups, groups->sites[type]);
	}
	perf_close_slow(groups->slow_to_close);
	g_array_unref(groups->slow_to_close);
	g_ptr_array_unref(groups->cpus);
	g_free(groups->retired);
	g_free(groups);
}
