/*
 * A fully named profile, which every reader builds and every writer reads. It is a table of rows:
 * (event, stack, labels) -> one value for each of the event's columns.
 *
 * Everything is interned, so equal things have equal ids; ids count up from 0 and belong to one
 * profile. All text is copied and made inert (base/text.h) as it comes in. One thread builds a
 * profile; after that any number may read it. Pointers last as long as the profile.
 */
#pragma once

#include <glib.h>
#include <stdckdint.h>
#include <stdint.h>

typedef struct Profile Profile;

Profile *profile_new(void);
Profile *profile_ref(Profile *profile);
void profile_unref(Profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_unref)

/* Stands where an id is optional. */
#define PROFILE_NONE UINT32_MAX

/* The run as a whole. */

struct profile_run {
	uint64_t start;    /* nanoseconds since 1970; 0 if unknown */
	uint64_t duration; /* nanoseconds */
	/* The view that a saved profile was recorded with. Only readers set these. */
	const char *by;
	const char *value;
	bool no_inline;
	bool is_comparison; /* made by format/comparison.h */
};

void profile_set_run(Profile *profile, const struct profile_run *run);
const struct profile_run *profile_run(const Profile *profile);

/* Events. */

#define PROFILE_MAX_COLUMNS 32
/* Readers refuse a file with more. */
#define PROFILE_MAX_EVENTS 8192

#define COLUMN_SAMPLES "samples"
#define UNIT_COUNT "count"
#define UNIT_NANOSECONDS "nanoseconds" /* shown as microseconds */

struct profile_column {
	const char *name;
	const char *unit; /* Null is UNIT_COUNT */
	double scale;     /* a stored value times this is in `unit`; 0 is 1 */
};

struct profile_accounting {
	uint64_t seen;
	uint64_t filtered;
	uint64_t recorded;
	uint64_t lost;
};

/*
 * A recorded event has the columns COLUMN_SAMPLES, then its weight under its own name, then one for
 * each member of its group. `shown_column` is 0 for the clock events and 1 for all others.
 */
struct profile_event {
	const char *name;
	uint64_t period; /* in the unit of its weight; 0 if it varies */
	struct profile_accounting accounting;
	uint32_t shown_column; /* the value that is shown unless --value asks for another */
	uint32_t column_count;
	struct profile_column columns[PROFILE_MAX_COLUMNS];
};

/* Adds a copy and returns its id. A name that is taken gets "#2", "#3"... appended. */
uint32_t profile_add_event(Profile *profile, const struct profile_event *event);
void profile_add_accounting(Profile *profile, uint32_t event,
                            const struct profile_accounting *more);
uint32_t profile_event_count(const Profile *profile);
const struct profile_event *profile_event(const Profile *profile, uint32_t event);
/* PROFILE_NONE if there is none of that name. */
uint32_t profile_find_event(const Profile *profile, const char *name);

/* Strings. Null and "" are both id 0. */

uint32_t profile_add_string(Profile *profile, const char *text);
/* PROFILE_NONE if the profile does not hold it. */
uint32_t profile_find_string(const Profile *profile, const char *text);
const char *profile_string(const Profile *profile, uint32_t string);
size_t profile_string_length(const Profile *profile, uint32_t string);

/* Mappings: the files that code came from. */

struct profile_mapping {
	uint32_t path;     /* a string */
	uint32_t build_id; /* a string, in hex */
};

uint32_t profile_add_mapping(Profile *profile, const char *path, const char *build_id);
uint32_t profile_mapping_count(const Profile *profile);
const struct profile_mapping *profile_mapping(const Profile *profile, uint32_t mapping);

/* Functions and locations. */

enum frame_kind {
	FRAME_USER,
	FRAME_KERNEL,
	FRAME_JIT, /* or interpreted */
	FRAME_INLINED,
	FRAME_MARKER, /* one of the names below */
	FRAME_LABEL,  /* only in views: a leading frame such as the thread's name */
};

#define MARKER_TRUNCATED "[truncated]"
#define MARKER_LOST "[lost]"
#define MARKER_UNKNOWN "[unknown]"

bool name_is_marker(const char *name);

struct profile_function {
	uint32_t name; /* a string */
	uint32_t file; /* a string */
	enum frame_kind kind;
};

/* Code with no name is called "file+0xOFFSET" by the caller. `file`, the source, may be null. */
uint32_t profile_add_function(Profile *profile, const char *name, const char *file,
                              enum frame_kind kind);
/* Adds a function that differs from `function` only in its kind. */
uint32_t profile_add_function_with_kind(Profile *profile, uint32_t function, enum frame_kind kind);
uint32_t profile_function_count(const Profile *profile);
const struct profile_function *profile_function(const Profile *profile, uint32_t function);

struct profile_line {
	uint32_t function;
	uint32_t line; /* 0 if unknown */
};

struct profile_location {
	uint64_t offset;  /* in the mapping's file */
	uint32_t mapping; /* or PROFILE_NONE */
	uint32_t line_count;
	struct profile_line lines[];
};

/* `lines`, at least one, go innermost first: all but the last are FRAME_INLINED. */
uint32_t profile_add_location(Profile *profile, uint32_t mapping, uint64_t offset,
                              const struct profile_line *lines, size_t count);
/* A location that is only a name, such as (MARKER_LOST, FRAME_MARKER). */
uint32_t profile_add_named_location(Profile *profile, const char *name, enum frame_kind kind);
uint32_t profile_location_count(const Profile *profile);
const struct profile_location *profile_location(const Profile *profile, uint32_t location);

/* Stacks: locations, leaf first, so MARKER_TRUNCATED comes last. A stack may be empty. */

uint32_t profile_add_stack(Profile *profile, const uint32_t *locations, size_t depth);
uint32_t profile_stack_count(const Profile *profile);
const uint32_t *profile_stack(const Profile *profile, uint32_t stack, size_t *depth);

/* Labels. Besides these keys there is "args.NAME". A row leaves out those that do not apply. */

#define LABEL_COMM "comm"
#define LABEL_PID "pid"
#define LABEL_TID "tid"
#define LABEL_CPU "cpu"
#define LABEL_CGROUP "cgroup"
#define LABEL_REGION "region"
#define LABEL_CUSTOM "label"
#define LABEL_STATE "state" /* STATE_RUNNING, "sleeping", "uninterruptible" or "runnable" */
#define LABEL_WAKER "waker"
/* profile_merge_interval() adds these three: a number from 0, and two times in nanoseconds. */
#define LABEL_INTERVAL "interval"
#define LABEL_INTERVAL_START "interval_start"
#define LABEL_INTERVAL_DURATION "interval_duration"

#define STATE_RUNNING "running"

struct profile_label {
	uint32_t key;  /* a string */
	uint32_t text; /* a string, or PROFILE_NONE if the value is `number` */
	int64_t number;
};

struct profile_label profile_text_label(Profile *profile, const char *key, const char *text);
struct profile_label profile_number_label(Profile *profile, const char *key, int64_t number);

/* A set of labels with distinct keys, which may be empty. Reorders `labels`. */
uint32_t profile_add_labels(Profile *profile, struct profile_label *labels, size_t count);
uint32_t profile_labels_count(const Profile *profile);
const struct profile_label *profile_labels(const Profile *profile, uint32_t labels, size_t *count);
/* The label of a set that has this key, or null. */
const struct profile_label *profile_find_label(const Profile *profile, uint32_t labels,
                                               const char *key);

/* Rows. */

struct profile_row {
	uint32_t event;
	uint32_t stack;
	uint32_t labels;
};

/* Adds `values`, one for each of the event's columns, to the row. Sums saturate. */
void profile_add_row(Profile *profile, struct profile_row row, const int64_t *values);
uint32_t profile_row_count(const Profile *profile);
const struct profile_row *profile_row(const Profile *profile, uint32_t row);
/* Valid until a row is added. */
const int64_t *profile_row_values(const Profile *profile, uint32_t row);

/* Changes a column's scale, and its stored values so that they stand for the same amounts. */
void profile_rescale(Profile *profile, uint32_t event, uint32_t column, double scale);

/* a + b, or the nearest number that fits. */
static inline int64_t value_add(int64_t a, int64_t b)
{
	int64_t sum;

	if (ckd_add(&sum, a, b))
		return b > 0 ? INT64_MAX : INT64_MIN;
	return sum;
}

/* value * factor, rounded, or the nearest number that fits. */
int64_t value_multiply(int64_t value, long double factor);
