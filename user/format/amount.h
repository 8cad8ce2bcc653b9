/* A column's stored values as text. Results are small structs, so that nothing needs freeing. */
#pragma once

#include "profile/profile.h"

struct amount_text {
	char text[64];
};

bool column_is_time(const struct profile_column *column);

/* For programs: a plain number, with times in whole microseconds. */
struct amount_text amount_plain(const struct profile_column *column, int64_t value);

/* For people: "1,234", "56.7 ms" or "8.9 MB". */
struct amount_text amount_readable(const struct profile_column *column, int64_t value);
struct amount_text amount_of_count(uint64_t count);
struct amount_text amount_of_time(uint64_t nanoseconds);

/* What to write after amount_readable(): "samples" or "Joules"; "" if it holds its own unit. */
const char *amount_noun(const struct profile_column *column);

/* 100 * part / whole; 0 if there is no whole. */
double percent_of(int64_t part, int64_t whole);
