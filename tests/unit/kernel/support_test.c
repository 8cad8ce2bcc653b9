#include "unit.h"

#include <sys/utsname.h>

#include "kernel/support.h"

static void the_version_is_that_of_the_running_kernel(void **state)
{
	unsigned version = support_kernel_version();
	g_autofree char *series = g_strdup_printf("%u.%u.", version >> 16, version >> 8 & 0xff);
	struct utsname name;

	assert_int_equal(uname(&name), 0);
	assert_true(g_str_has_prefix(name.release, series));
}

static void only_kernels_without_the_fix_deadlock(void **state)
{
	assert_false(support_version_deadlocks(KERNEL_VERSION(5, 18, 19)));
	assert_true(support_version_deadlocks(KERNEL_VERSION(5, 19, 0)));
	assert_true(support_version_deadlocks(KERNEL_VERSION(6, 1, 35)));
	assert_false(support_version_deadlocks(KERNEL_VERSION(6, 1, 36)));
	assert_false(support_version_deadlocks(KERNEL_VERSION(6, 1, 300)));
	assert_true(support_version_deadlocks(KERNEL_VERSION(6, 2, 0)));
	assert_true(support_version_deadlocks(KERNEL_VERSION(6, 3, 9)));
	assert_false(support_version_deadlocks(KERNEL_VERSION(6, 3, 10)));
	assert_false(support_version_deadlocks(KERNEL_VERSION(6, 4, 0)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_version_is_that_of_the_running_kernel),
		cmocka_unit_test(only_kernels_without_the_fix_deadlock),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
