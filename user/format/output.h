/*
 * Where a run's profiles go: the -o files, stdout and --push. Commands make one from its options,
 * hand it each snapshot, and finish it. One thread at a time may use it.
 */
#pragma once

#include <glib.h>

#include "format/push.h"
#include "format/view.h"

/* Who is asking, and so what happens without -o. */
enum output_source {
	OUTPUT_OF_RUN,        /* folded stacks or, at a terminal, the summary and a saved profile */
	OUTPUT_OF_SCREEN,     /* nothing, but the labels of a saved profile are wanted */
	OUTPUT_OF_FILES,      /* the summary */
	OUTPUT_OF_COMPARISON, /* the summary */
};

/* Start from all zeros. */
typedef struct {
	char **paths;
	char *format;
	struct view_options view;
	struct push_options push;
	enum output_source source;
} OutputOptions;

/* Adds -o, --format, --by, --value, --focus, --ignore and --no-inline to `group`. */
void output_options_add(OutputOptions *options, GOptionGroup *group);
/* Adds --push and the options that go with it. */
void output_options_add_push(OutputOptions *options, GOptionGroup *group);
void output_options_clear(OutputOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OutputOptions, output_options_clear)

typedef struct Output Output;

/* Checks the options, and that each file can be written. `options` must outlive the result. */
Output *output_new(const OutputOptions *options, GError **error);
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* Checks --value and --by. For a live run, the profile need only hold the events. */
bool output_check_events(const Output *output, Profile *profile, GError **error);

/* The keys of the labels that some output shows or saves (LABEL_TID, "args.fd"), null-ended. */
const char *const *output_labels(const Output *output);

/* Whether some output holds source files and lines, which cost time to look up. */
bool output_wants_lines(const Output *output);

/* Whether a profile will go to stdout for a program to read, so that nothing else may. */
bool output_uses_stdout(const Output *output);

/*
 * Writes the files whose names have %n or %t, pushes, and keeps what the whole-run outputs need.
 * A run without intervals is one snapshot. May take a reference: do not change the profile again.
 * After a failure the other outputs have still been served, and the run can go on.
 */
bool output_add_snapshot(Output *output, Profile *snapshot, GError **error);

/* Rewrites the whole-run files, but not stdout, with all snapshots so far. For --flight. */
bool output_write_so_far(Output *output, GError **error);

/*
 * Writes the whole-run outputs and waits briefly for pushes. Call once, after a snapshot or more.
 */
bool output_finish(Output *output, GError **error);

/* "a.svg, b.folded" or "b-0.folded and 41 more files"; null if none. The caller frees it. */
char *output_describe_files(const Output *output);

/* Advice on what to do with the profile that was saved unasked, or null. The caller frees it. */
char *output_describe_next_step(const Output *output);
