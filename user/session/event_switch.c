#include "session/event_switch.h"

#include "base/log.h"

/* Enables `selected` and disables the other recorded events; null enables them all. */
static void select_events(Kernel *kernel, const EventList *events, const Event *selected)
{
	for (guint i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);

		if (event->role == EVENT_RECORDED)
			kernel_set_event_enabled(kernel, i, !selected || event == selected);
	}
}

void event_switch_set(Recorder *recorder, Kernel *kernel, const EventList *events, const char *name,
                      bool enabled)
{
	const Event *event = *name ? event_list_find(events, name) : nullptr;

	if (event && event->role == EVENT_SIBLING) {
		log_warning("%s is read at the samples of %s; switch that event", name,
		            event->leader->name);
	} else if (*name && (!event || event->role != EVENT_RECORDED)) {
		log_warning("this run records no event '%s'; send evlist for the names", name);
	} else if (event && kernel_is_enabled(kernel)) {
		kernel_set_event_enabled(kernel, event->index, enabled);
	} else {
		if (enabled)
			select_events(kernel, events, event);
		recorder_set_enabled(recorder, enabled);
	}
}

void event_switch_list(const EventList *events)
{
	for (guint i = 0; i < events->events->len; i++) {
		if (event_list_get(events, i)->role != EVENT_CONTROL)
			log_result("%s", event_list_get(events, i)->name);
	}
}
