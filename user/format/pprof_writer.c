#include <inttypes.h>
#include <string.h>

#include "format/pprof_encoder.h"
#include "format/pprof_notes.h"
#include "format/read_budget.h"
#include "format/writers.h"

/* pprof picks a sample type by name, so each must have its own. */
static char *type_name(const View *view, struct series series, GHashTable *taken)
{
	const char *event = profile_event(view_profile(view), series.event)->name;
	const char *column = view_column(view, series)->name;
	bool among_others = view_has_event(view, 0) && view_has_event(view, 1) &&
	                    profile_event_count(view_profile(view)) > 1;

	if (g_hash_table_add(taken, (gpointer)column) &&
	    !(among_others && strcmp(column, COLUMN_SAMPLES) == 0))
		return g_strdup(column);
	return g_strdup_printf("%s_%s", event, column);
}

/* pprof has only whole numbers, so a scale becomes part of the unit. */
static char *type_unit(const struct profile_column *column)
{
	if (column->scale == 1)
		return g_strdup(column->unit);
	return g_strdup_printf("%g*%s", column->scale, column->unit);
}

static void describe_event(const View *view, uint32_t id, GHashTable *taken, PprofEncoder *encoder)
{
	const struct profile_event *event = profile_event(view_profile(view), id);
	const struct profile_accounting *counts = &event->accounting;
	size_t shown_count;
	const struct series *shown = view_series(view, &shown_count);
	bool is_first_shown = shown_count > 0 && shown->event == id;

	for (uint32_t column = 0; column < event->column_count; column++) {
		g_autofree char *name = type_name(view, (struct series){ id, column }, taken);
		g_autofree char *unit = type_unit(&event->columns[column]);

		pprof_encoder_add_type(encoder, name, unit,
		                       is_first_shown && shown->column == column);
		if (is_first_shown && column == MIN(1, event->column_count - 1))
			pprof_encoder_set_period(encoder, name, unit, event->period);
	}
	if (counts->seen == 0)
		return;

	g_autofree char *comment = g_strdup_printf(
		"%s: %" PRIu64 " seen, %" PRIu64 " filtered, %" PRIu64 " recorded, %" PRIu64
		" lost",
		event->name, counts->seen, counts->filtered, counts->recorded, counts->lost);

	pprof_encoder_add_comment(encoder, comment);
}

static void add_labels(const Profile *profile, uint32_t set, PprofEncoder *encoder)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);

	for (const struct profile_label *label = labels; label < labels + count; label++)
		pprof_encoder_add_label(encoder, profile_string(profile, label->key),
		                        label->text == PROFILE_NONE
		                                ? nullptr
		                                : profile_string(profile, label->text),
		                        label->number);
}

void pprof_write(const View *view, FILE *out)
{
	const Profile *profile = view_profile(view);
	PprofEncoder *encoder =
		pprof_encoder_new(profile, profile_run(profile)->start, SIZE_MAX, out);
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree char *notes = pprof_notes_format(view);
	size_t type_count = 0;

	pprof_encoder_add_comment(encoder, notes);
	for (uint32_t event = 0; event < profile_event_count(profile); event++) {
		if (!view_has_event(view, event))
			continue;
		describe_event(view, event, taken, encoder);
		type_count += profile_event(profile, event)->column_count;
	}

	/* A sample has zeros for the columns of the other events. */
	g_autofree int64_t *values = g_new0(int64_t, type_count + 1);
	int64_t *own = values;

	for (uint32_t event = 0; event < profile_event_count(profile); event++) {
		size_t columns = view_has_event(view, event)
		                         ? profile_event(profile, event)->column_count
		                         : 0;
		size_t row_count;
		const uint32_t *rows = view_rows(view, event, &row_count);

		for (size_t i = 0; i < row_count; i++) {
			memcpy(own, profile_row_values(profile, rows[i]), columns * sizeof(*own));
			add_labels(profile, profile_row(profile, rows[i])->labels, encoder);
			pprof_encoder_add_sample(encoder, profile_row(profile, rows[i])->stack,
			                         values);
		}
		memset(own, 0, columns * sizeof(*own));
		own += columns;
	}
	read_budget_write_padding(read_budget_get_cost(profile, view_run(view)->by),
	                          pprof_encoder_finish(encoder), out);
}
