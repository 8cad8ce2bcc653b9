#include "unit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "format/output.h"
#include "format/reader.h"

static Profile *snapshot_new(uint64_t second, int64_t count)
{
	const struct profile_event event = { .name = "cpu/r1/",
		                             .accounting = { count, 0, count, 0 },
		                             .column_count = 1,
		                             .columns = { { COLUMN_SAMPLES } } };
	Profile *profile = profile_new();
	uint32_t location = profile_add_named_location(profile, "work", FRAME_KERNEL);
	struct profile_label comm = profile_text_label(profile, LABEL_COMM, "");
	const struct profile_row row = { profile_add_event(profile, &event),
		                         profile_add_stack(profile, &location, 1),
		                         profile_add_labels(profile, &comm, 1) };

	profile_set_run(profile, &(struct profile_run){ second * NS_PER_SECOND, NS_PER_SECOND });
	profile_add_row(profile, row, &count);
	return profile;
}

static bool add_snapshot(Output *output, uint64_t second, int64_t count, GError **error)
{
	g_autoptr(Profile) snapshot = snapshot_new(second, count);

	return output_add_snapshot(output, snapshot, error);
}

static void assert_text(const char *path, const char *expected)
{
	g_autofree char *text = nullptr;

	assert_true(g_file_get_contents(path, &text, nullptr, nullptr));
	assert_string_equal(text, expected);
}

static void names_choose_between_snapshots_and_the_whole_run(void **state)
{
	char *paths[] = { "%n-%e-100%%n.folded", "%t.folded", "all.folded", "all.pb.gz", nullptr };
	const OutputOptions options = { .paths = paths };
	g_autoptr(Output) output = output_new(&options, nullptr);

	assert_true(add_snapshot(output, 60, 1, nullptr));
	assert_true(add_snapshot(output, 61, 2, nullptr));
	assert_false(g_file_test("all.folded", G_FILE_TEST_EXISTS));
	assert_true(output_finish(output, nullptr));
	assert_text("0-cpu_r1_-100%n.folded", "[unnamed];work_[k] 1\n");
	assert_text("19700101T000101.000Z.folded", "[unnamed];work_[k] 2\n");
	assert_text("all.folded", "[unnamed];work_[k] 3\n");

	g_autoptr(Profile) saved = profile_read_file("all.pb.gz", nullptr);
	g_autofree char *files = output_describe_files(output);

	assert_int_equal(profile_event(saved, 0)->accounting.recorded, 3);
	assert_int_equal(profile_row_count(saved), 2);
	for (uint32_t row = 0; row < 2; row++) {
		uint32_t labels = profile_row(saved, row)->labels;

		assert_int_equal(profile_find_label(saved, labels, LABEL_INTERVAL)->number, row);
		assert_int_equal(profile_find_label(saved, labels, LABEL_COMM)->text, 0);
	}
	assert_true(g_str_has_suffix(files, "and 2 more"));
}

static void one_failure_does_not_cost_the_other_files(void **state)
{
	char *paths[] = { "gone/a.folded", "gone/b.svg", "kept.folded", nullptr };
	const OutputOptions options = { .paths = paths };
	g_autoptr(GError) early = nullptr;
	g_autoptr(GError) late = nullptr;

	assert_null(output_new(&options, &early));
	assert_error(early, "gone/a.folded");
	assert_int_equal(mkdir("gone", 0700), 0);

	g_autoptr(Output) output = output_new(&options, nullptr);

	assert_int_equal(rmdir("gone"), 0);
	assert_true(add_snapshot(output, 1, 5, nullptr));
	assert_false(output_finish(output, &late));
	assert_error(late, "gone/a.folded");
	assert_text("kept.folded", "[unnamed];work_[k] 5\n");
}

static void only_the_labels_that_are_shown_are_wanted(void **state)
{
	const OutputOptions options = { .paths = (char *[]){ "a.folded", nullptr },
		                        .view.by = "cpu,args.fd" };
	const OutputOptions wrong = { .view.by = "thread" };
	g_autoptr(Output) output = output_new(&options, nullptr);
	g_autofree char *labels = g_strjoinv(" ", (char **)output_labels(output));
	g_autoptr(GError) error = nullptr;

	assert_string_equal(labels, "cpu args.fd");
	assert_false(output_wants_lines(output));
	assert_null(output_new(&wrong, &error));
	assert_error(error, "no key 'thread'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_in_scratch_directory(names_choose_between_snapshots_and_the_whole_run),
		unit_test_in_scratch_directory(one_failure_does_not_cost_the_other_files),
		unit_test_in_scratch_directory(only_the_labels_that_are_shown_are_wanted),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
