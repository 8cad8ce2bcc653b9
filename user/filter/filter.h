/*
 * The --filter language, checked against a run's events and compiled to one BPF function:
 * `long f(struct candidate *)`, which returns non-zero to keep the sample. For a sample that it
 * keeps, the function also stores the --weight and the values of --by fields.
 */
#pragma once

#include <linux/bpf.h>

#include "event/event.h"

#define MAX_FILTER_INSTRUCTIONS 4096

typedef struct Filter Filter;

/* A filter that keeps everything. The list must be complete, and must outlive the filter. */
Filter *filter_new(const EventList *events);
void filter_free(Filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Filter, filter_free)

/*
 * Adds an expression that must hold. A term is left out for an event that lacks its field. An
 * EVENT_CONTROL event is held only to the terms about the task (pid, comm, cgroup and the like).
 */
bool filter_add(Filter *filter, const char *expression, GError **error);

/* Adds an expression for the `count` events from index `first` on alone: a trigger's `if`. */
bool filter_add_for_events(Filter *filter, unsigned first, unsigned count, const char *expression,
                           GError **error);

/* Makes args.NAME, argN or retval the weight of the events that have it. Negative counts as 0. */
bool filter_set_weight(Filter *filter, const char *field, GError **error);

/* Whether filter_set_weight() replaced this event's weight. */
bool filter_weighs(const Filter *filter, const Event *event);

/* Whether a --by key is one for filter_add_key(): args.NAME, argN or retval. */
bool filter_is_key(const char *field);

/*
 * Has the function store a field in key_numbers or key_text. Returns the key's number, or -1. It
 * writes every slot in use for each kept sample; the bytes after the text's NUL are left as they
 * were.
 */
int filter_add_key(Filter *filter, const char *field, GError **error);

/* Whether any key goes to key_text. */
bool filter_has_text_key(const Filter *filter);

/* A key's value for a sample, to be freed; not yet inert. Null if the event lacks the field. */
char *filter_format_key(const Filter *filter, int key, const Event *event, const __u64 *key_numbers,
                        const char *key_text);

/* The function, as an array of struct bpf_insn that the caller owns. */
GArray *filter_compile(const Filter *filter, GError **error);

/* The `enum gather` bits that the function needs. in_cgroups needs none: see filter_cgroups(). */
unsigned filter_gathers(const Filter *filter);

/* How many bytes of a tracepoint's record the function wants in record_copy. */
unsigned filter_record_copy_size(const Filter *filter);

/* The cgroup v2 IDs (uint64_t) that the bits of in_cgroups stand for. */
const GArray *filter_cgroups(const Filter *filter);

/* Whether every match must satisfy a `pid=` or `tid=` term, which may have ranges. */
bool filter_requires_task(const Filter *filter);

struct filter_task {
	int id;
	bool is_thread;
};

/*
 * The processes and threads (struct filter_task) outside which nothing can match, or null if the
 * expressions name no such set. The caller owns the array.
 */
GArray *filter_tasks(const Filter *filter);

/* The expressions as they were understood, a line each, to be freed. Empty if there are none. */
char *filter_describe(const Filter *filter);

/* Text as a quoted string of the language, to be freed: for `cgroup=...`. */
char *filter_quote(const char *text);
