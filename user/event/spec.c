#include "event/spec.h"

#include <string.h>

#include "base/error.h"
#include "base/hint.h"
#include "event/function_sites.h"
#include "event/pmu.h"
#include "event/resolve.h"
#include "event/tracepoint.h"

#define MODIFIERS "ukhIGHpPSDWe"
#define MAX_SPEC_LENGTH 65536

#define fail_at(parser, place, ...)                                                                \
	((void)fail_usage((parser)->error, __VA_ARGS__),                                           \
	 hint_point_at((parser)->error, (parser)->spec, place), false)

struct parser {
	const char *spec;
	const char *next;
	GPtrArray *events;
	unsigned position;
	Tracefs *tracefs; /* opened at the first need */
	GError **error;
};

/* One event as typed, or a group's suffix, taken apart. */
struct item {
	const char *start;
	char *body;
	GString *terms; /* those for a PMU; null without slashes */
	GString *modifiers;
	char *name;
	uint64_t period, frequency;
};

static const struct prefixed_kind {
	const char *prefix;
	bool (*resolve)(Event *event, const char *text, GError **error);
	bool is_return;
} prefixed_kinds[] = {
	{ "kprobe:", kprobe_resolve }, { "kretprobe:", kprobe_resolve, true },
	{ "uprobe:", uprobe_resolve }, { "uretprobe:", uprobe_resolve, true },
	{ "usdt:", usdt_resolve },     { "mem:", breakpoint_resolve },
};

static void item_clear(struct item *item)
{
	g_free(item->body);
	g_free(item->name);
	if (item->terms)
		g_string_free(item->terms, TRUE);
	g_string_free(item->modifiers, TRUE);
}

static const struct prefixed_kind *find_prefixed_kind(const char *text)
{
	for (size_t i = 0; i < G_N_ELEMENTS(prefixed_kinds); i++) {
		if (g_str_has_prefix(text, prefixed_kinds[i].prefix))
			return &prefixed_kinds[i];
	}
	return nullptr;
}

static bool is_setting(const char *text)
{
	return g_str_has_prefix(text, "period=") || g_str_has_prefix(text, "freq=") ||
	       g_str_has_prefix(text, "name=");
}

static bool parse_setting(struct parser *parser, struct item *item, size_t length)
{
	const char *start = parser->next, *equals = strchr(start, '=');
	g_autofree char *value = g_strndup(equals + 1, start + length - equals - 1);
	uint64_t *rate = *start == 'p' ? &item->period : &item->frequency;

	if (*start == 'n') {
		if (!*value || item->name)
			return fail_at(parser, start,
			               "an event takes one name, which is not empty");
		item->name = g_steal_pointer(&value);
	} else if (item->period || item->frequency) {
		return fail_at(parser, start, "this event already has a rate; remove one");
	} else if (!event_number_parse(value, rate) || !*rate || *rate > INT64_MAX) {
		return fail_at(parser, equals + 1, "a rate is a whole number from 1 up");
	}
	parser->next += length;
	return true;
}

static bool parse_modifiers(struct parser *parser, struct item *item)
{
	size_t length = strspn(parser->next, MODIFIERS);

	if (length < strcspn(parser->next, ":,} "))
		return fail_at(parser, parser->next + length,
		               "expected period=N, freq=N or modifiers, which are the letters %s",
		               MODIFIERS);
	g_string_append_len(item->modifiers, parser->next, (gssize)length);
	parser->next += length;
	return true;
}

/* /TERM,.../MODIFIERS */
static bool parse_terms(struct parser *parser, struct item *item)
{
	const char *opening = parser->next++;

	item->terms = g_string_new(nullptr);
	while (*parser->next != '/') {
		size_t length = strcspn(parser->next, ",/");

		if (!parser->next[length])
			return fail_at(parser, opening, "this '/' is never closed");
		if (is_setting(parser->next)) {
			if (!parse_setting(parser, item, length))
				return false;
		} else {
			g_string_append_printf(item->terms, "%s%.*s", item->terms->len ? "," : "",
			                       (int)length, parser->next);
			parser->next += length;
		}
		parser->next += *parser->next == ',';
	}
	parser->next++;
	return parse_modifiers(parser, item);
}

/* Any number of :period=N, :freq=N and :MODIFIERS */
static bool parse_suffixes(struct parser *parser, struct item *item)
{
	while (*parser->next == ':') {
		size_t length = strcspn(++parser->next, ":,} ");

		if (!length)
			return fail_at(parser, parser->next,
			               "expected a rate or modifiers after ':'");
		if (is_setting(parser->next) ? !parse_setting(parser, item, length)
		                             : !parse_modifiers(parser, item))
			return false;
	}
	return true;
}

static bool is_generic(const char *start, const char *end)
{
	g_autofree char *name = g_strndup(start, end - start);
	g_autoptr(Event) event = event_new();

	return generic_resolve(event, name);
}

/* Paths, C++ names, tracepoints and vendors' names hold the characters that start a suffix. */
static const char *find_body_end(const char *start)
{
	const struct prefixed_kind *prefixed = find_prefixed_kind(start);
	bool takes_modifiers = !prefixed || prefixed->resolve == breakpoint_resolve;
	const char *end = start;

	for (; *(end += strcspn(end, ":/,{}")); end++) {
		size_t letters = strspn(end + 1, MODIFIERS);

		if (strchr(",{}", *end) || is_setting(end + 1) || (*end == '/' && !prefixed))
			break;
		if (*end == ':' && takes_modifiers &&
		    ((letters && strchr(":,} ", end[1 + letters])) ||
		     (end == strchr(start, ':') && is_generic(start, end))))
			break;
	}
	while (end > start && end[-1] == ' ')
		end--;
	return end;
}

static bool fail_unknown(struct parser *parser, const struct item *item)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	generic_add_names(names);
	pmu_add_names(names);
	vendor_add_names(names);
	if (parser->tracefs || (parser->tracefs = tracefs_open(nullptr)))
		g_ptr_array_extend_and_steal(names, tracefs_match(parser->tracefs, "*"));

	g_autofree char *near = hint_near_names(item->body, names);

	return fail_at(parser, item->start, "this host has no event '%s'%s", item->body,
	               *near ? near : "; `hybtrace list` shows those that it has");
}

static bool add_tracepoints(struct parser *parser, const struct item *item)
{
	if (!parser->tracefs && !(parser->tracefs = tracefs_open(parser->error)))
		return false;

	g_autoptr(GPtrArray) names = tracefs_match(parser->tracefs, item->body);

	if (parser->events->len + names->len > MAX_EVENTS)
		return fail_at(
			parser, item->start,
			"%u tracepoints match, and a run takes at most %d events; narrow the glob",
			names->len, MAX_EVENTS);
	for (unsigned i = 0; i < names->len; i++) {
		Event *event = event_new();

		g_ptr_array_add(parser->events, event);
		event->name = g_strdup(g_ptr_array_index(names, i));
		if (!tracepoint_resolve(event, parser->tracefs, event->name, parser->error))
			return false;
	}
	return true;
}

/* Appends the event or events that an item names. */
static bool resolve_item(struct parser *parser, const struct item *item)
{
	const struct prefixed_kind *prefixed = find_prefixed_kind(item->body);
	const char *terms = item->terms ? item->terms->str : "";
	unsigned first = parser->events->len;
	g_autoptr(Event) event = event_new();

	if (item->terms && pmu_exists(item->body)) {
		if (!pmu_resolve(event, item->body, terms, parser->error))
			return hint_point_at(parser->error, parser->spec,
			                     item->start + strlen(item->body) + 1);
		event->name = g_strdup_printf("%s/%s/%s", item->body, terms, item->modifiers->str);
	} else if (*terms &&
	           (prefixed || strchr(item->body, ':') || generic_resolve(event, item->body))) {
		return fail_at(parser, item->start + strlen(item->body) + 1,
		               "this event's only terms are period=N, freq=N and name=NAME");
	} else if (*terms) {
		return fail_at(parser, item->start,
		               "this host has no PMU '%s'; use cpu-clock, or see `hybtrace list`",
		               item->body);
	} else if (prefixed) {
		const char *text = item->body + strlen(prefixed->prefix);

		event->is_return = prefixed->is_return;
		if (!prefixed->resolve(event, text, parser->error))
			return hint_point_at(parser->error, parser->spec,
			                     item->start + (text - item->body));
	} else if (!generic_resolve(event, item->body) && !pmu_resolve_alias(event, item->body)) {
		if (strchr(item->body, ':') && !strstr(item->body, "::") &&
		    !add_tracepoints(parser, item))
			return false;
		if (parser->events->len > first)
			return true;
		if (!vendor_resolve(event, item->body))
			return fail_unknown(parser, item);
	}
	if (!event->name)
		event->name = g_strconcat(item->body, item->modifiers->len ? ":" : "",
		                          item->modifiers->str, nullptr);
	if (first == MAX_EVENTS)
		return fail_at(parser, item->start, "a run takes at most %d events", MAX_EVENTS);
	g_ptr_array_add(parser->events, g_steal_pointer(&event));
	return true;
}

/* Naming some of a set (u, k and h; G and H) excludes the others. A group's add to a member's. */
static void modify_attr(struct perf_event_attr *attr, const char *modifiers, bool leads)
{
	if (strpbrk(modifiers, "ukh") &&
	    !(attr->exclude_user || attr->exclude_kernel || attr->exclude_hv))
		attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 1;
	if (strpbrk(modifiers, "GH") && !(attr->exclude_host || attr->exclude_guest))
		attr->exclude_host = attr->exclude_guest = 1;
	for (const char *letter = modifiers; *letter; letter++) {
		attr->exclude_user &= *letter != 'u';
		attr->exclude_kernel &= *letter != 'k';
		attr->exclude_hv &= *letter != 'h';
		attr->exclude_guest &= *letter != 'G';
		attr->exclude_host &= *letter != 'H';
		attr->exclude_idle |= *letter == 'I';
		attr->pinned |= *letter == 'D' && leads;
		attr->exclusive |= *letter == 'e' && leads;
		attr->precise_ip += *letter == 'p' && attr->precise_ip < 3;
	}
	if (strchr(modifiers, 'P'))
		attr->precise_ip = 3;
	/* Precise sampling cannot follow the processor into a guest. */
	if (attr->precise_ip && !strchr(modifiers, 'G'))
		attr->exclude_guest = 1;
}

static bool takes_modifiers(const Event *event)
{
	return event_program_type(event) == PROGRAM_PERF_EVENT && event->kind != EVENT_OFF_CPU &&
	       event->kind != EVENT_WALL;
}

static void apply_item(Event *event, const struct item *item, bool leads)
{
	if (!event->has_own_rate && event->kind != EVENT_OFF_CPU) {
		event->period = item->period;
		event->frequency = item->frequency;
		event->has_own_rate = item->period || item->frequency;
	}
	if (!takes_modifiers(event))
		return;
	for (unsigned i = 0; i < event->encodings->len; i++)
		modify_attr(&g_array_index(event->encodings, struct event_encoding, i).attr,
		            item->modifiers->str, leads);
	event->most_precise |= strchr(item->modifiers->str, 'P') != nullptr;
	event->has_address |= event->kind == EVENT_HARDWARE && strpbrk(item->modifiers->str, "pP");
}

static bool parse_event(struct parser *parser)
{
	__attribute__((cleanup(item_clear))) struct item item = {
		.start = parser->next,
		.modifiers = g_string_new(nullptr),
	};
	unsigned first = parser->events->len;

	parser->next = find_body_end(item.start);
	item.body = g_strndup(item.start, parser->next - item.start);
	if (!*item.body)
		return fail_at(parser, item.start, "expected an event's name");
	if ((*parser->next == '/' && !parse_terms(parser, &item)) ||
	    !parse_suffixes(parser, &item) || !resolve_item(parser, &item))
		return false;
	for (unsigned i = first; i < parser->events->len; i++) {
		Event *event = g_ptr_array_index(parser->events, i);
		const char *suffix = item.start + strlen(item.body);

		if (item.modifiers->len && !takes_modifiers(event))
			return fail_at(parser, suffix, "%s takes no modifiers; use --filter",
			               item.body);
		if (event->kind == EVENT_OFF_CPU && (item.period || item.frequency))
			return fail_at(parser, suffix,
			               "off-cpu sees every wait, and takes no rate");
		event->position = parser->position;
		apply_item(event, &item, true);
		if (item.name) {
			g_free(event->name);
			event->name = g_strdup(item.name);
		}
	}
	parser->position++;
	return true;
}

static bool make_sibling(struct parser *parser, Event *event, const char *place)
{
	if (event->kind == EVENT_OFF_CPU || event->kind == EVENT_WALL)
		return fail_at(parser, place,
		               "%s cannot be in a leader-sampled group; give it its own -e",
		               event->name);
	if (event == event->leader)
		return true;
	if (event->sites->len > 1 && !function_sites_keep_only_return(event))
		return fail_at(parser, place, "%s has several sites, so it can only lead the group",
		               event->name);
	event->role = EVENT_SIBLING;
	event->only_counts = true;
	return true;
}

static bool skip(struct parser *parser, char character)
{
	parser->next += strspn(parser->next, " ");
	if (*parser->next != character)
		return false;
	parser->next += 1 + (character == '}' ? 0 : strspn(parser->next + 1, " "));
	return true;
}

/* EVENT,...}[:SUFFIX] */
static bool parse_group(struct parser *parser)
{
	__attribute__((cleanup(item_clear))) struct item item = { .modifiers =
		                                                          g_string_new(nullptr) };
	unsigned first = parser->events->len;

	do {
		if (!parse_event(parser))
			return false;
	} while (skip(parser, ','));
	if (!skip(parser, '}'))
		return fail_at(parser, parser->next, "expected ',' or '}'");
	item.start = parser->next;
	if (!parse_suffixes(parser, &item))
		return false;

	enum group_kind kind = strchr(item.modifiers->str, 'W') ? GROUP_WEAK : GROUP_STRICT;

	if (strchr(item.modifiers->str, 'S'))
		kind = GROUP_LEADER;
	for (unsigned i = first; i < parser->events->len; i++) {
		Event *event = g_ptr_array_index(parser->events, i);

		event->leader = g_ptr_array_index(parser->events, first);
		event->group_kind = kind;
		apply_item(event, &item, i == first);
		if (kind == GROUP_LEADER && !make_sibling(parser, event, item.start))
			return false;
	}
	return true;
}

static bool parse_list(struct parser *parser)
{
	const Event *leader = nullptr;

	do {
		unsigned first = parser->events->len;

		if (skip(parser, '{')) {
			leader = nullptr;
			if (!parse_group(parser))
				return false;
			continue;
		}
		if (!parse_event(parser))
			return false;
		if (!leader)
			leader = g_ptr_array_index(parser->events, first);
		for (unsigned i = first; i < parser->events->len; i++)
			((Event *)g_ptr_array_index(parser->events, i))->leader = leader;
	} while (skip(parser, ','));
	return !*parser->next || fail_at(parser, parser->next, "expected ',' or the end");
}

bool spec_parse(const char *spec, GPtrArray *events, unsigned *position, GError **error)
{
	struct parser parser = {
		.spec = spec, .next = spec, .events = events, .position = *position, .error = error
	};

	if (strlen(spec) > MAX_SPEC_LENGTH)
		return fail_usage(error, "an -e option holds at most %d bytes; use several",
		                  MAX_SPEC_LENGTH);

	bool parsed = parse_list(&parser);

	g_clear_pointer(&parser.tracefs, tracefs_free);
	*position = parser.position;
	return parsed;
}
