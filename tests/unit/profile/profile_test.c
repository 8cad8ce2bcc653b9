#include "unit.h"

#include "profile/merge.h"

static uint32_t add_event(Profile *profile, const char *name, double scale)
{
	const struct profile_event event = { .name = name,
		                             .accounting = { 4, 1, 2, 1 },
		                             .column_count = 1,
		                             .columns = { { name, nullptr, scale } } };

	return profile_add_event(profile, &event);
}

static void add_row(Profile *profile, uint32_t event, const char *function, int64_t value)
{
	uint32_t location = profile_add_named_location(profile, function, FRAME_USER);
	struct profile_label label = profile_text_label(profile, LABEL_COMM, "app");
	const struct profile_row row = { event, profile_add_stack(profile, &location, 1),
		                         profile_add_labels(profile, &label, 1) };

	profile_add_row(profile, row, &value);
}

static void equal_rows_add_up_and_saturate(void **state)
{
	g_autoptr(Profile) profile = profile_new();
	uint32_t event = add_event(profile, "faults", 1);

	add_row(profile, event, "a", 2);
	add_row(profile, event, "b", INT64_MAX);
	add_row(profile, event, "a", 3);
	add_row(profile, event, "b", 1);
	assert_int_equal(profile_row_count(profile), 2);
	assert_int_equal(*profile_row_values(profile, 0), 5);
	assert_int_equal(*profile_row_values(profile, 1), INT64_MAX);
}

static void the_order_of_labels_does_not_matter(void **state)
{
	g_autoptr(Profile) profile = profile_new();
	struct profile_label pid = profile_number_label(profile, LABEL_PID, 0);
	struct profile_label comm = profile_text_label(profile, LABEL_COMM, "x\033y");
	uint32_t set = profile_add_labels(profile, (struct profile_label[]){ comm, pid }, 2);

	assert_int_equal(profile_add_labels(profile, (struct profile_label[]){ pid, comm }, 2),
	                 set);
	assert_string_equal(
		profile_string(profile, profile_find_label(profile, set, LABEL_COMM)->text), "x?y");
	assert_null(profile_find_label(profile, set, LABEL_TID));
}

static void events_of_one_name_stay_apart(void **state)
{
	g_autoptr(Profile) profile = profile_new();

	add_event(profile, "cycles", 1);
	assert_string_equal(profile_event(profile, add_event(profile, "cycles", 1))->name,
	                    "cycles#2");
}

static void merging_matches_by_name_and_keeps_the_finer_scale(void **state)
{
	g_autoptr(Profile) into = profile_new();
	g_autoptr(Profile) from = profile_new();

	add_row(into, add_event(into, "energy", 1), "a", 2);
	profile_set_run(into, &(struct profile_run){ .start = 100, .duration = 10 });
	add_row(from, add_event(from, "other", 1), "b", 7);
	add_row(from, add_event(from, "energy", 0.25), "a", 1);
	profile_set_run(from, &(struct profile_run){ .start = 50, .duration = 20 });

	assert_true(profile_merge(into, from, nullptr));
	assert_int_equal(profile_row_count(into), 2);
	assert_int_equal(*profile_row_values(into, 0), 9);
	assert_true(profile_event(into, 0)->columns[0].scale == 0.25);
	assert_int_equal(profile_event(into, 0)->accounting.lost, 2);
	assert_int_equal(profile_run(into)->start, 50);
	assert_int_equal(profile_run(into)->duration, 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_rows_add_up_and_saturate),
		cmocka_unit_test(the_order_of_labels_does_not_matter),
		cmocka_unit_test(events_of_one_name_stay_apart),
		cmocka_unit_test(merging_matches_by_name_and_keeps_the_finer_scale),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
