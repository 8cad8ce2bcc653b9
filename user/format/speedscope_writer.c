/* https://www.speedscope.app/file-format-schema.json. Numbers are streamed: there are millions. */
#include <string.h>

#include "format/amount.h"
#include "format/json.h"
#include "format/paths.h"
#include "format/writers.h"

static void write_frames(const View *view, FILE *out)
{
	json_t *frames = json_array();

	for (uint32_t i = 0; i < view_frame_count(view); i++) {
		const struct view_frame *frame = view_frame(view, i);
		const char *file =
			frame->file ? profile_string(view_profile(view), frame->file) : nullptr;

		json_array_append_new(frames,
		                      json_pack("{ss+ ss*}", "name", frame->name,
		                                frame_kind_suffix(frame->kind), "file", file));
	}
	json_write_new(frames, out);
}

static void write_series(const View *view, struct series series, FILE *out)
{
	g_autoptr(Paths) paths = paths_collect(view, series);
	const struct profile_column *column = view_column(view, series);
	const char *unit = strcmp(column->unit, "bytes") == 0 ? "bytes" : "none";
	int64_t total = 0;

	paths_keep_positive(paths);
	paths_sort_by_frame(paths);
	fputs("{\"type\":\"sampled\",\"name\":", out);
	json_write_new(json_string(profile_event(view_profile(view), series.event)->name), out);
	fprintf(out, ",\"unit\":\"%s\",\"samples\":[",
	        column_is_time(column) ? "microseconds" : unit);
	for (size_t i = 0; i < paths->count; i++) {
		fputs(i ? ",\n[" : "\n[", out);
		for (uint32_t f = 0; f < paths->items[i].depth; f++)
			json_write_element(f == 0, paths->items[i].frames[f], out);
		fputc(']', out);
	}
	fputs("],\n\"weights\":[", out);
	for (size_t i = 0; i < paths->count; i++) {
		fprintf(out, "%s%s", i ? "," : "",
		        amount_plain(column, paths->items[i].value).text);
		total = value_add(total, paths->items[i].value);
	}
	fprintf(out, "],\"startValue\":0,\"endValue\":%s}", amount_plain(column, total).text);
}

void speedscope_write(const View *view, FILE *out)
{
	size_t count;
	const struct series *series = view_series(view, &count);

	fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
	      "\"exporter\":\"hybtrace\",\"shared\":{\"frames\":",
	      out);
	write_frames(view, out);
	fputs("},\n\"profiles\":[", out);
	for (size_t i = 0; i < count; i++) {
		if (i > 0)
			fputc(',', out);
		write_series(view, series[i], out);
	}
	fputs("]}\n", out);
}
