/* What `top` shows: the latest snapshots, and the list that the user has navigated to. */
#pragma once

#include "format/view.h"

/* How many snapshots the model keeps. */
#define TOP_HISTORY_LENGTH 60

enum top_list {
	TOP_FUNCTIONS,
	TOP_PROCESSES,
	TOP_CALLERS,
};

struct top_row {
	char *name;
	enum frame_kind kind;
	const char *module;
	int64_t pid;  /* of a process */
	double self;  /* percent of the samples shown; for a caller, of the callee's */
	double total; /* likewise */
};

/* The screen reads every field, and may set the choices and then call top_model_refresh(). */
typedef struct {
	/* Choices. */
	enum top_list list;
	guint window; /* how many snapshots */
	guint event;  /* wraps round */
	bool by_total;
	bool is_paused;
	GString *search;
	int64_t pid;     /* the only process shown, or -1 */
	GArray *callees; /* of struct top_row: the way down to TOP_CALLERS, the current one last */

	/* Results. */
	View *view; /* Null until there is a snapshot */
	struct series series;
	GArray *rows;
	guint cursor;

	const struct view_options *options;
	GQueue history;
	GQueue frozen; /* the history when it was paused */
	Profile *merged;
	char *followed; /* the name that the cursor stays on as rows move */
} TopModel;

TopModel *top_model_new(const struct view_options *options);
void top_model_free(TopModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TopModel, top_model_free)

/* Takes the reference. Refresh afterwards. */
void top_model_add(TopModel *model, Profile *snapshot);
void top_model_refresh(TopModel *model);

/* Each of these refreshes. */
void top_model_toggle_pause(TopModel *model);
void top_model_next_window(TopModel *model);
void top_model_show(TopModel *model, enum top_list list);
/* From a process to its functions, or from a function to its callers. */
void top_model_enter(TopModel *model);
void top_model_go_back(TopModel *model);

void top_model_move(TopModel *model, int rows);

/* Saves what is on show under a new name, which the caller frees. */
char *top_model_save(const TopModel *model, GError **error);
