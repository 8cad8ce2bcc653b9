#include "kernel/sites.h"

#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "kernel/private.h"

static bool is_same_file(const char *left_path, const char *right_path)
{
	struct stat left, right;

	return stat(left_path, &left) == 0 && stat(right_path, &right) == 0 &&
	       left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

/* A gate opens at a function's entry, or closes at its return. */
static bool is_call_gate_end(const Event *event, const struct kernel_plan *plan)
{
	return event->kind == EVENT_UPROBE &&
	       plan->duties[event->index] == (event->is_return ? DUTY_GATE_OFF : DUTY_GATE_ON);
}

/* Returns whether --gate-on names the entry of the site's function and --gate-off its return. */
static bool is_call_gate(const struct event_site *site, const struct kernel_plan *plan)
{
	const GPtrArray *sites = plan->events->sites[PROGRAM_PROBE];

	for (unsigned i = 0; is_call_gate_end(site->event, plan) && i < sites->len; i++) {
		const struct event_site *other = sites->pdata[i];

		if (other->call.function == site->call.function &&
		    other->event->is_return != site->event->is_return &&
		    is_call_gate_end(other->event, plan) &&
		    is_same_file(other->event->probed, site->event->probed))
			return true;
	}
	return false;
}

void sites_configure(Kernel *kernel, const struct kernel_plan *plan)
{
	const GPtrArray *sites = plan->events->sites[PROGRAM_PROBE];
	struct probe_settings *settings = &kernel->settings.probes;

	for (unsigned i = 0; i < sites->len; i++) {
		const struct event_site *site = sites->pdata[i];

		settings->has_usdt |= site->event->kind == EVENT_USDT;
		if (site->call.kind != CALL_SITE_ENTRY)
			continue;
		settings->has_returns = true;
		if (is_call_gate(site, plan)) {
			settings->has_go_call_gate |= site->call.is_go;
			settings->has_native_call_gate |= !site->call.is_go;
		}
	}
	if (settings->has_returns)
		object_resize(kernel->object, "call_sets", CALL_SET_COUNT);
	if (kernel->settings.gated)
		object_resize(kernel->object, "gates", kernel->thread_capacity);
}

void sites_fill_entry(struct site *entry, const struct event_site *site,
                      const struct kernel_plan *plan)
{
	entry->event = site->event->index;
	entry->flags = (site->event->kind == EVENT_USDT ? SITE_USDT : 0) |
	               (is_call_gate(site, plan) ? SITE_CALL_GATE : 0);
	memcpy(entry->args, site->args, sizeof(entry->args));
	entry->call = site->call;
}

struct probe_stats sites_read_stats(Object *object)
{
	const struct probe_stats *stats = object_map_memory(object, ".data.probes", nullptr);

	return stats ? *stats : (struct probe_stats){};
}

void sites_report_untracked_hits(const Kernel *kernel)
{
	if (!kernel->control || (!kernel->settings.gated && !kernel->settings.probes.has_returns))
		return;

	struct probe_stats stats = sites_read_stats(kernel->object);

	if (stats.untracked_hits)
		log_warning(
			"%llu hits of a gate or a trigger could not be tracked, so samples may be "
			"missing; docs/snapshots.md gives the limits",
			stats.untracked_hits);
	if (stats.unknown_results)
		log_warning("the results of %llu calls could not be observed after a tail call, so "
		            "they count as lost; probe the function that is called last",
		            stats.unknown_results);
}
