#include "cmd/stat_table.h"

#include <jansson.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

struct row {
	char *key;
	unsigned length;
	uint64_t counts[];
};

struct running {
	uint64_t time;
	double share;
};

struct StatTable {
	const EventList *events;
	uint64_t end, duration;
	GHashTable *rows; /* by key */
	struct running *running;
};

/* One event of one row, ready to print. */
struct line {
	const char *key, *name, *unit;
	char *value;
	struct running running;
	double ratio;
	const char *ratio_unit; /* "" if there is none */
};

StatTable *stat_table_new(const EventList *events, uint64_t end, uint64_t duration)
{
	StatTable *table = g_new(StatTable, 1);

	*table = (StatTable){
		events,
		end,
		duration,
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		g_new0(struct running, events->events->len),
	};
	return table;
}

void stat_table_free(StatTable *table)
{
	g_hash_table_unref(table->rows);
	g_free(table->running);
	g_free(table);
}

void stat_table_add(StatTable *table, const char *key, unsigned event, uint64_t count)
{
	struct row *row = g_hash_table_lookup(table->rows, key);
	unsigned length = table->events->events->len;

	if (!row) {
		row = g_malloc0(sizeof(*row) + length * sizeof(*row->counts));
		row->key = g_strdup(key);
		row->length = length;
		g_hash_table_insert(table->rows, row->key, row);
	}
	row->counts[event] += count;
}

void stat_table_set_running(StatTable *table, unsigned event, uint64_t time, double share)
{
	table->running[event] = (struct running){ time, share };
}

static const struct perf_event_attr *attr_of(const Event *event)
{
	return &g_array_index(event->encodings, struct event_encoding, 0).attr;
}

static bool is_generic(const Event *event, enum perf_hw_id id)
{
	return event->kind == EVENT_HARDWARE && attr_of(event)->type == PERF_TYPE_HARDWARE &&
	       (attr_of(event)->config & PERF_HW_EVENT_MASK) == id;
}

static bool is_time(const Event *event)
{
	return event->kind == EVENT_CLOCK || event->kind == EVENT_OFF_CPU ||
	       event->kind == EVENT_WALL;
}

/* The count of a generic event that covers the same modes as `like`, or 0. */
static uint64_t count_like(const StatTable *table, const struct row *row, const Event *like,
                           enum perf_hw_id id)
{
	for (unsigned i = 0; i < row->length; i++) {
		const Event *event = event_list_get(table->events, i);

		if (is_generic(event, id) &&
		    attr_of(event)->exclude_user == attr_of(like)->exclude_user &&
		    attr_of(event)->exclude_kernel == attr_of(like)->exclude_kernel)
			return row->counts[i];
	}
	return 0;
}

static uint64_t cpu_time(const StatTable *table, const struct row *row)
{
	for (unsigned i = 0; i < row->length; i++) {
		if (event_list_get(table->events, i)->kind == EVENT_CLOCK)
			return row->counts[i];
	}
	return 0;
}

static bool divide(struct line *line, double amount, uint64_t base, const char *unit)
{
	line->ratio = base ? amount / (double)base : 0;
	line->ratio_unit = base ? unit : "";
	return base;
}

static void find_ratio(const StatTable *table, const struct row *row, const Event *event,
                       struct line *line)
{
	static const struct {
		enum perf_hw_id event, base;
		double factor;
		const char *unit;
	} ratios[] = {
		{ PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES, 1, "insn per cycle" },
		{ PERF_COUNT_HW_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 100,
		  "% of all branches" },
		{ PERF_COUNT_HW_CACHE_MISSES, PERF_COUNT_HW_CACHE_REFERENCES, 100,
		  "% of all cache refs" },
		{ PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, PERF_COUNT_HW_CPU_CYCLES, 100,
		  "% of all cycles" },
		{ PERF_COUNT_HW_STALLED_CYCLES_BACKEND, PERF_COUNT_HW_CPU_CYCLES, 100,
		  "% of all cycles" },
	};
	static const char *const rates[] = { "/sec", "K/sec", "M/sec", "G/sec" };
	double count = (double)row->counts[event->index];

	for (size_t i = 0; i < G_N_ELEMENTS(ratios); i++) {
		if (is_generic(event, ratios[i].event) &&
		    divide(line, count * ratios[i].factor,
		           count_like(table, row, event, ratios[i].base), ratios[i].unit))
			return;
	}
	if (is_time(event)) {
		divide(line, count, table->duration,
		       event->kind == EVENT_CLOCK ? "CPUs utilized" : "threads");
	} else if (is_generic(event, PERF_COUNT_HW_CPU_CYCLES)) {
		divide(line, count, cpu_time(table, row), "GHz");
	} else if (divide(line, count * event->scale * NS_PER_SECOND, cpu_time(table, row),
	                  *rates)) {
		for (size_t i = 1; i < G_N_ELEMENTS(rates) && line->ratio >= 1000; i++) {
			line->ratio /= 1000;
			line->ratio_unit = rates[i];
		}
	}
}

static struct line make_line(const StatTable *table, const struct row *row, const Event *event)
{
	struct line line = { row->key, event->name, event->unit ? event->unit : "",
		             .running = table->running[event->index], .ratio_unit = "" };
	uint64_t count = row->counts[event->index];

	if (is_time(event))
		line.unit = "msec";
	if (line.running.share == 0) {
		line.value = g_strdup("<not counted>");
		return line;
	}
	if (is_time(event))
		line.value = g_strdup_printf("%.2f", (double)count / NS_PER_MS);
	else if (event->scale != 1)
		line.value = g_strdup_printf("%.2f", (double)count * event->scale);
	else
		line.value = g_strdup_printf("%" G_GUINT64_FORMAT, count);
	find_ratio(table, row, event, &line);
	return line;
}

static double seconds(uint64_t time)
{
	return (double)time / NS_PER_SECOND;
}

static void append_json(GString *out, const struct line *line, const double *time)
{
	json_auto_t *object = json_pack(
		"{so* ss* ss ss so sI sf sf ss}", "interval", time ? json_real(*time) : nullptr,
		"by", *line->key ? line->key : nullptr, "counter-value", line->value, "unit",
		line->unit, "event", json_string_nocheck(line->name), "event-runtime",
		(json_int_t)line->running.time, "pcnt-running", 100 * line->running.share,
		"metric-value", line->ratio, "metric-unit", line->ratio_unit);
	g_autofree char *text = json_dumps(object, JSON_REAL_PRECISION(12));

	g_string_append(out, text);
}

static void append_columns(GString *out, const struct line *line, const double *time,
                           const char *separator)
{
	if (time)
		g_string_append_printf(out, "%.9f%s", *time, separator);
	if (*line->key) {
		text_append_csv_field(out, line->key, separator);
		g_string_append(out, separator);
	}

	g_autofree char *run_time = g_strdup_printf("%" G_GUINT64_FORMAT, line->running.time);
	g_autofree char *percentage = g_strdup_printf("%.2f", 100 * line->running.share);
	g_autofree char *ratio =
		*line->ratio_unit ? g_strdup_printf("%.3f", line->ratio) : g_strdup("");
	g_autofree char *columns =
		g_strjoin(separator, line->value, line->unit, line->name, run_time, percentage,
	                  ratio, line->ratio_unit, nullptr);

	g_string_append(out, columns);
}

static void append_aligned(GString *out, const struct line *line, const double *time,
                           int name_width)
{
	g_autoptr(GString) value = g_string_new(line->value);

	for (int at = (int)strspn(line->value, G_CSET_DIGITS) - 3; at > 0; at -= 3)
		g_string_insert_c(value, at, ',');
	if (time)
		g_string_append_printf(out, "%10.3f", *time);
	g_string_append_printf(out, "%18s %-4s %-*s", value->str, line->unit,
	                       *line->ratio_unit ? name_width : 0, line->name);
	if (*line->ratio_unit)
		g_string_append_printf(out, " # %8.3f %s", line->ratio, line->ratio_unit);
	if (line->running.share > 0 && line->running.share < 1)
		g_string_append_printf(out, "  (scaled up from %.2f%% of the time)",
		                       100 * line->running.share);
}

/* The largest first, by the first event in which they differ. */
static int compare_rows(const void *first, const void *second)
{
	const struct row *a = first, *b = second;

	for (unsigned i = 0; i < a->length; i++) {
		if (a->counts[i] != b->counts[i])
			return a->counts[i] > b->counts[i] ? -1 : 1;
	}
	return strcmp(a->key, b->key);
}

void stat_table_print(const StatTable *table, const struct stat_style *style, FILE *stream)
{
	g_autoptr(GList) rows = g_list_sort(g_hash_table_get_values(table->rows), compare_rows);
	bool is_aligned = !style->json && !style->separator;
	const double *time = style->shows_time ? &(double){ seconds(table->end) } : nullptr;
	g_autoptr(GString) out = g_string_new(is_aligned && !time ? "\n" : nullptr);
	int name_width = 0;

	for (unsigned i = 0; i < table->events->events->len; i++)
		name_width = MAX(name_width, (int)strlen(event_list_get(table->events, i)->name));
	for (const GList *link = rows; link; link = link->next) {
		const struct row *row = link->data;

		if (is_aligned && *row->key)
			g_string_append_printf(out, "%s\n", row->key);
		for (unsigned i = 0; i < row->length; i++) {
			struct line line = make_line(table, row, event_list_get(table->events, i));

			if (style->json)
				append_json(out, &line, time);
			else if (style->separator)
				append_columns(out, &line, time, style->separator);
			else
				append_aligned(out, &line, time, name_width);
			g_string_append_c(out, '\n');
			g_free(line.value);
		}
	}
	if (is_aligned && !time)
		g_string_append_printf(out, "\n%18.6f seconds elapsed\n", seconds(table->duration));
	(void)fputs(out->str, stream);
	(void)fflush(stream);
}
