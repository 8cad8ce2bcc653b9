#include "session/counting.h"

#include <poll.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "base/privileges.h"
#include "perf/group.h"
#include "session/command.h"
#include "session/plan.h"
#include "session/targets.h"

typedef struct {
	EventList *events;
	counting_handler *handle;
	void *data;
	uint64_t duration, interval; /* 0 for none */
	struct signals signals;
	Command *command;
	PerfGroups *groups;
	struct perf_reading *totals; /* when the span began */
	uint64_t start, span_start;
} Counting;

static void counting_clear(Counting *counting)
{
	g_clear_pointer(&counting->groups, perf_groups_free);
	g_clear_pointer(&counting->command, command_free);
	descriptor_close(&counting->signals.fd);
	g_free(counting->totals);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Counting, counting_clear)

static bool follows_command(const struct target_options *target)
{
	return target_has_command(target) && !target->all;
}

bool counting_suffices(const struct target_options *target, const EventList *events)
{
	for (unsigned i = 0; i < events->events->len; i++) {
		/* A child that inherited a probe would look for its name in its own memory. */
		if (event_list_get(events, i)->probed || event_is_wait(event_list_get(events, i)))
			return false;
	}
	return !target->filters && !target->pids && !target->tids && !target->cgroup &&
	       !target->user && !target->children && !target->custom_filters &&
	       !target->custom_settings && !target->custom_dumps &&
	       !(target->cpus && follows_command(target));
}

static bool open_counters(Counting *counting, const struct target_options *target, GError **error)
{
	pid_t pid = -1;

	if (target_has_command(target) &&
	    !(counting->command = command_new(target->command, target->as_root, false, error)))
		return false;
	if (!signals_take(&counting->signals, error) ||
	    (counting->command &&
	     (pid = command_fork(counting->command, &counting->signals, error)) < 0))
		return false;
	event_list_count(counting->events, true);
	if (follows_command(target))
		return (counting->groups = perf_groups_open_for_task(counting->events, pid, error));

	g_autoptr(GArray) cpus = target_cpus(target, error);

	return cpus &&
	       (counting->groups = perf_groups_open(counting->events, cpus, true, nullptr, error));
}

static void end_span(Counting *counting)
{
	unsigned count = counting->events->events->len;
	g_autofree struct perf_reading *advances = g_new(struct perf_reading, count);
	uint64_t now = clock_now();

	for (unsigned i = 0; i < count; i++) {
		struct perf_reading before = counting->totals[i], *total = &counting->totals[i];

		*total = perf_groups_read(counting->groups, event_list_get(counting->events, i));
		advances[i] = (struct perf_reading){ total->count - before.count,
			                             total->enabled - before.enabled,
			                             total->running - before.running };
	}
	counting->handle(advances, now - counting->start, now - counting->span_start,
	                 counting->data);
	counting->span_start = now;
}

/* Returns the signal that ended the run; its number is 0 if there was none. */
static struct signal_event wait_for_end(Counting *counting)
{
	uint64_t end = counting->duration ? counting->duration : UINT64_MAX;
	uint64_t next = counting->interval ? counting->interval : UINT64_MAX;

	for (uint64_t now; (now = clock_now() - counting->start) < end;) {
		uint64_t span = MIN(end, next) - MIN(now, next);
		struct timespec timeout = { (time_t)(span / NS_PER_SECOND),
			                    (long)(span % NS_PER_SECOND) };
		struct signal_event event;

		if (now >= next) {
			end_span(counting);
			next = now - now % counting->interval + counting->interval;
		}
		ppoll(&(struct pollfd){ counting->signals.fd, POLLIN }, 1, &timeout, nullptr);
		while (signals_next(&counting->signals, false, &event)) {
			if (signal_ends_run(event.number))
				return event;
			if (event.number == SIGUSR2)
				end_span(counting);
		}
		if (counting->command && command_has_exited(counting->command))
			break;
	}
	return (struct signal_event){};
}

int counting_run(const struct target_options *target, EventList *events, const char *interval,
                 counting_handler *handle, void *data, GError **error)
{
	g_auto(Counting) counting = { events, handle, data, .signals.fd = -1,
		                      .totals = g_new0(struct perf_reading, events->events->len) };

	if (!plan_parse_span("-d", target->duration, &counting.duration, error) ||
	    !plan_parse_span("--interval", interval, &counting.interval, error) ||
	    !open_counters(&counting, target, error))
		return ERROR_FAILURE;
	privileges_drop(PRIVILEGE_WRITE_OUTPUTS |
	                (counting.command ? PRIVILEGE_SIGNAL_COMMAND : 0));
	counting.start = counting.span_start = clock_now();
	perf_groups_enable(counting.groups);
	log_info("Recording totals%s",
	         counting.command || counting.duration ? "" : "; Ctrl-C ends it");
	if (counting.command && !command_exec(counting.command, error))
		return ERROR_FAILURE;

	struct signal_event cause = wait_for_end(&counting);

	perf_groups_disable(counting.groups);
	end_span(&counting);
	if (!counting.command)
		return 0;
	command_stop(counting.command, cause.number ? &cause : nullptr);
	return command_wait(counting.command, &counting.signals);
}
