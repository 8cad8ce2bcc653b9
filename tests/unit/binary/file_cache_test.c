#include "unit.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/descriptor.h"
#include "binary/file_cache.h"

#define DESCRIPTOR_LIMIT 48
#define FILE_COUNT 100
#define STEP_COUNT 5000

static void limit_descriptors(void)
{
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = DESCRIPTOR_LIMIT;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* The file is named after `content`. Only root can reopen a deleted file. */
static CachedFile *create_file(int content, bool may_delete)
{
	g_autofree char *name = g_strdup_printf("%d", content);
	int fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	assert_int_equal(pwrite(fd, &content, sizeof(content), 0), sizeof(content));
	if (may_delete && geteuid() == 0)
		assert_int_equal(unlink(name), 0);
	return cached_file_new(fd);
}

static void random_operations_keep_every_content_and_the_reserve(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	CachedFile *files[FILE_COUNT] = {};
	int contents[FILE_COUNT] = {};

	limit_descriptors();
	for (int step = 0; step < STEP_COUNT; step++) {
		int index = g_rand_int_range(random, 0, FILE_COUNT), content = -1;

		if (!files[index]) {
			contents[index] = step;
			files[index] = create_file(step, g_rand_boolean(random));
		} else if (g_rand_int_range(random, 0, 8) == 0) {
			g_clear_pointer(&files[index], cached_file_unref);
		} else {
			cached_file_read(files[index], 0, &content, sizeof(content));
			assert_int_equal(content, contents[index]);
		}
		assert_true(descriptor_check_reserve(nullptr));
	}
	for (int index = 0; index < FILE_COUNT; index++)
		cached_file_unref(files[index]);
}

static void an_acquired_descriptor_is_not_closed(void **state)
{
	g_autoptr(GPtrArray) others =
		g_ptr_array_new_with_free_func((GDestroyNotify)cached_file_unref);
	g_autoptr(CachedFile) file = create_file(FILE_COUNT, false);
	int fd = cached_file_acquire(file), content = -1;

	limit_descriptors();
	for (int index = 0; index < FILE_COUNT; index++)
		g_ptr_array_add(others, create_file(index, false));
	assert_int_equal(pread(fd, &content, sizeof(content), 0), sizeof(content));
	assert_int_equal(content, FILE_COUNT);
	cached_file_release(file);
}

static void handles_of_one_directory_share_a_descriptor(void **state)
{
	int first = file_cache_hold_handle(open("/", O_PATH | O_CLOEXEC));
	int second = file_cache_hold_handle(open("/", O_PATH | O_CLOEXEC));
	int other = file_cache_hold_handle(open("/proc", O_PATH | O_CLOEXEC));

	assert_int_equal(first, second);
	assert_int_not_equal(first, other);
	file_cache_release_handle(other);
	file_cache_release_handle(first);
	assert_true(fcntl(second, F_GETFD) >= 0);
	file_cache_release_handle(second);
	assert_true(fcntl(second, F_GETFD) < 0);
}

static void copies_are_limited_in_total(void **state)
{
	size_t tenth = sysconf(_SC_PHYS_PAGES) / 10 * getpagesize();

	assert_false(file_cache_reserve_copy(SIZE_MAX));
	assert_true(file_cache_reserve_copy(tenth));
	assert_false(file_cache_reserve_copy(tenth));
	file_cache_release_copy(tenth);
	assert_true(file_cache_reserve_copy(tenth));
	file_cache_release_copy(tenth);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_in_scratch_directory(
			random_operations_keep_every_content_and_the_reserve),
		unit_test_in_scratch_directory(an_acquired_descriptor_is_not_closed),
		cmocka_unit_test(handles_of_one_directory_share_a_descriptor),
		cmocka_unit_test(copies_are_limited_in_total),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
