/* The events of a run: what -e, -c and -F ask for, resolved against this host. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdint.h>

#include "call_site.h"
#include "probe_arg.h"
#include "program_type.h"

#define MAX_EVENTS 1024
#define MAX_SITES 4096 /* of all program types together */
#define MAX_SIBLINGS 5 /* of all leader-sampled groups together */
#define DEFAULT_FREQUENCY 999

enum event_kind {
	EVENT_CLOCK, /* cpu-clock and task-clock: the period is in nanoseconds */
	EVENT_SOFTWARE,
	EVENT_HARDWARE, /* also cache, raw and sysfs PMU events */
	EVENT_BREAKPOINT,
	EVENT_TRACEPOINT,
	EVENT_KPROBE,
	EVENT_UPROBE,
	EVENT_USDT,
	EVENT_OFF_CPU, /* has no encoding and no site */
	EVENT_WALL,    /* its encoding and site are those of the cpu-clock that sees it running */
};

enum event_role {
	EVENT_RECORDED, /* makes samples */
	EVENT_SIBLING,  /* is read when its leader samples */
	EVENT_CONTROL,  /* a gate or a trigger */
};

enum group_kind {
	GROUP_WEAK,   /* a,b; also an event by itself */
	GROUP_STRICT, /* {a,b} */
	GROUP_LEADER, /* {a,b}:S */
};

enum syscall_side {
	SYSCALL_NONE,
	SYSCALL_ENTER, /* the record has its arguments from byte 16 on, 8 bytes each */
	SYSCALL_EXIT,  /* the record has its result at byte 16 */
};

enum field_kind {
	FIELD_NUMBER,
	FIELD_ARRAY,         /* text within the record */
	FIELD_DATA_LOC,      /* text after the record: its offset, and its length << 16 */
	FIELD_REL_LOC,       /* likewise, but the offset counts from the end of this field */
	FIELD_KERNEL_STRING, /* a pointer to text */
	FIELD_USER_STRING,
	FIELD_OPAQUE, /* neither a number nor text */
};

/* A member of a tracepoint's record. */
struct event_field {
	char *name;
	char *type; /* in C */
	enum field_kind kind;
	unsigned offset, size;
	bool is_signed;
};

/* What to ask of perf_event_open, but for the rate and the flags that depend on the use. */
struct event_encoding {
	struct perf_event_attr attr;
	GArray *cpus; /* where it applies; null for everywhere */
};

typedef struct Event Event;

/* A place where a BPF program is attached. Only a user-space probe can have several. */
struct event_site {
	const Event *event;
	unsigned number;    /* among the sites of its program type: the attach cookie */
	uint64_t offset;    /* user-space probes: in the file; kprobes: in the function */
	uint64_t semaphore; /* USDT: its offset in the file, or 0 */
	struct probe_arg args[MAX_PROBE_ARGS]; /* USDT only */
	struct call_site call; /* uprobes: address and function; uretprobes: all of it */
};

struct Event {
	char *name; /* as typed, less its rate; unique in the list */
	enum event_kind kind;
	enum event_role role;
	unsigned index;    /* in the list: sample.event */
	unsigned position; /* for -c and -F; the events of one glob share it */

	/* Exactly one is not 0. BPF must apply it for a tracepoint or a probe. */
	uint64_t period, frequency;
	bool has_own_rate;

	const Event *leader; /* its group's first event, which may be itself */
	enum group_kind group_kind;
	bool only_counts;      /* it never overflows, so it has no site number; BPF may read it */
	unsigned sibling_slot; /* if so: consecutive within a group */

	GArray *encodings; /* struct event_encoding: one for each kind of core */
	GArray *sites;     /* struct event_site */
	bool has_address;  /* the kernel gives a data address; otherwise `addr` is garbage */
	bool is_shared; /* it belongs to several CPUs, such as a package's energy, and to no task */
	bool most_precise; /* :P, so precise_ip comes down until the PMU accepts it */
	double scale;      /* a count times this is in `unit` */
	char *unit;        /* or null */

	GArray *fields; /* struct event_field; empty but for a tracepoint */
	enum syscall_side syscall;
	unsigned syscall_args; /* SYSCALL_ENTER: how many the record holds */

	char *probed;   /* a kprobe's function; a user-space probe's file */
	bool is_return; /* kretprobe or uretprobe */
	/* uretprobe: struct code_range, as file offsets, in which a call runs until it escapes. */
	GArray *code_ranges;
};

typedef struct EventList {
	GPtrArray *events;               /* Event */
	GPtrArray *sites[PROGRAM_TYPES]; /* struct event_site, by number */
	unsigned siblings;               /* the events that only count */
} EventList;

/*
 * Parses the values of the -e options (null-terminated; null or empty means cpu-clock), and those
 * of -c and -F (each may be null). Opens nothing.
 */
EventList *event_list_parse(const char *const *specs, const char *periods, const char *frequencies,
                            GError **error);

/*
 * Appends the events of one more spec, as EVENT_CONTROL events that fire on every hit. They are the
 * ones from the list's former length on: a glob or `a,b` gives several.
 */
bool event_list_add_control(EventList *list, const char *spec, GError **error);

/*
 * Turns a list for sampling into one for totals. Clocks and hardware events then only count. So do
 * all others if `plain`; otherwise they fire at every hit.
 */
void event_list_count(EventList *list, bool plain);

void event_list_free(EventList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EventList, event_list_free)

static inline Event *event_list_get(const EventList *list, unsigned index)
{
	return g_ptr_array_index(list->events, index);
}

/* The event of this name, or null. */
const Event *event_list_find(const EventList *list, const char *name);

static inline bool event_is_user_probe(const Event *event)
{
	return event->kind == EVENT_UPROBE || event->kind == EVENT_USDT;
}

static inline bool event_is_user_return_probe(const Event *event)
{
	return event->kind == EVENT_UPROBE && event->is_return;
}

enum program_type event_program_type(const Event *event);

/* The encoding to open on this CPU, or null if the event does not exist there. */
const struct event_encoding *event_encoding_on(const Event *event, int cpu);

/* The tracepoint field of this name, or null. */
const struct event_field *event_find_field(const Event *event, const char *name);
