#include "format/amount.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

bool column_is_time(const struct profile_column *column)
{
	return strcmp(column->unit, UNIT_NANOSECONDS) == 0;
}

static bool column_is_bytes(const struct profile_column *column)
{
	return strcmp(column->unit, "bytes") == 0;
}

static struct amount_text format_number(int64_t value, double scale)
{
	struct amount_text out;

	if (scale == 1) {
		g_snprintf(out.text, sizeof(out.text), "%" PRId64, value);
		return out;
	}
	g_snprintf(out.text, sizeof(out.text), "%.6Lf", (long double)value * scale);

	char *point = strchr(out.text, '.');

	if (point) {
		char *end = point + strlen(point);

		while (end[-1] == '0')
			end--;
		*(end - 1 == point ? point : end) = '\0';
	}
	return out;
}

struct amount_text amount_plain(const struct profile_column *column, int64_t value)
{
	if (column_is_time(column))
		return format_number(value_multiply(value, (long double)column->scale / NS_PER_US),
		                     1);
	return format_number(value, column->scale);
}

static struct amount_text group_digits(struct amount_text number)
{
	struct amount_text out;
	size_t whole = strcspn(number.text, ".");
	size_t length = 0;

	for (size_t i = 0; number.text[i] && length + 2 < sizeof(out.text); i++) {
		if (i > 0 && i < whole && (whole - i) % 3 == 0 && number.text[i - 1] != '-')
			out.text[length++] = ',';
		out.text[length++] = number.text[i];
	}
	out.text[length] = '\0';
	return out;
}

/* Three digits or so, in the largest of four units, each 1000 times the one before. */
static struct amount_text with_unit(double amount, const char *const units[4])
{
	struct amount_text out;
	int unit = 0;

	for (; unit < 3 && fabs(amount) >= 999.5; unit++)
		amount /= 1000;

	int decimals = unit == 0 || fabs(amount) >= 99.95 ? 0 : fabs(amount) >= 9.995 ? 1 : 2;

	g_snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, amount, units[unit]);
	return out;
}

static const char *const time_units[] = { "ns", "us", "ms", "s" };

struct amount_text amount_readable(const struct profile_column *column, int64_t value)
{
	static const char *const byte_units[] = { "B", "kB", "MB", "GB" };

	if (column_is_time(column))
		return with_unit((double)value * column->scale, time_units);
	if (column_is_bytes(column))
		return with_unit((double)value * column->scale, byte_units);
	return group_digits(format_number(value, column->scale));
}

struct amount_text amount_of_count(uint64_t count)
{
	return group_digits(format_number((int64_t)MIN(count, INT64_MAX), 1));
}

struct amount_text amount_of_time(uint64_t nanoseconds)
{
	return with_unit((double)nanoseconds, time_units);
}

const char *amount_noun(const struct profile_column *column)
{
	if (column_is_time(column) || column_is_bytes(column))
		return "";
	if (strcmp(column->unit, UNIT_COUNT) != 0)
		return column->unit;
	return strcmp(column->name, COLUMN_SAMPLES) == 0 ? COLUMN_SAMPLES : "events";
}

double percent_of(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}
