#include "event/event.h"

#include <string.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/error.h"
#include "base/hint.h"
#include "binary/function_index.h"
#include "event/resolve.h"
#include "event/spec.h"

static void encoding_clear(void *item)
{
	g_clear_pointer(&((struct event_encoding *)item)->cpus, g_array_unref);
}

static void field_clear(void *item)
{
	struct event_field *field = item;

	g_free(field->name);
	g_free(field->type);
}

Event *event_new(void)
{
	Event *event = g_new0(Event, 1);

	event->leader = event;
	event->scale = 1;
	event->encodings = g_array_new(FALSE, TRUE, sizeof(struct event_encoding));
	event->sites = g_array_new(FALSE, TRUE, sizeof(struct event_site));
	event->code_ranges = g_array_new(FALSE, FALSE, sizeof(struct code_range));
	event->fields = g_array_new(FALSE, TRUE, sizeof(struct event_field));
	g_array_set_clear_func(event->encodings, encoding_clear);
	g_array_set_clear_func(event->fields, field_clear);
	return event;
}

void event_free(Event *event)
{
	g_array_unref(event->encodings);
	g_array_unref(event->sites);
	g_array_unref(event->code_ranges);
	g_array_unref(event->fields);
	g_free(event->name);
	g_free(event->unit);
	g_free(event->probed);
	g_free(event);
}

struct perf_event_attr *event_add_encoding(Event *event, uint32_t type, uint64_t config,
                                           const char *cpus)
{
	struct event_encoding encoding = {
		.attr = { .size = sizeof(encoding.attr), .type = type, .config = config },
		.cpus = cpus ? cpus_parse(cpus, nullptr) : nullptr,
	};

	g_array_append_val(event->encodings, encoding);
	return &g_array_index(event->encodings, struct event_encoding, event->encodings->len - 1)
	                .attr;
}

bool event_number_parse(const char *text, uint64_t *number)
{
	bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;

	return g_ascii_string_to_unsigned(text + (is_hex ? 2 : 0), is_hex ? 16 : 10, 0, UINT64_MAX,
	                                  number, nullptr);
}

enum program_type event_program_type(const Event *event)
{
	switch (event->kind) {
	case EVENT_TRACEPOINT:
		return PROGRAM_TRACEPOINT;
	case EVENT_KPROBE:
	case EVENT_UPROBE:
	case EVENT_USDT:
		return PROGRAM_PROBE;
	default:
		return PROGRAM_PERF_EVENT;
	}
}

const struct event_encoding *event_encoding_on(const Event *event, int cpu)
{
	for (unsigned i = 0; i < event->encodings->len; i++) {
		const struct event_encoding *encoding =
			&g_array_index(event->encodings, struct event_encoding, i);

		if (!encoding->cpus || cpus_contain(encoding->cpus, cpu))
			return encoding;
	}
	return nullptr;
}

const struct event_field *event_find_field(const Event *event, const char *name)
{
	for (unsigned i = 0; i < event->fields->len; i++) {
		const struct event_field *field =
			&g_array_index(event->fields, struct event_field, i);

		if (strcmp(field->name, name) == 0)
			return field;
	}
	return nullptr;
}

const Event *event_list_find(const EventList *list, const char *name)
{
	for (unsigned i = 0; i < list->events->len; i++) {
		if (strcmp(event_list_get(list, i)->name, name) == 0)
			return event_list_get(list, i);
	}
	return nullptr;
}

/* The same event at two rates gives two series, which must not share a name. */
static void make_name_unique(const EventList *list, Event *event)
{
	g_autofree char *name = g_strdup(event->name);

	for (unsigned copy = 2;; copy++) {
		if (event_list_find(list, event->name) == event)
			return;
		g_free(event->name);
		event->name = g_strdup_printf("%s#%u", name, copy);
	}
}

static void number_event(EventList *list, Event *event)
{
	GPtrArray *numbered = list->sites[event_program_type(event)];

	if (event->only_counts)
		event->sibling_slot = list->siblings++;
	for (unsigned i = 0; !event->only_counts && i < event->sites->len; i++) {
		struct event_site *site = &g_array_index(event->sites, struct event_site, i);

		site->event = event;
		site->number = numbered->len;
		g_ptr_array_add(numbered, site);
	}
}

static bool add_spec(EventList *list, const char *spec, GError **error)
{
	unsigned first = list->events->len;
	unsigned position = first ? event_list_get(list, first - 1)->position + 1 : 0;
	unsigned sites = 0;

	if (!spec_parse(spec, list->events, &position, error))
		return false;
	for (unsigned i = first; i < list->events->len; i++) {
		Event *event = event_list_get(list, i);

		event->index = i;
		make_name_unique(list, event);
		if (event->sites->len == 0 && event->kind != EVENT_OFF_CPU)
			g_array_set_size(event->sites, 1);
		number_event(list, event);
	}
	for (int type = 0; type < PROGRAM_TYPES; type++)
		sites += list->sites[type]->len;
	if (sites > MAX_SITES)
		return fail_usage(error,
		                  "with %s there are over %d places to attach to; ask for fewer",
		                  spec, MAX_SITES);
	if (list->siblings > MAX_SIBLINGS)
		return fail_usage(error,
		                  "leaders can read at most %d other events in all; ask for fewer",
		                  MAX_SIBLINGS);
	return true;
}

/* Reads the value of -c or -F into an array of uint64_t, with 0 for an empty entry. */
static GArray *parse_rates(const char *option, const char *text, unsigned positions, GError **error)
{
	g_autoptr(GArray) rates = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	g_auto(GStrv) entries = g_strsplit(text ? text : "", ",", -1);
	const char *place = text;

	for (char **entry = entries; *entry; place += strlen(*entry++) + 1) {
		/* Opening the event lowers the rate to what the kernel allows. */
		bool is_max = strcmp(option, "-F") == 0 && strcmp(*entry, "max") == 0;
		uint64_t rate = is_max ? NS_PER_SECOND : 0;

		if (**entry && !is_max &&
		    (!event_number_parse(*entry, &rate) || !rate || rate > INT64_MAX))
			(void)fail_usage(error, "%s takes whole numbers from 1 up", option);
		else if (rates->len == positions)
			(void)fail_usage(error, "%s has more entries than there are events",
			                 option);
		else {
			g_array_append_val(rates, rate);
			continue;
		}
		hint_point_at(error, text, place);
		return nullptr;
	}
	return g_steal_pointer(&rates);
}

static uint64_t rate_at(const GArray *rates, unsigned position)
{
	if (rates->len == 1)
		position = 0;
	return position < rates->len ? g_array_index(rates, uint64_t, position) : 0;
}

static void set_default_rate(Event *event)
{
	if (event->period || event->frequency)
		return;
	if (event->kind == EVENT_CLOCK || event->kind == EVENT_WALL ||
	    event->kind == EVENT_HARDWARE)
		event->frequency = DEFAULT_FREQUENCY;
	else
		event->period = 1;
}

static bool set_rate(Event *event, const GArray *periods, const GArray *frequencies, GError **error)
{
	uint64_t period = rate_at(periods, event->position);
	uint64_t frequency = rate_at(frequencies, event->position);

	/* An entry for this very event wins over a value for all. */
	if (period && frequency) {
		if ((periods->len == 1) == (frequencies->len == 1))
			return fail_usage(
				error,
				"-c and -F both give %s a rate; leave one entry empty, as "
				"in -c 1000, -F ,99",
				event->name);
		*(periods->len == 1 ? &period : &frequency) = 0;
	}
	event->period = period;
	event->frequency = frequency;
	return true;
}

static bool set_rates(EventList *list, const char *period_text, const char *frequency_text,
                      GError **error)
{
	unsigned positions = event_list_get(list, list->events->len - 1)->position + 1;
	g_autoptr(GArray) periods = parse_rates("-c", period_text, positions, error);
	g_autoptr(GArray) frequencies =
		periods ? parse_rates("-F", frequency_text, positions, error) : nullptr;

	if (!frequencies)
		return false;
	for (unsigned i = 0; i < list->events->len; i++) {
		Event *event = event_list_get(list, i);

		if (!event->has_own_rate && event->kind != EVENT_OFF_CPU &&
		    !set_rate(event, periods, frequencies, error))
			return false;
		set_default_rate(event);
	}
	return true;
}

EventList *event_list_parse(const char *const *specs, const char *periods, const char *frequencies,
                            GError **error)
{
	static const char *const default_specs[] = { "cpu-clock", nullptr };
	g_autoptr(EventList) list = g_new0(EventList, 1);

	list->events = g_ptr_array_new_with_free_func((GDestroyNotify)event_free);
	for (int type = 0; type < PROGRAM_TYPES; type++)
		list->sites[type] = g_ptr_array_new();
	for (specs = specs && *specs ? specs : default_specs; *specs; specs++) {
		if (!add_spec(list, *specs, error))
			return nullptr;
	}
	return set_rates(list, periods, frequencies, error) ? g_steal_pointer(&list) : nullptr;
}

bool event_list_add_control(EventList *list, const char *spec, GError **error)
{
	unsigned first = list->events->len;

	if (!add_spec(list, spec, error))
		return false;
	for (unsigned i = first; i < list->events->len; i++) {
		Event *event = event_list_get(list, i);

		if (event->kind == EVENT_WALL || event->role == EVENT_SIBLING)
			return fail_usage(
				error,
				"'%s' cannot be a gate or a trigger; use a tracepoint or a probe",
				spec);
		event->role = EVENT_CONTROL;
		set_default_rate(event);
	}
	return true;
}

void event_list_count(EventList *list, bool plain)
{
	list->siblings = 0;
	for (int type = 0; type < PROGRAM_TYPES; type++)
		g_ptr_array_set_size(list->sites[type], 0);
	for (unsigned i = 0; i < list->events->len; i++) {
		Event *event = event_list_get(list, i);

		event->role = EVENT_RECORDED;
		event->only_counts =
			plain || event->kind == EVENT_CLOCK || event->kind == EVENT_HARDWARE;
		if (event->kind != EVENT_WALL) {
			event->period = 1;
			event->frequency = 0;
		}
		number_event(list, event);
	}
}

void event_list_free(EventList *list)
{
	for (int type = 0; type < PROGRAM_TYPES; type++)
		g_ptr_array_unref(list->sites[type]);
	g_ptr_array_unref(list->events);
	g_free(list);
}
