#include "filter/check.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cgroups.h"
#include "base/clock.h"
#include "base/error.h"
#include "candidate.h"

unsigned operand_text_size(const struct operand *operand)
{
	if (operand->kind != FIELD_ARRAY)
		return FILTER_SCRATCH_SIZE;
	return operand->in_record ? MIN(operand->size + 1, FILTER_SCRATCH_SIZE) : operand->size;
}

static bool is_equality(enum comparison comparison)
{
	return comparison == COMPARE_EQUAL || comparison == COMPARE_UNEQUAL;
}

static bool is_glob(enum comparison comparison)
{
	return comparison == COMPARE_GLOB || comparison == COMPARE_NOT_GLOB;
}

/* A cgroup's ID is its directory's inode number. */
static bool cgroup_id_at(const char *path, uint64_t *id)
{
	struct statfs system;
	struct stat status;

	if (statfs(path, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
	    stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return false;
	*id = status.st_ino;
	return true;
}

/* Takes a path as /proc/PID/cgroup shows it, or the directory itself. */
static bool find_cgroup(const char *path, uint64_t *id, GError **error)
{
	g_autofree char *root = cgroups_mount_point();

	if (!root)
		return fail(error, "cgroup v2 is not mounted; mount it, or filter by pid or comm");

	g_autofree char *below = g_build_filename(root, path, nullptr);

	return (*path && (cgroup_id_at(below, id) || cgroup_id_at(path, id))) ||
	       fail_usage(error, "there is no cgroup '%s' under %s; /proc/PID/cgroup shows a path",
	                  path, root);
}

static bool add_cgroup(Check *check, const char *path, GHashTable *cgroups, GArray *ids,
                       GError **error)
{
	unsigned mask = GPOINTER_TO_UINT(g_hash_table_lookup(cgroups, path)), bit = 0;
	uint64_t id = 0;

	if (!mask) {
		if (!find_cgroup(path, &id, error))
			return false;
		while (bit < ids->len && g_array_index(ids, uint64_t, bit) != id)
			bit++;
		if (bit == MAX_FILTER_CGROUPS)
			return fail_usage(error,
			                  "filters name at most %d cgroups; name their parent",
			                  MAX_FILTER_CGROUPS);
		if (bit == ids->len)
			g_array_append_val(ids, id);
		mask = 1U << bit;
		g_hash_table_insert(cgroups, g_strdup(path), GUINT_TO_POINTER(mask));
	}
	g_array_index(g_array_set_size(check->ranges, 1), struct range, 0).first |= mask;
	return true;
}

static bool add_pattern(Check *check, const Node *term, const char *text, GError **error)
{
	Pattern *pattern = pattern_new(text, is_glob(term->comparison));
	unsigned longest = operand_text_size(&check->operand) - 1;

	g_ptr_array_add(check->patterns, pattern);
	return pattern_min_length(pattern) <= longest ||
	       fail_usage(error, "%s holds at most %u bytes, so this never matches; shorten it",
	                  term->field.text, longest);
}

static bool add_choice(Check *check, const Node *term, const char *text, GError **error)
{
	const char *const *choices = check->operand.choices;

	for (uint64_t i = 0; choices[i]; i++) {
		if (strcmp(choices[i], text) == 0) {
			g_array_append_vals(check->ranges, &(struct range){ i, i }, 1);
			return true;
		}
	}

	g_autofree char *all = g_strjoinv(", ", (char **)choices);

	return fail_usage(error, "%s is one of %s", term->field.text, all);
}

/* With `as_bits`, -1 and 0xffffffff are the same to a 32-bit field, whatever its sign. */
static bool parse_number(const struct operand *operand, const char *field, const char *text,
                         bool as_bits, uint64_t *number, GError **error)
{
	if (operand->type == OPERAND_DURATION)
		return duration_parse(text, number, error);

	bool negative = *text == '-';
	bool is_hex = g_ascii_strncasecmp(text + negative, "0x", 2) == 0;
	unsigned spare_bits = 64 - 8 * operand->size;
	uint64_t magnitude, most = UINT64_MAX >> spare_bits;

	if (!g_ascii_string_to_unsigned(text + negative + (is_hex ? 2 : 0), is_hex ? 16 : 10, 0,
	                                UINT64_MAX, &magnitude, nullptr))
		return fail_usage(error, "%s takes a number, such as 12, -1 or 0x1f", field);
	/* A register has no type, and may well hold an address. */
	as_bits |= is_hex && operand->gathers == GATHER_ARGS;
	if (negative)
		most = operand->is_signed || as_bits ? most / 2 + 1 : 0;
	else if (operand->is_signed && !as_bits)
		most /= 2;
	if (magnitude > most)
		return fail_usage(error, "%s is %s %u-bit number, and cannot be %s", field,
		                  operand->is_signed ? "a signed" : "an unsigned",
		                  8 * operand->size, text);
	*number = (negative ? -magnitude : magnitude) << spare_bits;
	*number = operand->is_signed ? (uint64_t)((int64_t)*number >> spare_bits)
	                             : *number >> spare_bits;
	return true;
}

static bool add_range(Check *check, const Node *term, const struct word *value, GError **error)
{
	const struct operand *operand = &check->operand;
	const char *field = term->field.text;
	const char *dash = *value->text ? strchr(value->text + 1, '-') : nullptr;
	g_autofree char *first = dash ? g_strndup(value->text, dash - value->text) : nullptr;
	bool as_bits = is_equality(term->comparison) || term->comparison == COMPARE_BITS;
	struct range range;

	if (value->is_quoted)
		return fail_usage(error, "%s takes a number, without quotes", field);
	if (!parse_number(operand, field, dash ? first : value->text, as_bits && !dash,
	                  &range.first, error))
		return false;
	range.last = range.first;
	if (dash && !is_equality(term->comparison))
		return fail_usage(error, "only = and != take a range");
	if (dash && !parse_number(operand, field, dash + 1, false, &range.last, error))
		return false;
	if (operand->is_signed ? (int64_t)range.first > (int64_t)range.last
	                       : range.first > range.last)
		return fail_usage(error, "this range is empty; put its lower end first");
	g_array_append_val(check->ranges, range);
	return true;
}

static bool check_comparison(const Check *check, const Node *term, GError **error)
{
	const char *field = term->field.text;

	if (is_equality(term->comparison))
		return true;
	switch (check->operand.type) {
	case OPERAND_TEXT:
		return is_glob(term->comparison) ||
		       fail_usage(error, "%s is text; compare it with =, !=, ~ or !~", field);
	case OPERAND_CHOICE:
	case OPERAND_CGROUP:
		return fail_usage(error, "compare %s with = or !=", field);
	default:
		if (is_glob(term->comparison))
			return fail_usage(error,
			                  "%s is a number, and globs are for text; use a range",
			                  field);
		return term->values->len == 1 ||
		       fail_usage(error, "only =, !=, ~ and !~ take a list");
	}
}

static bool add_value(Check *check, const Node *term, const struct word *value, GHashTable *cgroups,
                      GArray *cgroup_ids, GError **error)
{
	switch (check->operand.type) {
	case OPERAND_TEXT:
		return add_pattern(check, term, value->text, error);
	case OPERAND_CHOICE:
		return add_choice(check, term, value->text, error);
	case OPERAND_CGROUP:
		return add_cgroup(check, value->text, cgroups, cgroup_ids, error);
	default:
		return add_range(check, term, value, error);
	}
}

Check *check_new(const Node *term, const Event *event, GHashTable *cgroups, GArray *cgroup_ids,
                 const char **place, GError **error)
{
	const struct word *values = (struct word *)term->values->data;
	g_autoptr(Check) check = g_new0(Check, 1);

	check->ranges = g_array_new(FALSE, TRUE, sizeof(struct range));
	check->patterns = g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
	*place = term->field.place;
	if (!operand_find(&check->operand, event, term->field.text, error))
		return nullptr;
	if (check->operand.type == OPERAND_ABSENT)
		return g_steal_pointer(&check);
	if (!strchr(term->field.text, ':') && (is_glob(term->comparison) || values->is_quoted))
		operand_follow(&check->operand, event);
	*place = term->comparison_place;
	if (!check_comparison(check, term, error))
		return nullptr;
	for (unsigned i = 0; i < term->values->len; i++) {
		*place = values[i].place;
		if (!add_value(check, term, &values[i], cgroups, cgroup_ids, error))
			return nullptr;
	}
	return g_steal_pointer(&check);
}

void check_free(Check *check)
{
	g_array_unref(check->ranges);
	g_ptr_array_unref(check->patterns);
	g_free(check);
}
