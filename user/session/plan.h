/* A recording's options, checked and worked out. Making one opens and changes nothing. */
#pragma once

#include "filter/filter.h"
#include "kernel/kernel.h"
#include "session/options.h"

/* A label that the generated code supplies. */
struct field_label {
	char *name;
	int key;
};

typedef struct Plan {
	EventList *events;
	Filter *filter;
	struct kernel_plan kernel;
	GArray *duties;       /* enum duty, by event */
	GArray *field_labels; /* struct field_label */
	GArray *cpus;         /* of -C, or null for all */
	bool labels_pid, labels_state, labels_custom;
	bool frame_pointers_only;
	bool traces_command; /* false if there is no command, or it only sets the duration */
	uint64_t duration, interval, flight; /* 0 for none */
} Plan;

/* `labels` are the keys that the outputs use. */
Plan *plan_new(const struct session_options *options, const char *const *labels, GError **error);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* Reads an option's duration. Leaves *span alone if `text` is null. */
bool plan_parse_span(const char *option, const char *text, uint64_t *span, GError **error);

/* "cpu-clock at 999 Hz" and the like, to be freed. */
char *plan_describe_events(const Plan *plan);

static inline bool event_is_wait(const Event *event)
{
	return event->kind == EVENT_OFF_CPU || event->kind == EVENT_WALL;
}
