#include "unit.h"

#include <stdio.h>
#include <unistd.h>

#include "binary/untrusted.h"
#include "symbol/kernel_names.h"

#define NOWHERE 0x1000 /* no kernel has code here */

static void assert_name(KernelNames *names, uint64_t address, const char *expected)
{
	kernel_names_expect(names, address);
	assert_true(kernel_names_settle(names, UINT64_MAX));

	g_autofree char *name = kernel_names_find(names, address, (struct time_span){});

	assert_string_equal(name ?: "", expected);
}

static uint64_t address_in_kallsyms(const char *suffix)
{
	g_autoptr(FILE) symbols = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (symbols && fgets(line, sizeof(line), symbols)) {
		if (g_str_has_suffix(line, suffix))
			return g_ascii_strtoull(line, nullptr, 16);
	}
	return 0;
}

static void the_kernel_agrees_with_kallsyms(void **state)
{
	uint64_t address = address_in_kallsyms(" T vfs_read\n");

	if (geteuid() || !address)
		skip();

	KernelNames *names = kernel_names_new();

	assert_name(names, address + 8, "vfs_read");
	assert_name(names, NOWHERE, "");
	kernel_names_free(names);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_agrees_with_kallsyms),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
