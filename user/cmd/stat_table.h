/* The totals of one span of time, and how `hybtrace stat` prints them. */
#pragma once

#include <stdio.h>

#include "event/event.h"

struct stat_style {
	char *separator; /* of -x, or null */
	gboolean json;
	bool shows_time; /* the span is one of several */
};

typedef struct StatTable StatTable;

/* The span lasted `duration`, and ended `end` after the start of the run. */
StatTable *stat_table_new(const EventList *events, uint64_t end, uint64_t duration);
void stat_table_free(StatTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StatTable, stat_table_free)

/* Adds to an event's total, which is already scaled. `key` is inert, and "" without --by. */
void stat_table_add(StatTable *table, const char *key, unsigned event, uint64_t count);

/* For how long an event counted, and what part that is of the time for which it was wanted. */
void stat_table_set_running(StatTable *table, unsigned event, uint64_t time, double share);

void stat_table_print(const StatTable *table, const struct stat_style *style, FILE *stream);
