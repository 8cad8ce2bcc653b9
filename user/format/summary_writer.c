#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "format/amount.h"
#include "format/caption.h"
#include "format/comparison.h"
#include "format/paths.h"
#include "format/process_list.h"
#include "format/ranking.h"
#include "format/writers.h"

enum {
	BRIEF_FUNCTIONS = 15,
	BRIEF_PROCESSES = 5,
	STACKS_SHOWN = 5,
	FRAMES_SHOWN = 6,
	AMOUNT_WIDTH = 13,
	MAX_MODULE_WIDTH = 26,
	MIN_SCREEN_WIDTH = 40,
};

struct page {
	const View *view;
	FILE *out;
	size_t width; /* in characters */
	size_t max_functions;
	size_t max_processes;
	GString *line;
};

static void end_line(struct page *page)
{
	char *text = g_strchomp(page->line->str);

	if ((size_t)g_utf8_strlen(text, -1) > page->width)
		fprintf(page->out, "%.*s...\n",
		        (int)(g_utf8_offset_to_pointer(text, (glong)page->width - 3) - text), text);
	else
		fprintf(page->out, "%s\n", text);
	g_string_truncate(page->line, 0);
}

#define put(page, ...) g_string_append_printf((page)->line, __VA_ARGS__)
#define put_line(page, ...) (put(page, __VA_ARGS__), end_line(page))

static void put_frame(struct page *page, uint32_t id)
{
	const struct view_frame *frame = view_frame(page->view, id);

	put(page, "%s%s", frame->name, frame_kind_suffix(frame->kind));
}

static void put_padded(struct page *page, const char *text, glong width)
{
	g_autofree char *cut = g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), width));

	put(page, "%s%*s", cut, (int)(width - g_utf8_strlen(cut, -1)), "");
}

static void put_rest(struct page *page, size_t count, size_t shown)
{
	if (count > shown)
		put_line(page, "  and %s more", amount_of_count(count - shown).text);
}

static const char *heading_of(const struct profile_column *column)
{
	if (strcmp(column->name, COLUMN_SAMPLES) == 0)
		return "Samples";
	return column_is_time(column) ? "Time" : "Count";
}

/* Finds `counter` among the columns of any event, however its PMU and modifiers are spelled. */
static bool find_counter(const View *view, const char *counter, struct series *series)
{
	g_autofree char *pattern = g_strdup_printf("(^|/)(cpu-)?%s($|[:/])", counter);

	for (series->event = 0; series->event < profile_event_count(view_profile(view));
	     series->event++) {
		const struct profile_event *event =
			profile_event(view_profile(view), series->event);

		for (series->column = 0; series->column < event->column_count; series->column++) {
			if (view_has_event(view, series->event) &&
			    strstr(event->columns[series->column].name, counter) &&
			    g_regex_match_simple(pattern, event->columns[series->column].name, 0,
			                         0))
				return true;
		}
	}
	return false;
}

/* The columns that follow a function's own cost. */
struct extras {
	struct cost *cycles;
	struct cost *instructions;
	struct cost *members[PROFILE_MAX_COLUMNS];
	glong module_width;
};

static struct extras extras_new(const View *view, struct series series, const struct cost *ranked,
                                size_t shown)
{
	const struct profile_event *event = profile_event(view_profile(view), series.event);
	struct extras extras = {};
	struct series cycles, instructions;

	if (find_counter(view, "cycles", &cycles) &&
	    find_counter(view, "instructions", &instructions) &&
	    (series.event == cycles.event || series.event == instructions.event)) {
		extras.cycles = costs_by_frame(view, cycles);
		extras.instructions = costs_by_frame(view, instructions);
	}
	for (uint32_t column = 1; event->column_count > 2 && column < event->column_count;
	     column++) {
		if (column != series.column)
			extras.members[column] =
				costs_by_frame(view, (struct series){ series.event, column });
	}
	for (size_t i = 0; i < shown; i++) {
		glong width = g_utf8_strlen(frame_module(view, ranked[i].frame), -1);

		if (width > 0)
			extras.module_width =
				CLAMP(MAX(width, extras.module_width), 4, MAX_MODULE_WIDTH);
	}
	return extras;
}

static void extras_clear(struct extras *extras)
{
	g_free(extras->cycles);
	g_free(extras->instructions);
	for (size_t i = 0; i < PROFILE_MAX_COLUMNS; i++)
		g_free(extras->members[i]);
}

/* With PROFILE_NONE for the frame, the headings. */
static void put_extras(struct page *page, const struct extras *extras,
                       const struct profile_event *event, uint32_t frame)
{
	bool is_heading = frame == PROFILE_NONE;

	for (uint32_t i = 0; i < event->column_count; i++) {
		const struct profile_column *column = &event->columns[i];

		if (extras->members[i])
			put(page, " %*s", MAX(AMOUNT_WIDTH, (int)strlen(column->name)),
			    is_heading
			            ? column->name
			            : amount_readable(column, extras->members[i][frame].self).text);
	}
	if (extras->cycles && !is_heading && extras->cycles[frame].self > 0)
		put(page, " %5.2f",
		    (double)extras->instructions[frame].self / (double)extras->cycles[frame].self);
	else if (extras->cycles)
		put(page, " %5s", is_heading ? "IPC" : "-");
	if (extras->module_width > 0) {
		put(page, "  ");
		put_padded(page, is_heading ? "File" : frame_module(page->view, frame),
		           extras->module_width);
	}
	put(page, "  ");
}

static void write_functions(struct page *page, struct series series, int64_t whole)
{
	const struct profile_event *event = profile_event(view_profile(page->view), series.event);
	const struct profile_column *column = view_column(page->view, series);
	g_autofree struct cost *costs = costs_by_frame(page->view, series);
	size_t count = costs_rank(page->view, costs, false);
	size_t shown = MIN(count, page->max_functions);
	struct extras extras = extras_new(page->view, series, costs, shown);

	end_line(page);
	put(page, "%7s %7s %*s", "Self", "Total", AMOUNT_WIDTH, heading_of(column));
	put_extras(page, &extras, event, PROFILE_NONE);
	put_line(page, "Function");
	for (const struct cost *cost = costs; cost < costs + shown; cost++) {
		put(page, "%6.1f%% %6.1f%% %*s", percent_of(cost->self, whole),
		    percent_of(cost->total, whole), AMOUNT_WIDTH,
		    amount_readable(column, cost->self).text);
		put_extras(page, &extras, event, cost->frame);
		put_frame(page, cost->frame);
		end_line(page);
	}
	put_rest(page, count, shown);
	extras_clear(&extras);
}

static int compare_paths(const void *left, const void *right, void *view)
{
	const struct path *a = left;
	const struct path *b = right;

	if (a->value != b->value)
		return a->value < b->value ? 1 : -1;
	for (uint32_t i = 0; i < MIN(a->depth, b->depth); i++) {
		if (a->frames[i] != b->frames[i])
			return view_compare_frames(view, a->frames[i], b->frames[i]);
	}
	return (a->depth > b->depth) - (a->depth < b->depth);
}

/* Moves the dearest few to the front, in order, without sorting the rest. */
static size_t pick_dearest(const View *view, Paths *paths)
{
	size_t count = MIN(paths->count, STACKS_SHOWN);

	for (size_t place = 0; place < count; place++) {
		for (size_t i = place + 1; i < paths->count; i++) {
			const struct path other = paths->items[i];

			if (compare_paths(&other, &paths->items[place], (void *)view) < 0) {
				paths->items[i] = paths->items[place];
				paths->items[place] = other;
			}
		}
	}
	return count;
}

static void put_callers(struct page *page, const struct path *path)
{
	uint32_t left = path->depth;

	for (int shown = 0; left > 0 && shown < FRAMES_SHOWN; shown++) {
		uint32_t frame = path->frames[--left];
		uint32_t repeats = 1;

		for (; left > 0 && path->frames[left - 1] == frame; left--)
			repeats++;
		put_frame(page, frame);
		if (repeats > 1)
			put(page, " x%u", repeats);
		if (left > 0)
			put(page, " < ");
	}
	if (left > 0)
		put(page, "...");
}

static void write_stacks(struct page *page, Paths *paths, int64_t whole)
{
	size_t count = pick_dearest(page->view, paths);

	if (count == 0 || paths->items[0].depth < 2)
		return;
	end_line(page);
	put_line(page, "%7s  Hottest stacks (function < its caller)", "Share");
	while (count > 1 && percent_of(paths->items[count - 1].value, whole) < 1)
		count--;
	for (size_t i = 0; i < count; i++) {
		put(page, "%6.1f%%  ", percent_of(paths->items[i].value, whole));
		put_callers(page, &paths->items[i]);
		end_line(page);
	}
}

static void write_processes(struct page *page, struct series series, int64_t whole)
{
	g_autoptr(ProcessList) processes = process_list_rank(page->view, series);
	size_t shown = MIN(processes->count, page->max_processes);

	if (processes->count < 2)
		return;
	end_line(page);
	put_line(page, "%7s  Process", "Share");
	for (const struct listed_process *process = processes->items;
	     process < processes->items + shown; process++) {
		put(page, "%6.1f%%  %s", percent_of(process->value, whole), process->name);
		if (process->pid >= 0)
			put(page, " (%" PRId64 ")", process->pid);
		end_line(page);
	}
	put_rest(page, processes->count, shown);
}

static void write_ranking(struct page *page, struct series series)
{
	g_autoptr(Paths) paths = paths_collect(page->view, series);
	int64_t whole = view_total(page->view, series);
	int64_t off_cpu = 0;

	if (paths->count == 0)
		return;
	for (size_t i = 0; i < paths->count; i++)
		off_cpu = value_add(off_cpu, paths->items[i].part);
	if (off_cpu > 0 && off_cpu < whole)
		put_line(page, "%.1f%% on a CPU, %.1f%% waiting", 100 - percent_of(off_cpu, whole),
		         percent_of(off_cpu, whole));
	write_functions(page, series, whole);
	write_stacks(page, paths, whole);
	write_processes(page, series, whole);
}

/* A function's shares of each run, in percent. */
struct change {
	uint32_t frame;
	double self_before, self_after;
	double total_before, total_after;
};

static int compare_changes(const void *left, const void *right, void *view)
{
	const struct change *a = left;
	const struct change *b = right;
	double self = fabs(b->self_after - b->self_before) - fabs(a->self_after - a->self_before);
	double total =
		fabs(b->total_after - b->total_before) - fabs(a->total_after - a->total_before);

	if (self != 0 || total != 0)
		return (self != 0 ? self : total) < 0 ? -1 : 1;
	return view_compare_frames(view, a->frame, b->frame);
}

static void write_changes(struct page *page, uint32_t event)
{
	const struct series old = { event, COMPARISON_BEFORE };
	const struct series new = { event, COMPARISON_AFTER };
	int64_t old_whole = view_total(page->view, old);
	int64_t new_whole = view_total(page->view, new);
	g_autofree struct cost *before = costs_by_frame(page->view, old);
	g_autofree struct cost *after = costs_by_frame(page->view, new);
	g_autofree struct change *changes = g_new(struct change, view_frame_count(page->view) + 1);
	size_t count = 0;

	for (uint32_t i = 0; i < view_frame_count(page->view); i++) {
		if (before[i].total || after[i].total)
			changes[count++] =
				(struct change){ i, percent_of(before[i].self, old_whole),
				                 percent_of(after[i].self, new_whole),
				                 percent_of(before[i].total, old_whole),
				                 percent_of(after[i].total, new_whole) };
	}
	qsort_r(changes, count, sizeof(*changes), compare_changes, (void *)page->view);
	end_line(page);
	put_line(page, "%-25s%s", "--------- Self --------", "-------- Total --------");
	put_line(page, "%7s %7s %7s  %7s %7s %7s  Function", "Change", "Before", "After", "Change",
	         "Before", "After");
	for (const struct change *c = changes; c < changes + MIN(count, page->max_functions); c++) {
		put(page, "%+6.1f%% %6.1f%% %6.1f%%  %+6.1f%% %6.1f%% %6.1f%%  ",
		    c->self_after - c->self_before, c->self_before, c->self_after,
		    c->total_after - c->total_before, c->total_before, c->total_after);
		put_frame(page, c->frame);
		put_line(page, "%s",
		         c->total_before == 0  ? " (new)"
		         : c->total_after == 0 ? " (gone)"
		                               : "");
	}
	put_rest(page, count, page->max_functions);
}

static void write_page(struct page page)
{
	g_autoptr(GString) line = g_string_new(nullptr);
	size_t count;
	const struct series *series = view_series(page.view, &count);
	bool after_table = false;

	page.line = line;
	for (size_t i = 0; i < count; i++) {
		g_autofree char *caption = caption_of_series(page.view, series[i]);
		g_autofree char *losses = caption_of_losses(page.view, series[i].event);

		if (after_table)
			end_line(&page);
		after_table = view_total(page.view, series[i]) != 0;
		put_line(&page, "%s", caption);
		if (losses)
			put_line(&page, "%s", losses);
		if (view_run(page.view)->is_comparison)
			write_changes(&page, series[i].event);
		else
			write_ranking(&page, series[i]);
	}
}

void summary_write(const View *view, FILE *out)
{
	write_page((struct page){ view, out, SIZE_MAX, SIZE_MAX, SIZE_MAX });
}

void summary_write_brief(const View *view, FILE *out)
{
	struct winsize screen = {};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
	write_page((struct page){ view, out,
	                          screen.ws_col >= MIN_SCREEN_WIDTH ? screen.ws_col : SIZE_MAX,
	                          BRIEF_FUNCTIONS, BRIEF_PROCESSES });
}
