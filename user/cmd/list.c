#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/cpus.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "event/pmu.h"
#include "event/resolve.h"
#include "event/tracepoint.h"
#include "perf/open.h"

struct listing {
	const char *glob;
	GArray *cpus;
	GString *out;
	GError *obstacle; /* why some events could not be looked at */
};

/* A plain word finds every name that holds it. */
static bool is_wanted(const struct listing *listing, const char *name)
{
	return strpbrk(listing->glob, "*?[") ? fnmatch(listing->glob, name, FNM_CASEFOLD) == 0
	                                     : strcasestr(name, listing->glob) != nullptr;
}

static void add_line(const struct listing *listing, const char *name, const char *note)
{
	g_autofree char *line = g_strdup_printf("%-39s %s", name, note);

	text_append_inert(listing->out, g_strchomp(line), nullptr);
	g_string_append_c(listing->out, '\n');
}

static bool can_open(struct listing *listing, const Event *event, bool samples)
{
	struct perf_request request = {
		.event = event, .pid = -1, .group_fd = -1, .samples = samples
	};

	for (unsigned i = 0; !request.encoding && i < listing->cpus->len; i++) {
		request.cpu = g_array_index(listing->cpus, int, i);
		request.encoding = event_encoding_on(event, request.cpu);
	}
	if (!request.encoding)
		return event->kind == EVENT_OFF_CPU && !listing->obstacle;

	autoclose int fd = perf_open(&request);

	if (fd < 0 && !samples && (errno == EACCES || errno == EPERM) && !listing->obstacle)
		perf_explain(&request, errno, &listing->obstacle);
	return fd >= 0;
}

static void list_counters(struct listing *listing)
{
	static const char *const kinds[] = {
		[EVENT_CLOCK] = "clock",
		[EVENT_SOFTWARE] = "software",
		[EVENT_HARDWARE] = "hardware",
		[EVENT_OFF_CPU] = "time blocked",
		[EVENT_WALL] = "time blocked, waiting for a CPU and running",
	};
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	generic_add_names(names);
	pmu_add_names(names);
	if (pmu_has_core())
		vendor_add_names(names);
	for (unsigned i = 0; i < names->len; i++) {
		const char *specs[] = { g_ptr_array_index(names, i), nullptr };
		g_autoptr(EventList) events =
			is_wanted(listing, *specs)
				? event_list_parse(specs, nullptr, nullptr, nullptr)
				: nullptr;
		const Event *event = events ? event_list_get(events, 0) : nullptr;

		if (event && can_open(listing, event, true))
			add_line(listing, *specs, kinds[event->kind]);
		else if (event && can_open(listing, event, false))
			add_line(listing, *specs, "counts, but cannot sample");
	}
}

static void list_forms(const struct listing *listing)
{
	static const struct {
		const char *pmu, *form, *note;
	} forms[] = {
		{ "cpu", "rHEX", "raw hardware event" },
		{ "breakpoint", "mem:ADDR[/LEN][:rwx]", "hardware breakpoint" },
		{ "kprobe", "kprobe:FUNC", "kernel function" },
		{ "kprobe", "kretprobe:FUNC", "kernel function's return" },
		{ "uprobe", "uprobe:FILE:FUNC", "function of a program or a library" },
		{ "uprobe", "uretprobe:FILE:FUNC", "its return" },
		{ "uprobe", "usdt:FILE:PROVIDER:NAME", "static probe of a program or a library" },
	};

	for (size_t i = 0; !listing->obstacle && i < G_N_ELEMENTS(forms); i++) {
		if (is_wanted(listing, forms[i].form) && pmu_exists(forms[i].pmu))
			add_line(listing, forms[i].form, forms[i].note);
	}
}

static void list_tracepoints(struct listing *listing)
{
	g_autoptr(Tracefs) tracefs = listing->obstacle ? nullptr : tracefs_open(&listing->obstacle);
	g_autoptr(GPtrArray) names = tracefs ? tracefs_match(tracefs, "*") : g_ptr_array_new();

	for (unsigned i = 0; i < names->len; i++) {
		const char *name = g_ptr_array_index(names, i);
		g_autoptr(Event) event = event_new();

		if (!is_wanted(listing, name) || !tracepoint_resolve(event, tracefs, name, nullptr))
			continue;

		g_autoptr(GString) note = g_string_new("tracepoint");

		for (unsigned j = 0; j < event->fields->len; j++) {
			const struct event_field *field =
				&g_array_index(event->fields, struct event_field, j);

			g_string_append_printf(note, "%s%s (%s)", j ? ", " : ": ", field->name,
			                       field->type);
		}
		add_line(listing, name, note->str);
	}
}

int command_list(int argc, char **argv, GError **error)
{
	g_autoptr(GOptionContext) context = arguments_context(
		"list", "[GLOB]", "Shows the events that this host offers, with their fields.");
	g_auto(GStrv) operands = nullptr;

	if (!arguments_parse(context, argv, false, &operands, error))
		return ERROR_USAGE;
	if (operands[0] && operands[1])
		return fail_usage(error, "list takes one glob; quote it, as in 'sched:*'");

	g_autoptr(GArray) cpus = cpus_online(error);
	g_autoptr(GString) out = g_string_new(nullptr);
	struct listing listing = { operands[0] ? operands[0] : "*", cpus, out };

	if (!cpus)
		return ERROR_FAILURE;
	list_counters(&listing);
	list_forms(&listing);
	list_tracepoints(&listing);

	g_autoptr(GError) obstacle = listing.obstacle;

	if (!out->len && obstacle)
		return fail(error, "%s", obstacle->message);
	if (!out->len)
		return fail(error, "no event of this host matches '%s'; `hybtrace list` shows all",
		            listing.glob);
	if (fputs(out->str, stdout) < 0 || fflush(stdout) < 0)
		return fail(error, "cannot write the list: %s", g_strerror(errno));
	if (obstacle)
		log_warning("some events are left out: %s", obstacle->message);
	return 0;
}
