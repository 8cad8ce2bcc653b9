/*
 * The page is web/page.html with its style, its data and its scripts. web/model.js reads the data.
 */
#include <string.h>

#include "base/clock.h"
#include "format/amount.h"
#include "format/caption.h"
#include "format/json.h"
#include "format/paths.h"
#include "format/process_list.h"
#include "format/ranking.h"
#include "format/writers.h"
#include "profile/interner.h"

static const char page_markup[] = {
#embed "web/page.html" suffix(, 0)
};
static const char page_style[] = {
#embed "web/page.css" suffix(, 0)
};
static const char page_scripts[] = {
#embed "web/model.js" suffix(, )
#embed "web/paint.js" suffix(, )
#embed "web/flame.js" suffix(, )
#embed "web/table.js" suffix(, )
#embed "web/strip.js" suffix(, )
#embed "web/page.js" suffix(, 0)
};

#define INSERTION_POINT "</body>"

struct interval {
	int64_t start;
	int64_t duration;
};

struct page {
	const View *view;
	const Profile *profile;
	FILE *out;
	ProcessList *processes;
	Interner *intervals;
	uint32_t *interval_of_labels;
	Interner *paths;
};

static json_t *describe_frames(const struct page *page)
{
	json_t *frames = json_array();

	for (uint32_t i = 0; i < view_frame_count(page->view); i++) {
		const struct view_frame *frame = view_frame(page->view, i);

		json_array_append_new(frames,
		                      json_pack("[ssss]", frame->name, frame_kind_name(frame->kind),
		                                frame_module(page->view, i),
		                                profile_string(page->profile, frame->file)));
	}
	return frames;
}

static json_t *describe_processes(const struct page *page)
{
	json_t *list = json_array();

	for (size_t i = 0; i < page->processes->count; i++)
		json_array_append_new(list,
		                      json_pack("{ss sI}", "name", page->processes->items[i].name,
		                                "pid", (json_int_t)page->processes->items[i].pid));
	return list;
}

/* Fills page->interval_of_labels too. Times are in seconds from the start of the run. */
static json_t *describe_intervals(struct page *page)
{
	json_t *list = json_array();

	for (uint32_t set = 0; set < profile_labels_count(page->profile); set++) {
		const struct profile_label *start =
			profile_find_label(page->profile, set, LABEL_INTERVAL_START);
		const struct profile_label *duration =
			profile_find_label(page->profile, set, LABEL_INTERVAL_DURATION);

		page->interval_of_labels[set] = PROFILE_NONE;
		if (!start || !duration)
			continue;

		const struct interval interval = { start->number, duration->number };
		long double since = (long double)interval.start - view_run(page->view)->start;

		page->interval_of_labels[set] =
			interner_add(page->intervals, &interval, sizeof(interval));
		if (page->interval_of_labels[set] == json_array_size(list))
			json_array_append_new(list,
			                      json_pack("{sf sf}", "start",
			                                (double)since / NS_PER_SECOND, "duration",
			                                (double)interval.duration / NS_PER_SECOND));
	}
	return list;
}

static json_t *describe_event(const struct page *page, struct series series)
{
	const struct profile_event *event = profile_event(page->profile, series.event);
	g_autofree char *losses = caption_of_losses(page->view, series.event);
	g_autofree char *caption = caption_of_series(page->view, series);
	json_t *columns = json_array();

	for (const struct profile_column *c = event->columns;
	     c < event->columns + event->column_count; c++)
		json_array_append_new(columns,
		                      json_pack("{ss ss sf ss}", "name", c->name, "unit", c->unit,
		                                "scale", c->scale, "noun", amount_noun(c)));
	return json_pack("{ss ss ss? sb si so}", "name", event->name, "caption", caption, "losses",
	                 losses, "accounted", event->accounting.seen > 0, "shown", series.column,
	                 "columns", columns);
}

static int64_t index_or_none(uint32_t index)
{
	return index == PROFILE_NONE ? -1 : (int64_t)index;
}

/* For each row: its path, process and interval, whether it is off the CPU, and its values. */
static void write_rows(struct page *page, uint32_t event)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
	size_t count;
	const uint32_t *rows = view_rows(page->view, event, &count);

	for (size_t i = 0; i < count; i++) {
		uint32_t labels = profile_row(page->profile, rows[i])->labels;

		view_row_frames(page->view, rows[i], frames);
		json_write_element(
			i == 0,
			interner_add(page->paths, frames->data, frames->len * sizeof(uint32_t)),
			page->out);
		json_write_element(false, index_or_none(page->processes->of_labels[labels]),
		                   page->out);
		json_write_element(false, index_or_none(page->interval_of_labels[labels]),
		                   page->out);
		json_write_element(false, view_row_is_off_cpu(page->view, rows[i]), page->out);
		for (uint32_t c = 0; c < profile_event(page->profile, event)->column_count; c++)
			json_write_element(false, profile_row_values(page->profile, rows[i])[c],
			                   page->out);
	}
}

static struct path path_at(const struct page *page, uint32_t id)
{
	return (struct path){ .frames = interner_data(page->paths, id),
		              .depth = interner_size(page->paths, id) / sizeof(uint32_t),
		              .value = id };
}

/*
 * For each path: its number, how many frames it shares with the one before, how many more, and
 * those.
 */
static void write_paths(const struct page *page)
{
	g_autofree struct path *items = g_new(struct path, interner_count(page->paths) + 1);
	Paths paths = { items, interner_count(page->paths) };

	for (uint32_t id = 0; id < paths.count; id++)
		items[id] = path_at(page, id);
	paths_sort_by_frame(&paths);
	for (size_t i = 0; i < paths.count; i++) {
		const struct path *path = &items[i];
		uint32_t shared = 0;

		while (i > 0 && shared < MIN(path->depth, path[-1].depth) &&
		       path->frames[shared] == path[-1].frames[shared])
			shared++;
		json_write_element(i == 0, path->value, page->out);
		json_write_element(false, shared, page->out);
		json_write_element(false, path->depth - shared, page->out);
		for (uint32_t f = shared; f < path->depth; f++)
			json_write_element(false, path->frames[f], page->out);
	}
}

static void write_data(struct page *page)
{
	const struct profile_run *run = view_run(page->view);
	size_t count;
	const struct series *series = view_series(page->view, &count);
	json_t *events = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(events, describe_event(page, series[i]));
	fputs("{\"about\":", page->out);
	json_write_new(json_pack("{sf sf sb so so so so}", "start",
	                         (double)run->start / NS_PER_SECOND, "duration",
	                         (double)run->duration / NS_PER_SECOND, "isComparison",
	                         run->is_comparison, "events", events, "frames",
	                         describe_frames(page), "processes", describe_processes(page),
	                         "intervals", describe_intervals(page)),
	               page->out);
	fputs(",\n\"rows\":[", page->out);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? ",[" : "[", page->out);
		write_rows(page, series[i].event);
		fputs("]\n", page->out);
	}
	fputs("],\"paths\":[", page->out);
	write_paths(page);
	fputs("]}", page->out);
}

void html_write(const View *view, FILE *out)
{
	const Profile *profile = view_profile(view);
	g_autoptr(ProcessList) processes = process_list_new(profile);
	g_autoptr(Interner) intervals = interner_new();
	g_autoptr(Interner) paths = interner_new();
	g_autofree uint32_t *interval_of_labels =
		g_new(uint32_t, profile_labels_count(profile) + 1);
	struct page page = { view, profile, out, processes, intervals, interval_of_labels, paths };
	const char *rest = strstr(page_markup, INSERTION_POINT);

	fprintf(out, "%.*s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
	        (int)(rest - page_markup), page_markup, page_style);
	write_data(&page);
	fprintf(out, "</script>\n<script>\n%s</script>\n%s", page_scripts, rest);
}
