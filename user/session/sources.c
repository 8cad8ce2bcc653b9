#include "session/sources.h"

#include <linux/netlink.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "perf/group.h"
#include "perf/idle.h"
#include "perf/ring.h"
#include "session/probe_scope.h"

#define UEVENT_KERNEL_GROUP 1
#define MAX_READY 64

struct Sources {
	const Plan *plan;
	Targets *targets;
	Kernel *kernel;
	Sideband *sideband;
	PerfGroups *groups;
	Flight *flight;
	int epoll, uevents;
	ProbeScope
		*probe_scope; /* null unless there may be uprobes, and tasks to confine them to */
	size_t max_ring_size;
	GArray *online;
	uint64_t online_time;          /* when we last knew that list to be right */
	struct perf_reading *readings; /* the last, by event */
	uint64_t *missed_parts; /* by event: millionths of the run for which it had no counter */
	struct idle_reading idle_since; /* when the events were enabled; zeros while they are not */
	double idle_time;               /* while they were, in nanoseconds */
};

static bool is_sampled(const Sources *sources, int cpu)
{
	return !sources->plan->cpus || cpus_contain(sources->plan->cpus, cpu);
}

static void watch(const Sources *sources, int fd)
{
	epoll_ctl(sources->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN | EPOLLET });
}

/* A target can map files on a CPU where it is not sampled, so this is for all of them. */
static bool open_cpu_rings(Sources *sources, int cpu, size_t max_size, GError **error)
{
	int fd = sideband_add_cpu(sources->sideband, cpu, max_size, error);

	if (fd < 0)
		return false;
	watch(sources, fd);
	return (!sources->flight || flight_add_cpu(sources->flight, cpu, max_size, error)) &&
	       (!sources->probe_scope ||
	        probe_scope_add_cpu(sources->probe_scope, cpu, max_size, error));
}

/*
 * Without CAP_IPC_LOCK, all rings of a user share one limit on locked memory, of which the
 * remainder is unknown. Halves *max_size and starts again until the rings of all `cpus` fit.
 */
static bool open_rings(Sources *sources, const int *cpus, unsigned cpu_count, size_t *max_size,
                       GError **error)
{
	for (unsigned i = 0; i < cpu_count;) {
		bool can_shrink = *max_size > MIN_PERF_RING_SIZE;

		if (open_cpu_rings(sources, cpus[i], *max_size, can_shrink ? nullptr : error)) {
			i++;
		} else if (can_shrink) {
			*max_size /= 2;
			i = 0;
		} else {
			return false;
		}
	}
	if (*max_size < MAX_PERF_RING_SIZE)
		log_debug("locked memory is limited, so no ring has more than %zu bytes",
		          *max_size);
	return true;
}

/* The kernel announces CPUs only in the first network namespace; elsewhere we have to look. */
static void listen_for_cpus(Sources *sources)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = UEVENT_KERNEL_GROUP };

	sources->uevents = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
	                          NETLINK_KOBJECT_UEVENT);
	if (sources->uevents >= 0 &&
	    bind(sources->uevents, (struct sockaddr *)&address, sizeof(address)) == 0)
		watch(sources, sources->uevents);
}

/* Samples a second on one CPU, or 0 if that depends on the target. */
static uint64_t expected_rate(const EventList *events)
{
	uint64_t rate = 0;

	for (guint i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);

		if (event->role != EVENT_RECORDED)
			continue;
		if (event_is_wait(event) || (!event->frequency && event->kind != EVENT_CLOCK))
			return 0;
		rate += event->frequency ?: NS_PER_SECOND / event->period + 1;
	}
	return rate;
}

static bool has_user_probes(const EventList *events)
{
	for (guint i = 0; i < events->events->len; i++) {
		if (event_is_user_probe(event_list_get(events, i)))
			return true;
	}
	return false;
}

/* A uprobe slows every process that it is in, whether or not the filter keeps the hit. */
static TaskProbes *confine_probes(Sources *sources, const Plan *plan)
{
	const struct settings *settings = &plan->kernel.settings;
	TaskProbes *probes;

	if ((!plan->traces_command && !targets_processes(sources->targets)) ||
	    (!settings->has_custom_filter && !has_user_probes(plan->events)))
		return nullptr;
	sources->probe_scope = probe_scope_new(settings->follow_command);
	probes = probe_scope_get_probes(sources->probe_scope);
	custom_filters_set_task_probes(plan->kernel.custom, probes);
	return probes;
}

static bool open_all(Sources *sources, Plan *plan, GError **error)
{
	sources->online_time = clock_now();
	sources->online = cpus_online(error);
	if (!sources->online)
		return false;
	sources->groups = perf_groups_open(plan->events, plan->cpus ?: sources->online,
	                                   !plan->kernel.settings.skip_idle,
	                                   confine_probes(sources, plan), error);
	if (plan->flight)
		sources->flight = flight_new(plan->flight, expected_rate(plan->events));
	return sources->groups && open_rings(sources, (const int *)sources->online->data,
	                                     sources->online->len, &sources->max_ring_size, error);
}

Sources *sources_open(Plan *plan, Targets *targets, GError **error)
{
	Sources *sources = g_new0(Sources, 1);

	sources->plan = plan;
	sources->targets = targets;
	sources->max_ring_size = MAX_PERF_RING_SIZE;
	sources->sideband = sideband_new(plan->kernel.settings.key_parts & KEY_DATA_ADDRESS);
	sources->readings = g_new0(struct perf_reading, plan->events->events->len);
	sources->missed_parts = g_new0(uint64_t, plan->events->events->len);
	sources->epoll = epoll_create1(EPOLL_CLOEXEC);
	listen_for_cpus(sources);
	if (open_all(sources, plan, error))
		return sources;
	sources_free(sources);
	return nullptr;
}

void sources_free(Sources *sources)
{
	g_clear_pointer(&sources->probe_scope, probe_scope_free);
	g_clear_pointer(&sources->groups, perf_groups_free);
	g_clear_pointer(&sources->flight, flight_free);
	g_clear_pointer(&sources->online, g_array_unref);
	sideband_free(sources->sideband);
	descriptor_close(&sources->uevents);
	descriptor_close(&sources->epoll);
	g_free(sources->readings);
	g_free(sources->missed_parts);
	g_free(sources);
}

Sideband *sources_sideband(const Sources *sources)
{
	return sources->sideband;
}

Flight *sources_flight(const Sources *sources)
{
	return sources->flight;
}

int sources_fd(const Sources *sources)
{
	return sources->epoll;
}

/* Hands the kernel side what it needs of one CPU. */
static bool connect_cpu(Sources *sources, int cpu, GError **error)
{
	const EventList *events = sources->plan->events;
	int fd;

	for (guint i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);

		fd = event->only_counts ? perf_groups_sibling_fd(sources->groups, event, cpu) : -1;
		if (fd >= 0 &&
		    !kernel_set_sibling(sources->kernel, event->sibling_slot, cpu, fd, error))
			return false;
	}
	return !sources->flight ||
	       kernel_set_flight_ring(sources->kernel, cpu, flight_get_fd(sources->flight, cpu),
	                              error);
}

/* Marks the running targets' descendants, and puts the uprobes into all of those processes. */
static bool attach_to_running_targets(Sources *sources, GError **error)
{
	const GArray *processes = targets_processes(sources->targets);

	if (!processes)
		return true;
	if (sources->probe_scope)
		probe_scope_discard_events(sources->probe_scope);
	targets_follow_descendants(sources->targets, sources->kernel);
	return !sources->probe_scope ||
	       probe_scope_start(sources->probe_scope, (const pid_t *)processes->data,
	                         processes->len, false, error);
}

bool sources_attach(Sources *sources, Kernel *kernel, GError **error)
{
	struct perf_programs programs = { .link = kernel_link, .data = kernel };

	sources->kernel = kernel;
	for (int type = 0; type < PROGRAM_TYPES; type++)
		programs.fds[type] = kernel_program_fd(kernel, type);
	for (guint i = 0; i < sources->online->len; i++) {
		if (!connect_cpu(sources, g_array_index(sources->online, int, i), error))
			return false;
	}
	return perf_groups_attach(sources->groups, &programs, error) &&
	       attach_to_running_targets(sources, error);
}

bool sources_follow_command(Sources *sources, pid_t pid, GError **error)
{
	if (!sources->probe_scope)
		return true;
	probe_scope_discard_events(sources->probe_scope);
	return probe_scope_start(sources->probe_scope, &pid, 1, true, error);
}

/* A CPU that comes or goes takes its idle time along, which leaves the sum unknown. */
static void follow_idle_time(Sources *sources, bool enabled)
{
	struct idle_reading now = idle_read(sources->plan->cpus), since = sources->idle_since;

	if (!now.cpus || (since.cpus && since.cpus != now.cpus))
		sources->idle_time = INFINITY;
	else if (since.cpus)
		sources->idle_time += (double)now.nanoseconds - (double)since.nanoseconds;
	sources->idle_since = enabled ? now : (struct idle_reading){};
}

void sources_set_enabled(Sources *sources, bool enabled)
{
	follow_idle_time(sources, enabled);
	if (enabled)
		perf_groups_enable(sources->groups);
	else
		perf_groups_disable(sources->groups);
}

static void add_cpu(Sources *sources, int cpu)
{
	size_t max_ring_size = sources->max_ring_size;
	g_autoptr(GError) error = nullptr;

	sideband_fetch(sources->sideband);
	if (!open_rings(sources, &cpu, 1, &max_ring_size, &error) ||
	    (is_sampled(sources, cpu) && !perf_groups_add_cpu(sources->groups, cpu, &error)) ||
	    !connect_cpu(sources, cpu, &error))
		log_warning("CPU %d has come online, but is not sampled: %s", cpu, error->message);
	sideband_add_loss(sources->sideband, sources->online_time);
}

/* A CPU that has gone offline has lost its events, even if it is back by now. */
static bool read_uevents(Sources *sources)
{
	static const char offline[] = "offline@/devices/system/cpu/cpu";
	bool has_any = false;
	char text[64] = {};

	while (recv(sources->uevents, text, sizeof(text) - 1, 0) > 0) {
		long cpu = g_str_has_prefix(text, offline)
		                   ? strtol(text + strlen(offline), nullptr, 10)
		                   : -1;

		has_any = true;
		for (guint i = 0; i < sources->online->len; i++) {
			if (g_array_index(sources->online, int, i) == cpu)
				g_array_remove_index(sources->online, i);
		}
	}
	return has_any;
}

void sources_follow_cpus(Sources *sources, bool look_anyway)
{
	struct epoll_event ready[MAX_READY];
	uint64_t now = clock_now();
	GArray *online;

	epoll_wait(sources->epoll, ready, MAX_READY, 0);
	if (!read_uevents(sources) && !look_anyway)
		return;
	online = cpus_online(nullptr);
	if (!online)
		return;
	for (guint i = 0; i < online->len; i++) {
		if (!cpus_contain(sources->online, g_array_index(online, int, i)))
			add_cpu(sources, g_array_index(online, int, i));
	}
	g_array_unref(sources->online);
	sources->online = online;
	sources->online_time = now;
}

double sources_take_scale(Sources *sources, const Event *event)
{
	struct perf_reading *last = &sources->readings[event->index], now;
	uint64_t enabled, running;

	if (event->kind != EVENT_HARDWARE)
		return 1;
	now = perf_groups_read(sources->groups, event);
	enabled = now.enabled - last->enabled;
	running = now.running - last->running;
	*last = now;
	if (now.running < now.enabled)
		__atomic_store_n(&sources->missed_parts[event->index],
		                 (uint64_t)(1e6 - 1e6 * (double)now.running / (double)now.enabled),
		                 __ATOMIC_RELAXED);
	return running && running < enabled && enabled < INT64_MAX
	               ? (double)enabled / (double)running
	               : 1;
}

double sources_running_share(const Sources *sources, unsigned event)
{
	return 1 - (double)__atomic_load_n(&sources->missed_parts[event], __ATOMIC_RELAXED) / 1e6;
}

/* The kernel keeps no count of these, so compare the event's own total with the samples seen. */
static uint64_t estimate_skipped(const Sources *sources, const Event *event, uint64_t seen)
{
	struct perf_reading reading = perf_groups_read(sources->groups, event);
	double cpus = sources->online->len, due, error = cpus;

	if (event->kind == EVENT_CLOCK) {
		double period = (double)(event->frequency ? NS_PER_SECOND / event->frequency
		                                          : event->period);

		/* A clock that is only for one mode counts the time in both. */
		if (event_encoding_on(event, 0)->attr.exclude_user ||
		    event_encoding_on(event, 0)->attr.exclude_kernel)
			return 0;
		due = ((double)reading.enabled - sources->idle_time) / period;
		error += cpus * IDLE_RESOLUTION / period;
	} else if (event->period && !event->frequency && !event_is_wait(event)) {
		due = (double)reading.count / (double)event->period;
	} else {
		return 0;
	}
	return due > 0 && due - (double)seen > error + 4 * sqrt(due) + due / 20
	               ? (uint64_t)due - seen
	               : 0;
}

void sources_report_gaps(const Sources *sources, const Event *event, uint64_t seen,
                         struct gaps *sum)
{
	if (event->role != EVENT_RECORDED || event->only_counts)
		return;

	uint64_t throttles = perf_groups_throttles(sources->groups, event);
	uint64_t skipped = estimate_skipped(sources, event, seen);

	sum->throttles += throttles;
	sum->skipped += skipped;
	if (throttles)
		log_warning("the kernel throttled %s %" G_GUINT64_FORMAT
		            " times, so its values are too low; "
		            "sample less often, or raise kernel.perf_event_max_sample_rate",
		            event->name, throttles);
	else if (skipped)
		log_info("The kernel skipped about %.0f%% of all samples of %s, as it does while "
		         "other BPF programs run or interrupts are late",
		         100.0 * (double)skipped / (double)(skipped + seen), event->name);
}

void sources_report_scaling(const Sources *sources)
{
	for (guint i = 0; i < sources->plan->events->events->len; i++) {
		const struct perf_reading *reading = &sources->readings[i];
		const char *name = event_list_get(sources->plan->events, i)->name;

		if (reading->enabled && !reading->running)
			log_warning("%s never got a counter; record fewer events, or stop other "
			            "profilers",
			            name);
		else if (reading->running < reading->enabled)
			log_warning("%s had a counter for %.0f%% of the time, so its values are "
			            "scaled up",
			            name,
			            100.0 * (double)reading->running / (double)reading->enabled);
	}
}
