#include "perf/task_probes.h"

#include "base/descriptor.h"
#include "base/log.h"
#include "perf/open.h"
#include "perf/uprobe_events.h"

struct probe_site {
	const struct event_site *site;
	uint64_t tracepoint_id; /* 0 without tracefs */
	probe_attach_function *attach;
	void *data;
};

struct TaskProbes {
	GArray *sites;             /* struct probe_site */
	UprobeEvents *definitions; /* null without tracefs */
	enum inheritance_support support;
	/*
	 * The events that hold the programs, and their links. They are never inherited: destroying
	 * an inherited copy can detach the program from all.
	 */
	GArray *program_fds;
};

TaskProbes *task_probes_new(void)
{
	TaskProbes *probes = g_new0(TaskProbes, 1);

	probes->sites = g_array_new(false, false, sizeof(struct probe_site));
	probes->program_fds = g_array_new(false, false, sizeof(int));
	return probes;
}

void task_probes_free(TaskProbes *probes)
{
	perf_close_slow(probes->program_fds);
	g_clear_pointer(&probes->definitions, uprobe_events_free);
	g_array_unref(probes->program_fds);
	g_array_unref(probes->sites);
	g_free(probes);
}

static struct perf_event_attr make_tracefs_attr(uint64_t tracepoint_id,
                                                enum probe_inheritance inheritance,
                                                enum inheritance_support support)
{
	bool prevents_swap = inheritance != INHERIT_NONE && support == INHERITANCE_RELIABLE;

	return (struct perf_event_attr){
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(struct perf_event_attr),
		.config = tracepoint_id,
		/* The kernel never swaps a context that has such an event. */
		.sample_type = prevents_swap ? PERF_SAMPLE_READ | PERF_SAMPLE_TID : 0,
		.inherit = inheritance != INHERIT_NONE,
		.inherit_thread = inheritance == INHERIT_THREADS,
	};
}

/* A kernel that would swap the events refuses PERF_SAMPLE_READ on an inherited one. */
static enum inheritance_support detect_inheritance_support(void)
{
	struct perf_event_attr attr = make_tracefs_attr(0, INHERIT_THREADS, INHERITANCE_RELIABLE);

	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_DUMMY;

	autoclose int fd = perf_open_attr(&attr, 0, -1, -1);

	return fd >= 0 ? INHERITANCE_RELIABLE : INHERITANCE_SWAPPABLE;
}

/* Appends `perf_fd` and any link to `fds`, even on failure. */
static bool attach_program(const struct probe_site *probe, int perf_fd, GArray *fds, GError **error)
{
	int link_fd;

	g_array_append_val(fds, perf_fd);
	if (!probe->attach(probe->data, probe->site, perf_fd, &link_fd, error))
		return false;
	if (link_fd >= 0)
		g_array_append_val(fds, link_fd);
	return true;
}

bool task_probes_add_site(TaskProbes *probes, const struct event_site *site,
                          probe_attach_function *attach, void *data, GError **error)
{
	struct probe_site probe = { site, .attach = attach, .data = data };

	if (!probes->sites->len && !probes->definitions) {
		probes->definitions = uprobe_events_new();
		if (probes->definitions)
			probes->support = detect_inheritance_support();
		else
			log_debug("cannot define uprobes in tracefs: %s", g_strerror(errno));
	}
	if (probes->definitions) {
		int fd = uprobe_events_define(probes->definitions, site, &probe.tracepoint_id,
		                              error);

		if (fd < 0 || !attach_program(&probe, fd, probes->program_fds, error))
			return false;
	}
	g_array_append_val(probes->sites, probe);
	return true;
}

unsigned task_probes_get_site_count(const TaskProbes *probes)
{
	return probes->sites->len;
}

enum inheritance_support task_probes_get_inheritance_support(const TaskProbes *probes)
{
	return probes->support;
}

static bool open_site(const TaskProbes *probes, const struct probe_site *probe, pid_t tid,
                      enum probe_inheritance inheritance, GArray *fds, GError **error)
{
	struct event_encoding tracefs_encoding = { make_tracefs_attr(
		probe->tracepoint_id, inheritance, probes->support) };
	const Event *event = probe->site->event;
	struct perf_request request = {
		.event = event,
		.encoding = probe->tracepoint_id ? &tracefs_encoding : event_encoding_on(event, 0),
		.site = probe->site,
		.pid = tid,
		.cpu = -1,
		.group_fd = -1,
	};
	int fd = perf_open(&request);

	if (fd < 0)
		return errno != ESRCH && perf_explain(&request, errno, error);
	if (!probe->tracepoint_id)
		return attach_program(probe, fd, fds, error);
	g_array_append_val(fds, fd);
	return true;
}

bool task_probes_open(TaskProbes *probes, pid_t tid, enum probe_inheritance inheritance,
                      GArray *fds, GError **error)
{
	g_autoptr(GArray) opened = g_array_new(false, false, sizeof(int));

	for (guint i = 0; i < probes->sites->len; i++) {
		if (!open_site(probes, &g_array_index(probes->sites, struct probe_site, i), tid,
		               inheritance, opened, error)) {
			perf_close_all(opened);
			return false;
		}
	}
	g_array_append_vals(fds, opened->data, opened->len);
	return true;
}
