#include "cmd/top_model.h"

#include <inttypes.h>
#include <string.h>

#include "base/atomic_file.h"
#include "base/error.h"
#include "format/amount.h"
#include "format/file_name.h"
#include "format/process_list.h"
#include "format/ranking.h"
#include "format/writers.h"
#include "profile/merge.h"

enum {
	SHORT_WINDOW = 1,
	USUAL_WINDOW = 5,
	LONG_WINDOW = TOP_HISTORY_LENGTH,
};

static void row_clear(gpointer row)
{
	g_free(((struct top_row *)row)->name);
}

static GArray *rows_new(void)
{
	GArray *rows = g_array_new(false, false, sizeof(struct top_row));

	g_array_set_clear_func(rows, row_clear);
	return rows;
}

TopModel *top_model_new(const struct view_options *options)
{
	TopModel *model = g_new(TopModel, 1);

	*model = (TopModel){ .window = USUAL_WINDOW,
		             .search = g_string_new(nullptr),
		             .pid = -1,
		             .callees = rows_new(),
		             .rows = rows_new(),
		             .options = options };
	return model;
}

void top_model_free(TopModel *model)
{
	g_string_free(model->search, true);
	g_array_unref(model->callees);
	g_array_unref(model->rows);
	view_free(model->view);
	g_queue_clear_full(&model->history, (GDestroyNotify)profile_unref);
	g_queue_clear_full(&model->frozen, (GDestroyNotify)profile_unref);
	profile_unref(model->merged);
	g_free(model->followed);
	g_free(model);
}

void top_model_add(TopModel *model, Profile *snapshot)
{
	g_queue_push_head(&model->history, snapshot);
	if (model->history.length > LONG_WINDOW)
		profile_unref(g_queue_pop_tail(&model->history));
	if (!model->is_paused)
		g_clear_pointer(&model->merged, profile_unref);
}

static Profile *merge_window(const TopModel *model)
{
	const GList *link = (model->is_paused ? &model->frozen : &model->history)->head;
	Profile *merged = link ? profile_new() : nullptr;

	/* The snapshots of one run have the same events, so they always merge. */
	for (guint i = 0; link && i < model->window; i++, link = link->next)
		profile_merge(merged, link->data, nullptr);
	return merged;
}

static void add_row(TopModel *model, struct top_row row)
{
	if (strcasestr(row.name, model->search->str))
		g_array_append_val(model->rows, row);
	else
		row_clear(&row);
}

static void list_processes(TopModel *model)
{
	g_autoptr(ProcessList) processes = process_list_rank(model->view, model->series);
	int64_t whole = view_total(model->view, model->series);

	for (size_t i = 0; i < processes->count; i++) {
		const struct listed_process *process = &processes->items[i];

		add_row(model,
		        (struct top_row){ .name = g_strdup_printf("%s (%" PRId64 ")", process->name,
		                                                  process->pid),
		                          .module = "",
		                          .pid = process->pid,
		                          .self = percent_of(process->value, whole) });
	}
}

static void list_costs(TopModel *model, struct cost *costs, bool by_total, int64_t whole)
{
	size_t count = costs_rank(model->view, costs, by_total);

	for (const struct cost *cost = costs; cost < costs + count; cost++) {
		const struct view_frame *frame = view_frame(model->view, cost->frame);

		add_row(model, (struct top_row){ .name = g_strdup(frame->name),
		                                 .kind = frame->kind,
		                                 .module = frame_module(model->view, cost->frame),
		                                 .self = percent_of(cost->self, whole),
		                                 .total = percent_of(cost->total, whole) });
	}
}

static void list_functions(TopModel *model)
{
	g_autofree struct cost *costs = costs_by_frame(model->view, model->series);

	if (model->list == TOP_FUNCTIONS) {
		list_costs(model, costs, model->by_total, view_total(model->view, model->series));
		return;
	}

	const struct top_row *callee =
		&g_array_index(model->callees, struct top_row, model->callees->len - 1);

	for (uint32_t i = 0; i < view_frame_count(model->view); i++) {
		const struct view_frame *frame = view_frame(model->view, i);

		if (frame->kind != callee->kind || strcmp(frame->name, callee->name) != 0)
			continue;

		g_autofree struct cost *callers = costs_of_callers(model->view, model->series, i);

		list_costs(model, callers, true, costs[i].total);
	}
}

static void follow_cursor(TopModel *model)
{
	for (guint i = 0; model->followed && i < model->rows->len; i++) {
		if (strcmp(g_array_index(model->rows, struct top_row, i).name, model->followed) ==
		    0) {
			model->cursor = i;
			return;
		}
	}
	model->cursor = MIN(model->cursor, MAX(model->rows->len, 1) - 1);
}

void top_model_refresh(TopModel *model)
{
	g_array_set_size(model->rows, 0);
	g_clear_pointer(&model->view, view_free);
	if (!model->merged)
		model->merged = merge_window(model);
	/* The options were checked against these events before the run. */
	if (model->merged)
		model->view = view_new(model->merged, model->options, PROFILE_NONE, nullptr);
	if (!model->view)
		return;

	size_t count;
	const struct series *series = view_series(model->view, &count);

	model->series = series[model->event % count];
	if (model->pid >= 0)
		view_keep_process(model->view, model->pid);
	if (model->list == TOP_PROCESSES)
		list_processes(model);
	else
		list_functions(model);
	follow_cursor(model);
}

void top_model_toggle_pause(TopModel *model)
{
	model->is_paused = !model->is_paused;
	g_queue_clear_full(&model->frozen, (GDestroyNotify)profile_unref);
	for (GList *link = model->history.head; model->is_paused && link; link = link->next)
		g_queue_push_tail(&model->frozen, profile_ref(link->data));
	g_clear_pointer(&model->merged, profile_unref);
	top_model_refresh(model);
}

void top_model_next_window(TopModel *model)
{
	model->window = model->window == USUAL_WINDOW  ? LONG_WINDOW
	                : model->window == LONG_WINDOW ? SHORT_WINDOW
	                                               : USUAL_WINDOW;
	g_clear_pointer(&model->merged, profile_unref);
	top_model_refresh(model);
}

/* Takes `followed`. */
static void switch_list(TopModel *model, enum top_list list, char *followed)
{
	model->list = list;
	model->cursor = 0;
	g_string_truncate(model->search, 0);
	g_free(model->followed);
	model->followed = followed;
	top_model_refresh(model);
}

void top_model_show(TopModel *model, enum top_list list)
{
	model->pid = -1;
	g_array_set_size(model->callees, 0);
	switch_list(model, list, nullptr);
}

void top_model_enter(TopModel *model)
{
	if (model->rows->len == 0)
		return;

	struct top_row row = g_array_index(model->rows, struct top_row, model->cursor);

	if (model->list == TOP_PROCESSES) {
		model->pid = row.pid;
		switch_list(model, TOP_FUNCTIONS, nullptr);
		return;
	}
	row.name = g_strdup(row.name);
	row.module = nullptr;
	g_array_append_val(model->callees, row);
	switch_list(model, TOP_CALLERS, nullptr);
}

void top_model_go_back(TopModel *model)
{
	guint depth = model->callees->len;

	if (model->search->len > 0) {
		switch_list(model, model->list, nullptr);
	} else if (depth > 0) {
		char *callee =
			g_strdup(g_array_index(model->callees, struct top_row, depth - 1).name);

		g_array_set_size(model->callees, depth - 1);
		switch_list(model, depth > 1 ? TOP_CALLERS : TOP_FUNCTIONS, callee);
	} else {
		top_model_show(model, model->pid >= 0 ? TOP_PROCESSES : TOP_FUNCTIONS);
	}
}

void top_model_move(TopModel *model, int rows)
{
	int64_t last = (int64_t)model->rows->len - 1;

	if (last < 0)
		return;
	model->cursor = CLAMP((int64_t)model->cursor + rows, 0, last);
	g_free(model->followed);
	/* At the top, the cursor stays on whatever is hottest. */
	model->followed =
		model->cursor
			? g_strdup(g_array_index(model->rows, struct top_row, model->cursor).name)
			: nullptr;
}

char *top_model_save(const TopModel *model, GError **error)
{
	if (!model->view) {
		(void)fail(error, "nothing to save yet; wait for the first samples");
		return nullptr;
	}

	g_autofree char *path = file_name_invent(".pb.gz");
	g_autoptr(AtomicFile) file = atomic_file_open(path, error);

	if (!file)
		return nullptr;
	pprof_write(model->view, atomic_file_stream(file));
	return atomic_file_commit(file, error) ? g_steal_pointer(&path) : nullptr;
}
