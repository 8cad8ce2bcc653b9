#include "format/view.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "format/comparison.h"
#include "profile/interner.h"

enum match {
	MATCHES_FOCUS = 1,
	MATCHES_IGNORE = 2,
};

/* Some frames, outermost first, at View.runs[first]. */
struct frame_run {
	uint32_t first;
	uint32_t count;
	uint8_t matches;
	bool off_cpu; /* for a label set */
};

struct View {
	Profile *profile;
	struct profile_run run;
	uint32_t only_event;
	GArray *series;
	GPtrArray *rows; /* by event: a GArray */
	GPtrArray *focus;
	GPtrArray *ignore;
	Interner *frame_keys;
	GArray *frames;
	GByteArray *frame_matches;
	GArray *runs;
	struct frame_run *by_location;
	struct frame_run *by_labels;
	GString *scratch;
};

const char *frame_kind_suffix(enum frame_kind kind)
{
	static const char *const suffixes[] = {
		[FRAME_USER] = "",        [FRAME_KERNEL] = "_[k]", [FRAME_JIT] = "_[j]",
		[FRAME_INLINED] = "_[i]", [FRAME_MARKER] = "",     [FRAME_LABEL] = "",
	};

	return suffixes[kind];
}

const char *frame_kind_name(enum frame_kind kind)
{
	static const char *const names[] = {
		[FRAME_USER] = "user",       [FRAME_KERNEL] = "kernel", [FRAME_JIT] = "jit",
		[FRAME_INLINED] = "inlined", [FRAME_MARKER] = "marker", [FRAME_LABEL] = "label",
	};

	return names[kind];
}

char **view_split_keys(const char *by)
{
	return g_strsplit(!by ? LABEL_COMM : strcmp(by, "none") == 0 ? "" : by, ",", -1);
}

bool view_check_keys(char **keys, GError **error)
{
	static const char *const known[] = {
		LABEL_COMM,   LABEL_PID,   LABEL_TID,   LABEL_CPU,      LABEL_CGROUP, LABEL_REGION,
		LABEL_CUSTOM, LABEL_STATE, LABEL_WAKER, LABEL_INTERVAL, nullptr,
	};

	for (; *keys; keys++) {
		if (g_strv_contains(known, *keys) || g_str_has_prefix(*keys, "arg") ||
		    g_str_has_prefix(*keys, "retval"))
			continue;

		g_autofree char *choices = g_strjoinv(" ", (char **)known);

		return fail_usage(
			error,
			"--by has no key '%s'; choose from: %s args.NAME argN retval, or none",
			*keys, choices);
	}
	return true;
}

static uint32_t find_column(const struct profile_event *event, const char *value)
{
	if (!value)
		return event->shown_column;
	for (uint32_t i = 0; i < event->column_count; i++) {
		if (strcmp(event->columns[i].name, value) == 0)
			return i;
	}
	return strcmp(event->name, value) == 0 ? event->shown_column : PROFILE_NONE;
}

static bool offers_value(const Profile *profile, const char *value)
{
	for (uint32_t i = 0; i < profile_event_count(profile); i++) {
		if (find_column(profile_event(profile, i), value) != PROFILE_NONE)
			return true;
	}
	return false;
}

static char *list_values(const Profile *profile)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (uint32_t i = 0; i < profile_event_count(profile); i++) {
		const struct profile_event *event = profile_event(profile, i);

		for (uint32_t c = 0; c < event->column_count; c++) {
			if (!g_ptr_array_find(names, event->columns[c].name, nullptr))
				g_ptr_array_add(names, (gpointer)event->columns[c].name);
		}
	}
	g_ptr_array_add(names, nullptr);
	return g_strjoinv(", ", (char **)names->pdata);
}

static void choose_series(View *view)
{
	for (uint32_t i = 0; i < profile_event_count(view->profile); i++) {
		const struct series series = { i, find_column(profile_event(view->profile, i),
			                                      view->run.value) };

		if (series.column != PROFILE_NONE && view_has_event(view, i))
			g_array_append_val(view->series, series);
	}
}

static GPtrArray *compile_globs(char **globs)
{
	GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_pattern_spec_free);

	for (; globs && *globs; globs++)
		g_ptr_array_add(patterns, g_pattern_spec_new(*globs));
	return patterns;
}

/* A glob may be written with or without the suffix that folded output shows. */
static bool any_matches(const GPtrArray *patterns, const struct view_frame *frame)
{
	for (guint i = 0; i < patterns->len; i++) {
		g_autofree char *suffixed =
			g_strconcat(frame->name, frame_kind_suffix(frame->kind), nullptr);

		if (g_pattern_spec_match_string(patterns->pdata[i], frame->name) ||
		    g_pattern_spec_match_string(patterns->pdata[i], suffixed))
			return true;
	}
	return false;
}

static uint32_t add_frame(View *view, struct view_frame frame)
{
	GString *key = g_string_truncate(view->scratch, 0);

	g_string_append_c(key, (char)frame.kind);
	g_string_append(key, frame.name);

	uint32_t id = interner_add(view->frame_keys, key->str, key->len);

	if (id == view->frames->len) {
		uint8_t matches = (any_matches(view->focus, &frame) ? MATCHES_FOCUS : 0) |
		                  (any_matches(view->ignore, &frame) ? MATCHES_IGNORE : 0);

		frame.name = (const char *)interner_data(view->frame_keys, id) + 1;
		g_array_append_val(view->frames, frame);
		g_byte_array_append(view->frame_matches, &matches, 1);
	}
	return id;
}

static void extend_run(View *view, struct frame_run *run, uint32_t frame)
{
	run->matches |= view->frame_matches->data[frame];
	if (view->run.no_inline && view_frame(view, frame)->kind == FRAME_INLINED)
		return;
	if (run->count++ == 0)
		run->first = view->runs->len;
	g_array_append_val(view->runs, frame);
}

/* Many programs have a main(), and to name one of them for all would be wrong. */
static void keep_agreed_place(View *view, uint32_t id, const struct view_frame *seen)
{
	struct view_frame *frame = &g_array_index(view->frames, struct view_frame, id);

	if (frame->file != seen->file)
		frame->file = 0;
	if (frame->mapping != seen->mapping)
		frame->mapping = PROFILE_NONE;
}

static void expand_locations(View *view)
{
	const Profile *profile = view->profile;
	/* Each function's frame plus one, or 0 until it is needed. */
	g_autofree uint32_t *known = g_new0(uint32_t, profile_function_count(profile));

	view->by_location = g_new0(struct frame_run, profile_location_count(profile));
	for (uint32_t i = 0; i < profile_location_count(profile); i++) {
		const struct profile_location *location = profile_location(profile, i);

		for (uint32_t l = location->line_count; l-- > 0;) {
			uint32_t id = location->lines[l].function;
			const struct profile_function *function = profile_function(profile, id);
			const struct view_frame frame = { profile_string(profile, function->name),
				                          function->kind, function->file,
				                          location->mapping };

			if (!known[id])
				known[id] = add_frame(view, frame) + 1;
			keep_agreed_place(view, known[id] - 1, &frame);
			extend_run(view, &view->by_location[i], known[id] - 1);
		}
	}
}

char *view_label_name(const Profile *profile, const struct profile_label *label)
{
	const char *key = profile_string(profile, label->key);

	if (label->text == PROFILE_NONE)
		return g_strdup_printf("%s=%" PRId64, key, label->number);

	const char *text = profile_string(profile, label->text);

	if (strcmp(key, LABEL_COMM) == 0)
		return g_strdup(*text ? text : "[unnamed]");
	return g_strdup_printf("%s=%s", key, text);
}

static void expand_labels(View *view)
{
	const Profile *profile = view->profile;
	g_auto(GStrv) keys = view_split_keys(view->run.by);

	view->by_labels = g_new0(struct frame_run, profile_labels_count(profile));
	for (uint32_t i = 0; i < profile_labels_count(profile); i++) {
		const struct profile_label *state = profile_find_label(profile, i, LABEL_STATE);

		view->by_labels[i].off_cpu =
			state && state->text != profile_find_string(profile, STATE_RUNNING);
		for (char **key = keys; *key; key++) {
			const struct profile_label *label = profile_find_label(profile, i, *key);

			if (!label)
				continue;

			g_autofree char *name = view_label_name(profile, label);
			const struct view_frame frame = { name, FRAME_LABEL, 0, PROFILE_NONE };

			extend_run(view, &view->by_labels[i], add_frame(view, frame));
		}
	}
}

static bool keeps_row(const View *view, const struct profile_row *row)
{
	if (view->focus->len == 0 && view->ignore->len == 0)
		return true;

	size_t depth;
	const uint32_t *stack = profile_stack(view->profile, row->stack, &depth);
	uint8_t matches = view->by_labels[row->labels].matches;

	for (size_t i = 0; i < depth; i++)
		matches |= view->by_location[stack[i]].matches;
	return !(matches & MATCHES_IGNORE) && (view->focus->len == 0 || (matches & MATCHES_FOCUS));
}

static void choose_rows(View *view)
{
	for (uint32_t i = 0; i < profile_event_count(view->profile); i++)
		g_ptr_array_add(view->rows, g_array_new(false, false, sizeof(uint32_t)));
	for (uint32_t i = 0; i < profile_row_count(view->profile); i++) {
		const struct profile_row *row = profile_row(view->profile, i);

		if (view_has_event(view, row->event) && keeps_row(view, row))
			g_array_append_val(view->rows->pdata[row->event], i);
	}
}

bool view_check_options(const Profile *profile, const struct view_options *options, GError **error)
{
	if (!options->value || offers_value(profile, options->value))
		return true;

	g_autofree char *values = list_values(profile);

	return fail_usage(error, "--value %s names nothing in this profile; choose from: %s",
	                  options->value, values);
}

View *view_new(Profile *profile, const struct view_options *options, uint32_t only_event,
               GError **error)
{
	struct profile_run run = *profile_run(profile);

	if (!view_check_options(profile, options, error))
		return nullptr;
	if (options->value || (run.value && !offers_value(profile, run.value)))
		run.value = options->value;
	if (options->by)
		run.by = options->by;
	run.no_inline |= options->no_inline;

	View *view = g_new0(View, 1);

	view->profile = profile_ref(profile);
	view->run = run;
	view->only_event = only_event;
	view->series = g_array_new(false, false, sizeof(struct series));
	view->rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	view->focus = compile_globs(options->focus);
	view->ignore = compile_globs(options->ignore);
	view->frame_keys = interner_new();
	view->frames = g_array_new(false, false, sizeof(struct view_frame));
	view->frame_matches = g_byte_array_new();
	view->runs = g_array_new(false, false, sizeof(uint32_t));
	view->scratch = g_string_new(nullptr);
	choose_series(view);
	expand_locations(view);
	expand_labels(view);
	choose_rows(view);
	return view;
}

void view_free(View *view)
{
	if (!view)
		return;
	profile_unref(view->profile);
	g_array_unref(view->series);
	g_ptr_array_unref(view->rows);
	g_ptr_array_unref(view->focus);
	g_ptr_array_unref(view->ignore);
	interner_free(view->frame_keys);
	g_array_unref(view->frames);
	g_byte_array_unref(view->frame_matches);
	g_array_unref(view->runs);
	g_free(view->by_location);
	g_free(view->by_labels);
	g_string_free(view->scratch, true);
	g_free(view);
}

void view_keep_process(View *view, int64_t pid)
{
	for (guint event = 0; event < view->rows->len; event++) {
		GArray *rows = view->rows->pdata[event];
		guint kept = 0;

		for (guint i = 0; i < rows->len; i++) {
			uint32_t row = g_array_index(rows, uint32_t, i);
			const struct profile_label *label = profile_find_label(
				view->profile, profile_row(view->profile, row)->labels, LABEL_PID);

			if (label && label->number == pid)
				g_array_index(rows, uint32_t, kept++) = row;
		}
		g_array_set_size(rows, kept);
	}
}

const Profile *view_profile(const View *view)
{
	return view->profile;
}

const struct profile_run *view_run(const View *view)
{
	return &view->run;
}

const struct series *view_series(const View *view, size_t *count)
{
	*count = view->series->len;
	return (const struct series *)view->series->data;
}

const struct profile_column *view_column(const View *view, struct series series)
{
	return &profile_event(view->profile, series.event)->columns[series.column];
}

bool view_has_event(const View *view, uint32_t event)
{
	return view->only_event == PROFILE_NONE || view->only_event == event;
}

const uint32_t *view_rows(const View *view, uint32_t event, size_t *count)
{
	const GArray *rows = view->rows->pdata[event];

	*count = rows->len;
	return (const uint32_t *)rows->data;
}

bool view_row_is_off_cpu(const View *view, uint32_t row)
{
	const struct profile_row *entry = profile_row(view->profile, row);

	return view->by_labels[entry->labels].off_cpu ||
	       g_str_has_prefix(profile_event(view->profile, entry->event)->name, "off-cpu");
}

int64_t view_row_part(const View *view, uint32_t row, uint32_t column)
{
	const int64_t *values = profile_row_values(view->profile, row);

	if (view->run.is_comparison)
		return values[COMPARISON_AFTER_SHARE];
	return view_row_is_off_cpu(view, row) ? values[column] : 0;
}

int64_t view_total(const View *view, struct series series)
{
	size_t count;
	const uint32_t *rows = view_rows(view, series.event, &count);
	int64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total = value_add(total, profile_row_values(view->profile, rows[i])[series.column]);
	return total;
}

uint32_t view_frame_count(const View *view)
{
	return view->frames->len;
}

const struct view_frame *view_frame(const View *view, uint32_t frame)
{
	return &g_array_index(view->frames, struct view_frame, frame);
}

int view_compare_frames(const View *view, uint32_t left, uint32_t right)
{
	const struct view_frame *a = view_frame(view, left);
	const struct view_frame *b = view_frame(view, right);

	return strcmp(a->name, b->name) ?: (int)a->kind - (int)b->kind;
}

static uint32_t *copy_run(const View *view, const struct frame_run *run, uint32_t *out)
{
	for (uint32_t i = 0; i < run->count; i++)
		*out++ = g_array_index(view->runs, uint32_t, run->first + i);
	return out;
}

void view_row_frames(const View *view, uint32_t row, GArray *frames)
{
	const struct profile_row *entry = profile_row(view->profile, row);
	const struct frame_run *leading = &view->by_labels[entry->labels];
	size_t depth;
	const uint32_t *stack = profile_stack(view->profile, entry->stack, &depth);
	uint32_t count = leading->count;

	for (size_t i = 0; i < depth; i++)
		count += view->by_location[stack[i]].count;

	uint32_t *out = copy_run(view, leading, (uint32_t *)g_array_set_size(frames, count)->data);

	while (depth-- > 0)
		out = copy_run(view, &view->by_location[stack[depth]], out);
}
