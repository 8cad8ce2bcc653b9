#include "format/caption.h"

#include <string.h>

#include "format/amount.h"
#include "format/comparison.h"
#include "format/reader.h"

static void append_total(GString *text, const View *view, struct series series)
{
	const struct profile_column *column = view_column(view, series);
	const char *noun = amount_noun(column);

	g_string_append_printf(text, "%s%s%s",
	                       amount_readable(column, view_total(view, series)).text,
	                       *noun ? " " : "", noun);
}

/* The samples behind a weight, or the weight of the samples. */
static void append_other_total(GString *text, const View *view, struct series series)
{
	const struct profile_event *event = profile_event(view_profile(view), series.event);
	const struct series other = { series.event, series.column == 0 };

	if (event->column_count < 2 || strcmp(event->columns[0].name, COLUMN_SAMPLES) != 0 ||
	    view_total(view, other) == view_total(view, series))
		return;
	g_string_append(text, " (");
	append_total(text, view, other);
	g_string_append_c(text, ')');
}

char *caption_of_series(const View *view, struct series series)
{
	const struct profile_event *event = profile_event(view_profile(view), series.event);
	const char *column = view_column(view, series)->name;
	GString *text = g_string_new(nullptr);

	if (view_run(view)->is_comparison) {
		if (strcmp(event->name, COLUMN_SAMPLES) != 0)
			g_string_append_printf(text, "%s: ", event->name);
		append_total(text, view, (struct series){ series.event, COMPARISON_BEFORE });
		g_string_append(text, " before, ");
		append_total(text, view, (struct series){ series.event, COMPARISON_AFTER });
		return g_string_free(g_string_append(text, " after"), false);
	}
	if (!profile_is_folded(view_profile(view)))
		g_string_append_printf(
			text, "%s: ", strcmp(column, COLUMN_SAMPLES) == 0 ? event->name : column);
	append_total(text, view, series);
	append_other_total(text, view, series);
	if (view_run(view)->duration)
		g_string_append_printf(text, ", recorded over %s",
		                       amount_of_time(view_run(view)->duration).text);
	return g_string_free(text, false);
}

char *caption_of_losses(const View *view, uint32_t event)
{
	const struct profile_accounting *counts =
		&profile_event(view_profile(view), event)->accounting;
	uint64_t wanted = counts->recorded + counts->lost;

	if (counts->lost == 0)
		return nullptr;
	return g_strdup_printf("%s of %s samples lost (%.1f%%)", amount_of_count(counts->lost).text,
	                       amount_of_count(wanted).text,
	                       percent_of((int64_t)counts->lost, (int64_t)wanted));
}
