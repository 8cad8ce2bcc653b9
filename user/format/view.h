/*
 * A profile as the user asked to see it: which rows and values, and which frames each row has.
 * Every writer works from a view. Functions of one name and kind are one frame.
 */
#pragma once

#include "profile/profile.h"

/* What to show of a profile. Null means that the option was not given. */
struct view_options {
	char *by;
	char *value;
	char **focus;
	char **ignore;
	gboolean no_inline;
};

typedef struct View View;

/* Fails if --value names nothing in the profile. */
bool view_check_options(const Profile *profile, const struct view_options *options, GError **error);

/*
 * Options that were not given are taken from the profile. `only_event` may be PROFILE_NONE.
 * Fails as view_check_options() does. The view holds a reference to the profile.
 */
View *view_new(Profile *profile, const struct view_options *options, uint32_t only_event,
               GError **error);
void view_free(View *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(View, view_free)

/* Drops the rows of all other processes. */
void view_keep_process(View *view, int64_t pid);

/* The keys of a --by list; null is the default list. The caller frees the result. */
char **view_split_keys(const char *by);

/* Fails for a key that no run can give. */
bool view_check_keys(char **keys, GError **error);

/* "pid=12" and the like, to be freed. */
char *view_label_name(const Profile *profile, const struct profile_label *label);

const Profile *view_profile(const View *view);
/* The profile's run, with this view's settings. */
const struct profile_run *view_run(const View *view);

/* One column of one event. */
struct series {
	uint32_t event;
	uint32_t column;
};

/* What is shown: at most one column of each event. */
const struct series *view_series(const View *view, size_t *count);
const struct profile_column *view_column(const View *view, struct series series);

/* False for the events that `only_event` left out. */
bool view_has_event(const View *view, uint32_t event);
/* The event's rows that --focus and --ignore keep. */
const uint32_t *view_rows(const View *view, uint32_t event, size_t *count);
/* Whether the row is time that a thread spent off the CPU. */
bool view_row_is_off_cpu(const View *view, uint32_t row);
/* The part of a value that is set apart: time off the CPU or, in a comparison, the later run's. */
int64_t view_row_part(const View *view, uint32_t row, uint32_t column);
/* The sum over the rows that are kept. */
int64_t view_total(const View *view, struct series series);

struct view_frame {
	const char *name;
	enum frame_kind kind;
	/* Where its functions are, if they agree: a string or 0, and a mapping or PROFILE_NONE. */
	uint32_t file;
	uint32_t mapping;
};

uint32_t view_frame_count(const View *view);
const struct view_frame *view_frame(const View *view, uint32_t frame);
/* Orders frames by name, like strcmp(). */
int view_compare_frames(const View *view, uint32_t left, uint32_t right);

/* Sets `frames`, an array of uint32_t, to the row's leading frames and stack, outermost first. */
void view_row_frames(const View *view, uint32_t row, GArray *frames);

/* "_[k]" and the like, as flamegraph.pl reads them; "" for the kinds that have none. */
const char *frame_kind_suffix(enum frame_kind kind);
/* "kernel" and the like. */
const char *frame_kind_name(enum frame_kind kind);
