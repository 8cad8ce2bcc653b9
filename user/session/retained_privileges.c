#include "session/retained_privileges.h"

#include "base/privileges.h"
#include "perf/capabilities.h"
#include "perf/open.h"

/* Events are opened again when a CPU comes online, or when a probe moves to another process. */
static bool needs_admin_to_reopen(const EventList *events)
{
	for (guint i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);

		if (event_is_user_probe(event) || event->kind == EVENT_BREAKPOINT)
			return true;
	}
	return perf_sysctl("perf_event_paranoid") >= ADMIN_ONLY_PARANOID_LEVEL;
}

unsigned retained_privileges_compute(const Plan *plan, bool has_command)
{
	unsigned privileges = PRIVILEGE_WRITE_OUTPUTS | PRIVILEGE_TRACE | PRIVILEGE_READ_PROCESSES;

	if (has_command)
		privileges |= PRIVILEGE_SIGNAL_COMMAND;
	if (plan->kernel.settings.kernel_stacks)
		privileges |= PRIVILEGE_READ_KERNEL_ADDRESSES;
	/* A custom filter can have uprobes of its own. */
	if (plan->kernel.settings.has_custom_filter || needs_admin_to_reopen(plan->events))
		privileges |= PRIVILEGE_REGAIN_ADMIN;
	return privileges;
}
