#include "session/plan.h"

#include <string.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/error.h"
#include "session/targets.h"

#define DEFAULT_MAX_DEPTH 512
#define SHORTEST_INTERVAL NS_PER_MS
#define EVENTS_DESCRIBED 4

/* Sets *index to the value's place among `choices`; no value is the first. */
static bool choose(const char *option, const char *value, const char *const *choices, int *index,
                   GError **error)
{
	for (*index = 0; choices[*index]; ++*index) {
		if (!value || strcmp(value, choices[*index]) == 0)
			return true;
	}

	g_autofree char *list = g_strjoinv(", ", (char **)choices);

	return fail_usage(error, "%s '%s' is unknown; choose from %s", option, value, list);
}

static bool plan_stacks(Plan *plan, const struct session_options *options, GError **error)
{
	static const char *const stacks[] = { "both", "user", "kernel", "none", nullptr };
	static const char *const methods[] = { "hybrid", "user", "fp", nullptr };
	enum {
		BOTH,
		USER,
		KERNEL
	};
	enum {
		HYBRID,
		IN_USER,
		FRAME_POINTERS
	};
	struct settings *settings = &plan->kernel.settings;
	guint64 depth = DEFAULT_MAX_DEPTH;
	int which, method;

	if (!choose("--stacks", options->stacks, stacks, &which, error) ||
	    !choose("--unwind", options->unwind, methods, &method, error))
		return false;
	if (options->max_depth && !g_ascii_string_to_unsigned(options->max_depth, 10, 1,
	                                                      MAX_STACK_DEPTH, &depth, nullptr))
		return fail_usage(error, "--max-depth '%s' is out of range; give 1 to %d",
		                  options->max_depth, MAX_STACK_DEPTH);
	settings->max_depth = depth;
	settings->user_stacks = which == BOTH || which == USER;
	settings->interpreters = settings->user_stacks && !options->no_python;
	settings->interpreted_lines = options->names.lines;
	settings->kernel_stacks = which == BOTH || which == KERNEL;
	settings->always_copy = method == IN_USER;
	plan->frame_pointers_only = method == FRAME_POINTERS;
	return true;
}

bool plan_parse_span(const char *option, const char *text, uint64_t *span, GError **error)
{
	if (!text)
		return true;
	if (!duration_parse(text, span, error)) {
		g_prefix_error(error, "%s: ", option);
		return false;
	}
	return *span >= SHORTEST_INTERVAL ||
	       fail_usage(error, "%s %s is too short; give at least 1ms", option, text);
}

static bool plan_times(Plan *plan, const struct session_options *options, GError **error)
{
	uint64_t hold_off = 0;

	if (!plan_parse_span("-d", options->target.duration, &plan->duration, error) ||
	    !plan_parse_span("--interval", options->interval, &plan->interval, error) ||
	    !plan_parse_span("--flight", options->flight, &plan->flight, error) ||
	    !plan_parse_span("--hold-off", options->hold_off, &hold_off, error))
		return false;
	if (options->trigger && !options->flight)
		return fail_usage(error,
		                  "--trigger writes the flight recorder; add --flight DURATION");
	if (options->hold_off && !options->trigger)
		return fail_usage(error,
		                  "--hold-off is the time between triggers; add --trigger EVENT");
	plan->kernel.settings.flight = plan->flight;
	plan->kernel.settings.hold_off = hold_off ?: MAX(plan->flight, NS_PER_SECOND);
	return true;
}

static bool add_control(Plan *plan, const char *spec, enum duty duty, GError **error)
{
	if (!spec)
		return true;
	if (!event_list_add_control(plan->events, spec, error))
		return false;
	for (guint i = plan->duties->len; i < plan->events->events->len; i++) {
		const Event *event = event_list_get(plan->events, i);

		if (event->kind == EVENT_OFF_CPU && duty != DUTY_TRIGGER)
			return fail_usage(error, "%s is no instant; use a tracepoint or a probe",
			                  spec);
		g_array_append_val(plan->duties, duty);
	}
	return true;
}

static bool plan_gates(Plan *plan, const struct session_options *options, GError **error)
{
	if (options->gate && strcmp(options->gate, "prctl") != 0)
		return fail_usage(error,
		                  "--gate '%s' is unknown; use prctl, or --gate-on and --gate-off",
		                  options->gate);
	if (!options->gate_on != !options->gate_off)
		return fail_usage(error, "a gate has two ends; give both --gate-on and --gate-off");
	if (options->gate)
		plan->kernel.settings.gather |= GATHER_ARGS;
	return add_control(plan, options->gate ? "syscalls:sys_enter_prctl" : nullptr,
	                   DUTY_GATE_PRCTL, error) &&
	       add_control(plan, options->gate_on, DUTY_GATE_ON, error) &&
	       add_control(plan, options->gate_off, DUTY_GATE_OFF, error);
}

static bool plan_waits(Plan *plan, GError **error)
{
	struct settings *settings = &plan->kernel.settings;

	settings->wait_event = settings->wait_trigger = NO_EVENT;
	for (guint i = 0; i < plan->events->events->len; i++) {
		const Event *event = event_list_get(plan->events, i);
		__u32 *place = event->role == EVENT_CONTROL ? &settings->wait_trigger
		                                            : &settings->wait_event;

		if (!event_is_wait(event))
			continue;
		if (*place != NO_EVENT)
			return fail_usage(error,
			                  "wall includes off-cpu; record just one of them, once");
		*place = i;
		settings->wall |= event->kind == EVENT_WALL;
	}
	return true;
}

static bool plan_totals(Plan *plan, GError **error)
{
	event_list_count(plan->events, false);
	for (guint i = 0; i < plan->events->events->len; i++) {
		const Event *event = event_list_get(plan->events, i);

		if (event->is_shared)
			return fail_usage(
				error,
				"%s belongs to no task; count it with -a, and no filter or --by",
				event->name);
	}
	return plan->events->siblings <= MAX_COUNTERS ||
	       fail_usage(error, "a filter or --by takes at most %d clocks and hardware events",
	                  MAX_COUNTERS);
}

/* Also makes the filter, as the trigger is the last of the events and the first of its users. */
static bool plan_events(Plan *plan, const struct session_options *options, GError **error)
{
	g_auto(GStrv) trigger = g_regex_split_simple("\\s+if\\b\\s*", options->trigger ?: "", 0, 0);
	g_autofree char *condition =
		*trigger && trigger[1] ? g_strjoinv(" if ", trigger + 1) : nullptr;
	guint first_trigger;

	plan->events = event_list_parse((const char *const *)options->events, options->periods,
	                                options->frequencies, error);
	if (!plan->events || (options->only_totals && !plan_totals(plan, error)))
		return false;
	g_array_set_size(plan->duties, plan->events->events->len);
	if (!plan_gates(plan, options, error))
		return false;
	first_trigger = plan->duties->len;
	if (!add_control(plan,
	                 options->trigger ? g_strstrip(*trigger ?: options->trigger) : nullptr,
	                 DUTY_TRIGGER, error))
		return false;
	plan->filter = filter_new(plan->events);
	return (!condition ||
	        filter_add_for_events(plan->filter, first_trigger,
	                              plan->duties->len - first_trigger, condition, error)) &&
	       plan_waits(plan, error);
}

static bool plan_field_label(Plan *plan, const char *name, GError **error)
{
	struct field_label label = { .key = filter_add_key(plan->filter, name, error) };

	if (label.key < 0)
		return false;
	label.name = g_strdup(name);
	g_array_append_val(plan->field_labels, label);
	plan->kernel.settings.key_parts |=
		KEY_NUMBERS | (filter_has_text_key(plan->filter) ? KEY_TEXT : 0);
	return true;
}

static bool plan_labels(Plan *plan, const char *const *labels, GError **error)
{
	static const struct {
		const char *label;
		enum key_part part;
	} parts[] = {
		{ LABEL_TID, KEY_TID },       { LABEL_CPU, KEY_CPU },
		{ LABEL_CGROUP, KEY_CGROUP }, { LABEL_REGION, KEY_DATA_ADDRESS },
		{ LABEL_WAKER, KEY_WAKER },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		if (g_strv_contains(labels, parts[i].label))
			plan->kernel.settings.key_parts |= parts[i].part;
	}
	plan->labels_pid = g_strv_contains(labels, LABEL_PID);
	plan->labels_state = g_strv_contains(labels, LABEL_STATE);
	plan->labels_custom = g_strv_contains(labels, LABEL_CUSTOM);
	for (; *labels; labels++) {
		if (filter_is_key(*labels) && !plan_field_label(plan, *labels, error))
			return false;
	}
	return true;
}

static bool plan_filter(Plan *plan, const struct session_options *options, GError **error)
{
	struct settings *settings = &plan->kernel.settings;
	const GArray *cgroups;

	if (!target_add_filters(&options->target, plan->filter, error) ||
	    (options->weight && !filter_set_weight(plan->filter, options->weight, error)))
		return false;

	g_autofree char *description = filter_describe(plan->filter);

	if (*description || options->weight || plan->field_labels->len) {
		plan->kernel.expression = filter_compile(plan->filter, error);
		if (!plan->kernel.expression)
			return false;
	}
	cgroups = filter_cgroups(plan->filter);
	for (guint i = 0; i < cgroups->len; i++)
		settings->cgroups[i] = g_array_index(cgroups, uint64_t, i);
	settings->gather |= filter_gathers(plan->filter);
	settings->record_copy_size = filter_record_copy_size(plan->filter);
	settings->waits_are_filtered = settings->gather & (GATHER_DURATION | GATHER_STATE);
	settings->wakes_are_watched = plan->labels_state || (settings->gather & GATHER_STATE) ||
	                              (settings->key_parts & KEY_WAKER);
	return true;
}

static bool plan_custom_filters(Plan *plan, const struct target_options *target, GError **error)
{
	plan->kernel.custom = custom_filters_new(target->custom_filters, target->custom_settings,
	                                         target->custom_dumps, error);
	if (target->custom_filters) {
		plan->kernel.settings.has_custom_filter = true;
		plan->kernel.settings.gather |= GATHER_ALL;
	}
	return plan->kernel.custom;
}

static void clear_field_label(void *label)
{
	g_free(((struct field_label *)label)->name);
}

Plan *plan_new(const struct session_options *options, const char *const *labels, GError **error)
{
	const struct target_options *target = &options->target;
	g_autoptr(Plan) plan = g_new0(Plan, 1);

	plan->duties = g_array_new(false, true, sizeof(enum duty));
	plan->field_labels = g_array_new(false, false, sizeof(struct field_label));
	g_array_set_clear_func(plan->field_labels, clear_field_label);
	if (!plan_stacks(plan, options, error) || !plan_times(plan, options, error) ||
	    !plan_events(plan, options, error) || !plan_labels(plan, labels, error) ||
	    !plan_filter(plan, options, error) || !plan_custom_filters(plan, target, error))
		return nullptr;
	plan->cpus = target->cpus ? cpus_parse(target->cpus, nullptr) : nullptr;
	plan->kernel.events = plan->events;
	plan->kernel.duties = (const enum duty *)plan->duties->data;
	plan->traces_command = target_traces_command(target, plan->filter);
	plan->kernel.settings.follow_command = plan->traces_command || target->children;
	plan->kernel.settings.skip_idle = !target->idle;
	return g_steal_pointer(&plan);
}

void plan_free(Plan *plan)
{
	g_clear_pointer(&plan->kernel.expression, g_array_unref);
	g_clear_pointer(&plan->kernel.custom, custom_filters_free);
	g_clear_pointer(&plan->filter, filter_free);
	g_clear_pointer(&plan->events, event_list_free);
	g_clear_pointer(&plan->cpus, g_array_unref);
	g_array_unref(plan->duties);
	g_array_unref(plan->field_labels);
	g_free(plan);
}

char *plan_describe_events(const Plan *plan)
{
	GString *text = g_string_new(nullptr);
	unsigned count = 0;

	for (guint i = 0; i < plan->events->events->len; i++) {
		const Event *event = event_list_get(plan->events, i);

		if (event->role != EVENT_RECORDED || ++count > EVENTS_DESCRIBED)
			continue;
		g_string_append_printf(text, "%s%s", text->len ? ", " : "", event->name);
		if (event->frequency && event->kind != EVENT_OFF_CPU)
			g_string_append_printf(text, " at %" G_GUINT64_FORMAT " Hz",
			                       event->frequency);
		else if (event->period > 1)
			g_string_append_printf(text, " every %" G_GUINT64_FORMAT, event->period);
	}
	if (count > EVENTS_DESCRIBED)
		g_string_append_printf(text, " and %u more events", count - EVENTS_DESCRIBED);
	return g_string_free(text, false);
}
