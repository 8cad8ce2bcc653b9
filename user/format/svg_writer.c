#include <math.h>
#include <string.h>

#include "format/amount.h"
#include "format/caption.h"
#include "format/comparison.h"
#include "format/flame.h"
#include "format/writers.h"

static const char svg_style[] = {
#embed "web/svg.css" suffix(, 0)
};
static const char svg_script[] = {
#embed "web/svg.js" suffix(, 0)
};

/* In pixels. The script fits names to boxes by the same rule as write_name(). */
enum {
	WIDTH = 1200,
	MARGIN = 12,
	GRAPH_WIDTH = WIDTH - 2 * MARGIN,
	ROW = 17,
	TOP_BAR = 48,
	CAPTION = 34,
	TEXT_INSET = 3,
};
#define CHARACTER_WIDTH 6.7
#define MIN_BOX_WIDTH 0.1

struct colour {
	double red, green, blue;
};

/* Each name gets its own shade between the two. */
struct shades {
	const char *meaning;
	struct colour from, to;
};

static const struct shades kind_shades[] = {
	[FRAME_USER] = { "user", { 247, 150, 92 }, { 252, 208, 112 } },
	[FRAME_KERNEL] = { "kernel", { 196, 160, 232 }, { 226, 186, 236 } },
	[FRAME_JIT] = { "JIT or interpreted", { 128, 202, 120 }, { 182, 222, 130 } },
	[FRAME_INLINED] = { "inlined", { 250, 224, 170 }, { 252, 238, 196 } },
	[FRAME_MARKER] = { "incomplete", { 240, 150, 160 }, { 240, 150, 160 } },
	[FRAME_LABEL] = { nullptr, { 208, 213, 221 }, { 222, 226, 232 } },
};
static const struct shades off_cpu_shades = { "off CPU", { 120, 176, 240 }, { 162, 208, 248 } };
static const struct shades grown = { "grew, or new", { 232, 232, 232 }, { 244, 96, 88 } };
static const struct shades shrunk = { "shrank, or gone", { 232, 232, 232 }, { 88, 150, 244 } };

struct graph {
	const View *view;
	struct series series;
	GArray *boxes;
	uint32_t rows;
};

static void write_escaped(const char *text, gssize length, FILE *out)
{
	g_autofree char *escaped = g_markup_escape_text(text, length);

	fputs(escaped, out);
}

static void write_rectangle(double x, int y, double width, const struct shades *shades, double mix,
                            FILE *out)
{
	const struct colour *a = &shades->from;
	const struct colour *b = &shades->to;

	fprintf(out,
	        "<rect x=\"%.4f\" y=\"%d\" width=\"%.4f\" height=\"%d\" fill=\"#%02x%02x%02x\"/>",
	        x, y, width, ROW - 1, (int)(a->red + (b->red - a->red) * mix),
	        (int)(a->green + (b->green - a->green) * mix),
	        (int)(a->blue + (b->blue - a->blue) * mix));
}

static void write_name(const char *name, double x, int y, double width, FILE *out)
{
	glong room = (glong)((width - 2 * TEXT_INSET) / CHARACTER_WIDTH);

	fprintf(out, "<text x=\"%.1f\" y=\"%d\">", x + TEXT_INSET, y + ROW - 5);
	if (g_utf8_strlen(name, -1) <= room) {
		write_escaped(name, -1, out);
	} else if (room >= 3) {
		write_escaped(name, g_utf8_offset_to_pointer(name, room - 1) - name, out);
		fputs("\u2026", out);
	}
	fputs("</text>", out);
}

static void write_amounts(const struct graph *graph, const struct flame_box *box, int64_t whole,
                          FILE *out)
{
	const struct profile_column *column = view_column(graph->view, graph->series);
	const char *noun = amount_noun(column);

	if (view_run(graph->view)->is_comparison) {
		double before = comparison_percent(box->value - box->part);
		double after = comparison_percent(box->part);

		fprintf(out, "%.2f%% before, %.2f%% after, %+.2f", before, after, after - before);
		return;
	}
	fprintf(out, "%s%s", amount_readable(column, box->value).text, *noun ? " " : "");
	write_escaped(noun, -1, out);
	fprintf(out, ", %.2f%%", percent_of(box->value, whole));
	if (box->part > 0 && box->part < box->value)
		fprintf(out, ", %.1f%% of it off CPU", percent_of(box->part, box->value));
}

static void write_box(const struct graph *graph, const struct flame_box *box, int y, FILE *out)
{
	static const struct view_frame root = { "all", FRAME_LABEL };
	const struct view_frame *frame =
		box->frame == PROFILE_NONE ? &root : view_frame(graph->view, box->frame);
	int64_t whole = g_array_index(graph->boxes, struct flame_box, 0).value;
	double x = MARGIN + GRAPH_WIDTH * percent_of(box->start, whole) / 100;
	double width = GRAPH_WIDTH * percent_of(box->value, whole) / 100;
	double part = CLAMP(percent_of(box->part, box->value) / 100, 0, 1);
	double shade = g_str_hash(frame->name) % 97 / 96.0;

	fputs("<g><title>", out);
	write_escaped(frame->name, -1, out);
	fprintf(out, "%s (", frame_kind_suffix(frame->kind));
	write_amounts(graph, box, whole, out);
	fputs(")</title>", out);
	if (view_run(graph->view)->is_comparison) {
		write_rectangle(x, y, width, part > 0.5 ? &grown : &shrunk,
		                pow(fabs(2 * part - 1), 0.7), out);
	} else {
		write_rectangle(x, y, width, &kind_shades[frame->kind], shade, out);
		if (part > 0)
			write_rectangle(x + width * (1 - part), y, width * part, &off_cpu_shades,
			                frame->kind == FRAME_KERNEL ? 0 : 0.5 + shade / 2, out);
	}
	write_name(frame->name, x, y, width, out);
	fputs("</g>\n", out);
}

static int graph_height(const struct graph *graph)
{
	return CAPTION + (int)graph->rows * ROW;
}

static void write_graph(const struct graph *graph, int top, FILE *out)
{
	g_autofree char *caption = caption_of_series(graph->view, graph->series);
	g_autofree char *losses = caption_of_losses(graph->view, graph->series.event);

	fprintf(out, "<text class=\"caption\" x=\"%d\" y=\"%d\">", MARGIN, top + CAPTION - 12);
	write_escaped(caption, -1, out);
	if (losses)
		fprintf(out, " <tspan class=\"losses\">%s</tspan>", losses);
	fputs("</text>\n<g class=\"graph\">\n", out);
	for (guint i = 0; graph->rows > 0 && i < graph->boxes->len; i++) {
		const struct flame_box *box = &g_array_index(graph->boxes, struct flame_box, i);

		write_box(graph, box, top + CAPTION + (int)box->depth * ROW, out);
	}
	fputs("</g>\n", out);
}

static void write_key(const struct shades *shades, double mix, double *x, FILE *out)
{
	write_rectangle(*x, 9, ROW - 1, shades, mix, out);
	fprintf(out, "<text x=\"%.0f\" y=\"21\">%s</text>\n", *x + ROW + 4, shades->meaning);
	*x += 2.2 * ROW + CHARACTER_WIDTH * (double)strlen(shades->meaning);
}

/* Explains only the colours that are there. */
static void write_legend(const View *view, const struct graph *graphs, size_t count, FILE *out)
{
	bool has_kind[G_N_ELEMENTS(kind_shades)] = { false };
	bool has_off_cpu = false;
	double x = MARGIN;

	if (view_run(view)->is_comparison) {
		write_key(&grown, 1, &x, out);
		write_key(&shrunk, 1, &x, out);
		fprintf(out, "<text x=\"%.0f\" y=\"21\">width: share before + share after</text>\n",
		        x);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		const struct flame_box *boxes = (const void *)graphs[i].boxes->data;

		has_off_cpu |= boxes[0].part > 0;
		for (guint b = 1; b < graphs[i].boxes->len; b++)
			has_kind[view_frame(view, boxes[b].frame)->kind] |=
				boxes[b].part < boxes[b].value;
	}
	for (size_t kind = 0; kind < G_N_ELEMENTS(kind_shades); kind++) {
		if (has_kind[kind] && kind_shades[kind].meaning)
			write_key(&kind_shades[kind], 0.5, &x, out);
	}
	if (has_off_cpu)
		write_key(&off_cpu_shades, 0.5, &x, out);
}

static struct graph graph_new(const View *view, struct series series)
{
	struct graph graph = { view, series,
		               flame_lay_out(view, series, MIN_BOX_WIDTH / GRAPH_WIDTH) };

	for (guint i = 0; i < graph.boxes->len; i++) {
		const struct flame_box *box = &g_array_index(graph.boxes, struct flame_box, i);

		if (box->value > 0)
			graph.rows = MAX(graph.rows, box->depth + 1);
	}
	return graph;
}

void svg_write(const View *view, FILE *out)
{
	size_t count;
	const struct series *series = view_series(view, &count);
	g_autofree struct graph *graphs = g_new0(struct graph, count + 1);
	int height = TOP_BAR + MARGIN;
	int top = TOP_BAR;

	for (size_t i = 0; i < count; i++) {
		graphs[i] = graph_new(view, series[i]);
		height += graph_height(&graphs[i]);
	}
	fprintf(out,
	        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
	        "viewBox=\"0 0 %d %d\">\n"
	        "<style><![CDATA[\n%s]]></style>\n"
	        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
	        WIDTH, height, WIDTH, height, svg_style);
	write_legend(view, graphs, count, out);
	for (size_t i = 0; i < count; i++) {
		write_graph(&graphs[i], top, out);
		top += graph_height(&graphs[i]);
		g_array_unref(graphs[i].boxes);
	}
	fprintf(out,
	        "<text id=\"reset\" class=\"button\" x=\"%d\" y=\"21\"/>\n"
	        "<text id=\"search\" class=\"button\" x=\"%d\" y=\"21\"/>\n"
	        "<text id=\"status\" x=\"%d\" y=\"%d\"/>\n"
	        "<script><![CDATA[\n%s]]></script>\n</svg>\n",
	        WIDTH - 300, WIDTH - MARGIN, MARGIN, TOP_BAR - 4, svg_script);
}
